"""The losses of tf.nn, which give one value for each example or element."""

from __future__ import annotations

from math import tau
from typing import Any

from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import stop_gradient
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.nn import softmax as ops
from graphjit.ops.nn.activations import relu
from graphjit.ops.nn.normalization import L2Loss

__all__ = [
    "l2_loss",
    "log_poisson_loss",
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2",
    "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return L2Loss(t, name=name)


def _require(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be given")


def _elementwise_pair(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    _require(labels, logits)
    logits = convert_to_tensor(logits, name="logits")
    labels = convert_to_tensor(labels, name="labels", preferred_dtype=logits.dtype)
    try:
        merge_sizes(labels.sizes, logits.sizes)
    except ValueError:
        raise ValueError(f"The labels {labels!r} must be shaped as the logits {logits!r}") from None
    return labels, logits


@composite("softmax_cross_entropy_with_logits", dim="axis")
def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: Any = None, name: str | None = None
) -> Tensor:
    """The cross-entropy from the distributions `labels` to `softmax(logits)`, along `axis`."""
    _require(labels, logits)
    logits = convert_to_tensor(logits, name="logits")
    labels = math.cast(convert_to_tensor(labels, name="labels"), logits.dtype)
    order = ops.order_with_last(axis, logits)
    if order is not None:
        logits, labels = array.transpose(logits, order), array.transpose(labels, order)
    rows = [logits, labels]
    if logits.rank is None or logits.rank != labels.rank:  # they need only have as many rows
        rows = [array.reshape(x, [-1, array.shape(x)[-1]]) for x in rows]
    loss = ops.SoftmaxCrossEntropyWithLogits(*rows, name=name)
    return array.reshape(loss, array.shape(logits)[:-1], name="Reshape_2")


@composite("softmax_cross_entropy_with_logits_sg", axis="dim")
def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: Any = -1, name: str | None = None
) -> Tensor:
    """As `softmax_cross_entropy_with_logits_v2`, but no gradient flows into the labels."""
    _require(labels, logits)
    labels = stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, dim, name)


@composite("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """`-log_softmax(logits)` at the class that each of the integer `labels` names."""
    _require(labels, logits)
    return ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels)


@composite("logistic_loss")
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross-entropy from the probabilities `labels` to `sigmoid(logits)`."""
    labels, logits = _elementwise_pair(labels, logits)
    # Choosing by one condition, unlike `abs` and `relu`, gives the right derivatives at 0.
    is_positive = logits >= 0
    tail = math.exp(array.where_v2(is_positive, -logits, logits))
    linear = array.where_v2(is_positive, logits, 0) - logits * labels
    return math.add(linear, math.log1p(tail), name=name)


@composite("logistic_loss", targets="labels")
def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None
) -> Tensor:
    """A sigmoid cross-entropy in which positive labels count `pos_weight` times."""
    labels, logits = _elementwise_pair(labels, logits)
    weight = 1 + (pos_weight - 1) * labels
    surprise = math.log1p(math.exp(-abs(logits))) + relu(-logits)
    return math.add((1 - labels) * logits, weight * surprise, name=name)


@composite("log_poisson_loss")
def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Minus the log-likelihood of the counts `targets` at the rates `exp(log_input)`."""
    counts, log_rates = _elementwise_pair(targets, log_input)
    loss = math.exp(log_rates) - log_rates * counts
    if not compute_full_loss:
        return loss
    stirling = counts * math.log(counts) - counts + 0.5 * math.log(tau * counts)
    return loss + array.where_v2((counts >= 0) & (counts <= 1), 0, stirling)
