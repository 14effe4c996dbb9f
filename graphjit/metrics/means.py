"""The metrics that are a weighted mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph.tensor import Tensor
from graphjit.metrics.streaming import Metric, floats, paired, stream, weights_for
from graphjit.ops import array, math
from graphjit.ops.composite import composite

__all__ = [
    "accuracy",
    "mean",
    "mean_absolute_error",
    "mean_cosine_distance",
    "mean_relative_error",
    "mean_squared_error",
    "mean_tensor",
    "percentage_below",
    "root_mean_squared_error",
]


def _ratio(total: Tensor, count: Tensor) -> Tensor:
    return math.div_no_nan(total, math.maximum(count, 0))


def _totals(values: Any, weights: Any) -> dict[str, Tensor]:
    values = floats(values)
    weights = weights_for(values, weights)
    return {"total": math.reduce_sum(values * weights), "count": math.reduce_sum(weights)}


@composite("mean")
def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all the elements of `values`."""
    return stream(_totals(values, weights), _ratio, metrics_collections, updates_collections)


@composite("mean")
def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of each element of `values` on its own."""
    values = floats(values)
    weights = weights_for(values, weights)
    totals = {"total_tensor": values * weights, "count_tensor": weights}
    return stream(totals, _ratio, metrics_collections, updates_collections)


@composite("percentage_below_threshold")
def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The share, from 0 to 1, of `values` that are below `threshold`."""
    totals = _totals(math.less(values, threshold), weights)
    return stream(totals, _ratio, metrics_collections, updates_collections)


def _mean_of(
    default_name: str,
    measure: Callable[[Tensor, Tensor], Tensor],
    formula: Callable[[Tensor, Tensor], Tensor] = _ratio,
) -> Callable[..., Metric]:
    @composite(default_name)
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        totals = _totals(measure(*paired(labels, predictions)), weights)
        return stream(totals, formula, metrics_collections, updates_collections)

    return metric


accuracy = _mean_of("accuracy", lambda y, guess: math.equal(math.cast(guess, y.dtype), y))
mean_absolute_error = _mean_of("mean_absolute_error", lambda y, guess: abs(guess - y))
mean_squared_error = _mean_of("mean_squared_error", math.squared_difference)
root_mean_squared_error = _mean_of(
    "root_mean_squared_error", math.squared_difference, lambda *totals: math.sqrt(_ratio(*totals))
)


@composite("mean_relative_error")
def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean of the absolute errors divided by `normalizer`, taken as 0 where that is 0."""
    labels, predictions = paired(labels, predictions)
    normalizer, errors = paired(normalizer, abs(labels - predictions))
    totals = _totals(array.where_v2(math.equal(normalizer, 0), 0, errors / normalizer), weights)
    return stream(totals, _ratio, metrics_collections, updates_collections)


@composite("mean_cosine_distance")
def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """1 less the mean dot product along `dim` of vectors that already have unit length."""
    labels, predictions = paired(labels, predictions)
    totals = _totals(math.reduce_sum(labels * predictions, [dim], keepdims=True), weights)
    return stream(totals, lambda *sums: 1 - _ratio(*sums), metrics_collections, updates_collections)
