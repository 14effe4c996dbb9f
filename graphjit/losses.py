"""tf.losses: weighted losses, reduced to a scalar and kept in a collection."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.scopes import GraphKeys, add_to_collection, get_collection, name_scope
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.lazy import lacking
from graphjit.nn.weighting import broadcast_weights, without_spare_axis
from graphjit.ops import array, math
from graphjit.ops.basic import constant, stop_gradient
from graphjit.ops.composite import renamed
from graphjit.ops.definition import convert_to_tensor

__all__ = [
    "Reduction",
    "absolute_difference",
    "add_loss",
    "compute_weighted_loss",
    "cosine_distance",
    "get_losses",
    "get_regularization_loss",
    "get_regularization_losses",
    "get_total_loss",
    "hinge_loss",
    "huber_loss",
    "log_loss",
    "mean_pairwise_squared_error",
    "mean_squared_error",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
    "sparse_softmax_cross_entropy",
]


class Reduction:
    """What the sum of the weighted losses is divided by."""

    NONE = "none"  # they are not even summed
    SUM = "weighted_sum"
    MEAN = "weighted_mean"  # the sum of the weights
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"  # the number of losses
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        nonzero = (cls.SUM_OVER_NONZERO_WEIGHTS, cls.SUM_BY_NONZERO_WEIGHTS)
        return (cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, *nonzero)

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"The reduction must be one of {sorted(set(cls.all()))}, not {key!r}")


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Weighs and reduces `losses` in float32. `weights` is a scalar, or has the same rank."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert_to_tensor(losses)
        values = _floats(losses)
        each_weight = broadcast_weights(weights, values)
        loss = math.multiply(values, each_weight, name="Mul")
        if reduction != Reduction.NONE:
            loss = math.reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            loss = math.div_no_nan(loss, _divisor(reduction, weights, each_weight), name="value")
        loss = math.cast(loss, losses.dtype)
    add_loss(loss, loss_collection)
    return loss


def _divisor(reduction: str, weights: Any, each_weight: Tensor) -> Tensor:
    if reduction == Reduction.MEAN:
        return math.reduce_sum(each_weight)
    if reduction == Reduction.SUM_OVER_BATCH_SIZE or isinstance(weights, int | float):
        return _floats(array.size(each_weight))
    return math.reduce_sum(_floats(math.not_equal(each_weight, 0)))


def _floats(x: Any) -> Tensor:
    return math.cast(x, dtypes.float32)


def _matched(labels: Any, predictions: Any, dtype: Any = dtypes.float32) -> tuple[Tensor, Tensor]:
    labels, predictions = math.cast(labels, dtype), math.cast(predictions, dtype)
    merge_sizes(predictions.sizes, labels.sizes)
    return labels, predictions


def _loss(default_scope: str) -> Callable[[Callable[..., Any]], Callable[..., Tensor]]:
    """Makes a loss of a function that gives the unweighted losses and their weights.

    It gains the last three parameters of `compute_weighted_loss`.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Tensor]:
        own = inspect.signature(function).parameters
        shared = list(inspect.signature(compute_weighted_loss).parameters.values())[2:]
        signature = inspect.Signature([*own.values(), *shared])

        @functools.wraps(function)
        def loss(*args: Any, **kwargs: Any) -> Tensor:
            given = signature.bind(*args, **kwargs).arguments
            for name in list(own)[:2]:
                if given[name] is None:
                    raise ValueError(f"{name} must not be None")
            options = {name: given.pop(name) for name in given.keys() - own.keys()}
            with name_scope(options.pop("scope", None), default_scope, given.values()) as scope:
                losses, weights = function(**given)
                return compute_weighted_loss(losses, weights, scope, **options)

        vars(loss)["__signature__"] = signature
        return loss

    return decorate


@_loss("absolute_difference")
def absolute_difference(labels: Any, predictions: Any, weights: Any = 1.0) -> Any:
    labels, predictions = _matched(labels, predictions)
    return abs(predictions - labels), weights


@_loss("mean_squared_error")
def mean_squared_error(labels: Any, predictions: Any, weights: Any = 1.0) -> Any:
    labels, predictions = _matched(labels, predictions)
    return math.squared_difference(predictions, labels), weights


