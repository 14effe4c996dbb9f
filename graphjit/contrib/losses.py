"""tf.contrib.losses: those of tf.losses, but predictions come first and weights go by example."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import graphjit as tf
from graphjit.lazy import lacking
from graphjit.losses import add_loss, get_losses, get_regularization_losses, get_total_loss
from graphjit.ops.composite import renamed

__all__ = [
    "absolute_difference", "add_loss", "compute_weighted_loss", "cosine_distance", "get_losses",
    "get_regularization_losses", "get_total_loss", "hinge_loss", "log_loss", "mean_squared_error",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy",
]  # fmt: skip

__getattr__ = lacking(globals())


def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: str | None = None) -> tf.Tensor:
    """The mean of the losses whose weights are not 0. Weights match the leading axes."""
    losses, weights = tf.convert_to_tensor(losses), tf.convert_to_tensor(weights)
    if len(weights.shape) > 1 and weights.shape.as_list()[-1] == 1:
        weights = tf.squeeze(weights, [-1])
    if weights.rank:
        weights = weights[(..., *[None] * (len(losses.shape) - len(weights.shape)))]
    return tf.losses.compute_weighted_loss(losses, weights, scope)


def _each(loss: Callable[..., tf.Tensor], *args: Any, **kwargs: Any) -> tf.Tensor:
    return loss(*args, **kwargs, loss_collection=None, reduction=tf.losses.Reduction.NONE)


def absolute_difference(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> tf.Tensor:
    losses = _each(tf.losses.absolute_difference, labels, predictions)
    return compute_weighted_loss(losses, weights, scope)


def mean_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> tf.Tensor:
    losses = _each(tf.losses.mean_squared_error, labels, predictions)
    return compute_weighted_loss(losses, weights, scope)


def log_loss(
    predictions: Any,
    labels: Any = None,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
) -> tf.Tensor:
    losses = _each(tf.losses.log_loss, labels, predictions, epsilon=epsilon)
    return compute_weighted_loss(losses, weights, scope)


def hinge_loss(logits: Any, labels: Any = None, scope: str | None = None) -> tf.Tensor:
    """Unlike the others, it is neither reduced nor put in the collection."""
    return _each(tf.losses.hinge_loss, labels, logits, scope=scope)


@renamed(dim="axis")
def cosine_distance(
    predictions: Any,
    labels: Any = None,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
) -> tf.Tensor:
    losses = _each(tf.losses.cosine_distance, labels, predictions, axis)
    return compute_weighted_loss(tf.squeeze(losses, [axis]), weights, scope)


def sigmoid_cross_entropy(
    logits: Any,
    multi_class_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> tf.Tensor:
    loss = tf.losses.sigmoid_cross_entropy
    losses = _each(loss, multi_class_labels, logits, label_smoothing=label_smoothing)
    return compute_weighted_loss(losses, weights, scope)


def softmax_cross_entropy(
    logits: Any,
    onehot_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> tf.Tensor:
    loss = tf.losses.softmax_cross_entropy
    losses = _each(loss, onehot_labels, logits, label_smoothing=label_smoothing)
    return compute_weighted_loss(losses, weights, scope)


def sparse_softmax_cross_entropy(
    logits: Any, labels: Any, weights: Any = 1.0, scope: str | None = None
) -> tf.Tensor:
    losses = _each(tf.losses.sparse_softmax_cross_entropy, tf.reshape(labels, [-1]), logits)
    return compute_weighted_loss(losses, weights, scope)
