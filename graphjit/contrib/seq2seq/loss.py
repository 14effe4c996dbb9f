"""The cross-entropy of a batch of sequences."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.ops.composite import composite

__all__ = ["sequence_loss"]


@composite("sequence_loss")
def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """`logits` is `[batch, time, classes]`, and `targets` and `weights` are `[batch, time]`.

    An average is divided by the sum of its weights, and a sum by how many of them are not zero.
    """
    logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
    for tensor, rank in (logits, 3), (targets, 2), (weights, 2):
        tensor.shape.assert_has_rank(rank)
    averaged = [axis for axis in (0, 1) if (average_across_batch, average_across_timesteps)[axis]]
    summed = [axis for axis in (0, 1) if (sum_over_batch, sum_over_timesteps)[axis]]
    if {*averaged} & {*summed}:
        raise ValueError("An axis cannot be both averaged across and summed over")
    loss = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
    rows = tf.reshape(logits, [-1, tf.shape(logits)[2]])
    losses = loss(labels=tf.reshape(targets, [-1]), logits=rows) * tf.reshape(weights, [-1])
    losses = tf.reshape(losses, tf.shape(logits)[:2])
    if not (axes := averaged or summed):
        return losses
    shares = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
    return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(shares, axes))