@_loss("huber_loss")
def huber_loss(labels: Any, predictions: Any, weights: Any = 1.0, delta: Any = 1.0) -> Any:
    """Quadratic in the error up to `delta`, and linear beyond it."""
    labels, predictions = _matched(labels, predictions)
    error = abs(predictions - labels)
    near = math.minimum(error, delta)
    return 0.5 * (near * near) + delta * (error - near), weights


@_loss("log_loss")
def log_loss(labels: Any, predictions: Any, weights: Any = 1.0, epsilon: float = 1e-7) -> Any:
    """The cross-entropy from `labels` to the probabilities `predictions`."""
    labels, predictions = _matched(labels, predictions)
    yes, no = math.log(predictions + epsilon), math.log(1 - predictions + epsilon)
    return -labels * yes - (1 - labels) * no, weights


@_loss("hinge_loss")
def hinge_loss(labels: Any, logits: Any, weights: Any = 1.0) -> Any:
    """How far each logit is from a margin of 1 on the side of its label, which is 0 or 1."""
    labels, logits = _matched(labels, logits)
    return nn.relu(1 - (2 * labels - 1) * logits), weights


@renamed(dim="axis")
@_loss("cosine_distance_loss")
def cosine_distance(labels: Any, predictions: Any, axis: Any = None, weights: Any = 1.0) -> Any:
    """1 less the dot product along `axis` of vectors that already have unit length."""
    if axis is None:
        raise ValueError("axis must be given")
    labels, predictions = _matched(labels, predictions)
    return 1 - math.reduce_sum(predictions * labels, [axis], keepdims=True), weights


@_loss("sigmoid_cross_entropy_loss")
def sigmoid_cross_entropy(
    multi_class_labels: Any, logits: Any, weights: Any = 1.0, label_smoothing: float = 0
) -> Any:
    logits = convert_to_tensor(logits)
    labels, logits = _matched(multi_class_labels, logits, logits.dtype)
    if label_smoothing > 0:
        labels = labels * (1 - label_smoothing) + label_smoothing / 2
    return nn.sigmoid_cross_entropy_with_logits(labels, logits, name="xentropy"), weights


@_loss("softmax_cross_entropy_loss")
def softmax_cross_entropy(
    onehot_labels: Any, logits: Any, weights: Any = 1.0, label_smoothing: float = 0
) -> Any:
    logits = convert_to_tensor(logits)
    labels, logits = _matched(onehot_labels, logits, logits.dtype)
    if label_smoothing > 0:
        classes = math.cast(array.shape(labels)[-1], logits.dtype)
        labels = labels * (1 - label_smoothing) + label_smoothing / classes
    labels = stop_gradient(labels, name="labels_stop_gradient")
    return nn.softmax_cross_entropy_with_logits_v2(labels, logits, name="xentropy"), weights


@_loss("sparse_softmax_cross_entropy_loss")
def sparse_softmax_cross_entropy(labels: Any, logits: Any, weights: Any = 1.0) -> Any:
    labels = without_spare_axis(labels, logits, -1)
    logits = without_spare_axis(logits, labels, 1)
    if not isinstance(weights, int | float):
        weights = without_spare_axis(weights, labels)
    return nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name="xentropy"), weights


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
) -> Tensor:
    """The mean squared error of the differences between an example's elements, summed."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _matched(labels, predictions)
        errors, weights = predictions - labels, _floats(weights)
        total = functools.partial(
            math.reduce_sum, axis=math.range(1, array.rank(errors)), keepdims=True
        )
        count = total(_floats(math.not_equal(broadcast_weights(weights, errors), 0)))
        others = math.maximum(count - 1, 0)
        squares = math.div_no_nan(total(errors * errors), others)
        products = math.div_no_nan(math.square(total(errors)), count * others)
        loss = math.reduce_sum(2 * (squares - products) * weights, name="value")
    add_loss(loss, loss_collection)
    return loss


def add_loss(loss: Any, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    losses = get_regularization_losses(scope)
    return math.add_n(losses, name=name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return math.add_n(get_losses(scope) + penalties, name=name)


__getattr__ = lacking(globals())
