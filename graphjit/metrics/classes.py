"""The metrics of a classifier, from counts of its right and wrong answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.scopes import control_dependencies
from graphjit.graph.tensor import Tensor
from graphjit.metrics.streaming import Metric, floats, paired, stream, weights_for
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite

__all__ = [
    "auc",
    "false_negatives",
    "false_negatives_at_thresholds",
    "false_positives",
    "false_positives_at_thresholds",
    "mean_iou",
    "mean_per_class_accuracy",
    "precision",
    "precision_at_thresholds",
    "recall",
    "recall_at_thresholds",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
    "true_negatives",
    "true_negatives_at_thresholds",
    "true_positives",
    "true_positives_at_thresholds",
]

_EPSILON = 1e-7
# Each outcome's label and prediction. Formulas abbreviate them: tp, fn, tn, fp.
_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _tally(
    outcomes: Sequence[str], truth: Tensor, verdicts: Tensor, weights: Any
) -> dict[str, Tensor]:
    """The weight of each outcome. `verdicts` is flattened, and may have a row per threshold."""
    weights, truth = (array.reshape(x, [-1]) for x in (weights_for(floats(truth), weights), truth))

    def weight_of(label: bool, verdict: bool) -> Tensor:
        occurs = math.equal(truth, label) & math.equal(verdicts, verdict)
        return math.reduce_sum(floats(occurs) * weights, -1)

    return {outcome: weight_of(*_OUTCOMES[outcome]) for outcome in outcomes}


def _tally_at(
    thresholds: Any, labels: Any, predictions: Any, weights: Any, outcomes: Any = _OUTCOMES
) -> dict[str, Tensor]:
    truth, scores = paired(math.cast(labels, dtypes.bool), floats(predictions))
    in_range = math.reduce_all((scores >= 0) & (scores <= 1))
    with control_dependencies([Assert(in_range, ["predictions must be in [0, 1]"])]):
        verdicts = array.reshape(scores, [-1]) > np.array(thresholds, np.float32)[:, None]
    return _tally(outcomes, truth, verdicts, weights)


def _binary(
    default_name: str, outcomes: Sequence[str], formula: Callable[..., Tensor]
) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    """A metric of true-or-false predictions, and the same for scores at each of some thresholds."""

    @composite(default_name)
    def of_verdicts(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        truth, verdicts = paired(*(math.cast(x, dtypes.bool) for x in (labels, predictions)))
        tally = _tally(outcomes, truth, array.reshape(verdicts, [-1]), weights)
        totals = {f"{key}/count" if len(tally) > 1 else "count": x for key, x in tally.items()}
        return stream(totals, formula, metrics_collections, updates_collections)

    @composite(default_name if len(outcomes) == 1 else f"{default_name}_at_thresholds")
    def at_thresholds(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        totals = _tally_at(thresholds, labels, predictions, weights, outcomes)
        return stream(totals, formula, metrics_collections, updates_collections)

    return of_verdicts, at_thresholds


def _count(outcome: str) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    return _binary(outcome, [outcome], identity)


def _share(part: Tensor, rest: Tensor) -> Tensor:
    return math.div_no_nan(part, part + rest)


true_positives, true_positives_at_thresholds = _count("true_positives")
false_positives, false_positives_at_thresholds = _count("false_positives")
true_negatives, true_negatives_at_thresholds = _count("true_negatives")
false_negatives, false_negatives_at_thresholds = _count("false_negatives")
precision, precision_at_thresholds = _binary(
    "precision", ["true_positives", "false_positives"], _share
)
recall, recall_at_thresholds = _binary("recall", ["true_positives", "false_negatives"], _share)


# Curves


def _spaced(count: int) -> list[float]:
    return [step / (count - 1) for step in range(1, count - 1)]


_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda left, right: (left + right) / 2,
    "careful_interpolation": lambda left, right: (left + right) / 2,
    "minoring": math.minimum,
    "majoring": math.maximum,
}


@composite("auc")
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" curve or the precision-recall curve, "PR"."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f'curve must be "ROC" or "PR", not {curve!r}')
    if summation_method not in _HEIGHTS:
        raise ValueError(f"summation_method must be in {list(_HEIGHTS)}, not {summation_method!r}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return _exact_precision_area(tp, fn, fp)
        smoothed = tp + 1e-6  # makes both rates 1 where nothing is positive
        rate = _share(smoothed, fn)
        x, y = (_share(fp, tn + 1e-6), rate) if curve == "ROC" else (rate, _share(smoothed, fp))
        return math.reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))

    inner = _spaced(num_thresholds) if thresholds is None else sorted(thresholds)
    totals = _tally_at([-_EPSILON, *inner, 1 + _EPSILON], labels, predictions, weights)
    return stream(totals, area, metrics_collections, updates_collections)


def _exact_precision_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """Between thresholds the counts are linear, not the precision (Davis and Goadrich, 2006)."""
    called = tp + fp
    gained, wide, narrow = tp[:-1] - tp[1:], called[:-1], called[1:]
    slope = math.div_no_nan(gained, math.maximum(wide - narrow, 0))
    growth = array.where_v2((wide > 0) & (narrow > 0), wide / narrow, 1)
    integral = slope * (gained + (tp[1:] - slope * narrow) * math.log(growth))
    return math.reduce_sum(math.div_no_nan(integral, math.maximum((tp + fn)[1:], 0)))


def _distance(rates: Tensor, target: float) -> Tensor:
    if not 0 <= target <= 1:
        raise ValueError(f"The sensitivity or specificity must be in [0, 1], not {target}")
    return abs(rates - target)


@composite("sensitivity_at_specificity")
def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The sensitivity at the lowest threshold whose specificity is nearest to that given."""

    def sensitivity(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return array.gather(_share(tp, fn), math.argmin(_distance(_share(tn, fp), specificity)))

    thresholds = [-_EPSILON, *_spaced(num_thresholds), 1 + _EPSILON]
    totals = _tally_at(thresholds, labels, predictions, weights)
    return stream(totals, sensitivity, metrics_collections, updates_collections)


@composite("specificity_at_sensitivity")
def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The specificity at the highest threshold whose sensitivity is nearest to that given."""

    def specificity(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        nearest = math.argmin(_distance(_share(tp, fn), sensitivity)[::-1])
        return array.gather(_share(tn, fp)[::-1], nearest)

    thresholds = [-_EPSILON, *_spaced(num_thresholds), 1 - _EPSILON]
    totals = _tally_at(thresholds, labels, predictions, weights)
    return stream(totals, specificity, metrics_collections, updates_collections)


# More than two classes


def _flattened(labels: Any, predictions: Any, weights: Any, dtype: Any) -> list[Tensor]:
    classes = [array.reshape(math.cast(x, dtypes.int64), [-1]) for x in (labels, predictions)]
    weights = array.reshape(math.cast(1 if weights is None else weights, dtype), [-1])
    return [*paired(*classes), array.broadcast_like(weights, classes[0])]


@composite("mean_accuracy")
def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the classes' accuracies. The update gives each of them."""
    labels, predictions, weights = _flattened(labels, predictions, weights, dtypes.float32)
    parts = {"total": weights, "count": weights * floats(math.equal(labels, predictions))}
    totals = {key: array.scatter_nd(labels[:, None], x, [num_classes]) for key, x in parts.items()}

    def accuracies(total: Tensor, count: Tensor) -> Tensor:
        return math.div_no_nan(count, math.maximum(total, 0))

    def average(*sums: Tensor) -> Tensor:
        return math.reduce_mean(accuracies(*sums))

    return stream(totals, average, metrics_collections, updates_collections, accuracies)


@composite("mean_iou")
def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean intersection over union of the classes seen. The update gives the confusions."""
    *classes, weights = _flattened(labels, predictions, weights, dtypes.float64)
    confusions = array.scatter_nd(array.stack(classes, 1), weights, [num_classes] * 2)

    def average(matrix: Tensor) -> Tensor:
        shared = array.diag_part(matrix)
        union = math.reduce_sum(matrix, 0) + math.reduce_sum(matrix, 1) - shared
        total = floats(math.reduce_sum(math.div_no_nan(shared, union)))
        return math.div_no_nan(total, math.reduce_sum(floats(math.not_equal(union, 0))))

    totals = {"total_confusion_matrix": confusions}
    return stream(totals, average, metrics_collections, updates_collections, identity)
