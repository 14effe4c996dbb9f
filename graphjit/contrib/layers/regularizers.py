"""Regularizers: functions from weights to a penalty, or to None for no penalty."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import graphjit as tf

__all__ = [
    "apply_regularization",
    "l1_l2_regularizer",
    "l1_regularizer",
    "l2_regularizer",
    "sum_regularizer",
]

Regularizer = Callable[[Any], Any]


def _scaled(measure: Regularizer, scale: Any, scope: str) -> Regularizer:
    is_number = isinstance(scale, numbers.Real)
    if isinstance(scale, numbers.Integral) or (is_number and scale < 0):
        raise ValueError(f"A regularizer's scale is a float, and not negative, unlike {scale!r}")

    def penalty(weights: Any) -> Any:
        with tf.name_scope(scope, values=[weights]) as name:
            factor = tf.convert_to_tensor(scale, weights.dtype.base_dtype, "scale")
            return tf.multiply(factor, measure(weights), name=name)

    return tf.no_regularizer if is_number and scale == 0 else penalty


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    return _scaled(lambda weights: tf.reduce_sum(tf.abs(weights)), scale, scope or "l1_regularizer")


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """`scale` times half the sum of the squares."""
    return _scaled(tf.nn.l2_loss, scale, scope or "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Regularizer | None:
    both = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(both, scope or "l1_l2_regularizer")


def sum_regularizer(
    regularizer_list: Iterable[Regularizer | None], scope: str | None = None
) -> Regularizer | None:
    regularizers = [each for each in regularizer_list if each is not None]

    def penalty(weights: Any) -> tf.Tensor | None:
        with tf.name_scope(scope, "sum_regularizer", [weights]) as name:
            terms = [term for each in regularizers if (term := each(weights)) is not None]
            return tf.add_n(terms, name=name) if terms else None

    return penalty if regularizers else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Any:
    """The sum of the penalties, which also goes into REGULARIZATION_LOSSES."""
    weights = weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS)
    if not weights:
        raise ValueError("No weights were given, and the collection WEIGHTS is empty")
    with tf.name_scope("get_regularization_penalty", values=weights) as name:
        terms = [tf.constant(0.0) if term is None else term for term in map(regularizer, weights)]
        for term in terms:
            term.shape.assert_has_rank(0)
        total = tf.add_n(terms, name=name)
        tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
        return total
