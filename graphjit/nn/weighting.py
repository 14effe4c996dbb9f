"""Fits labels, predictions and weights to one another, for losses and metrics alike."""

from __future__ import annotations

from typing import Any

from graphjit.graph.scopes import control_dependencies
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.checks import Assert
from graphjit.ops.definition import convert_to_tensor


def without_spare_axis(value: Any, like: Any, more_axes: int = 0) -> Tensor:
    """`value`, which should have `more_axes` than `like`, less a last axis of 1 too many."""
    x, like = convert_to_tensor(value), convert_to_tensor(like)
    if x.sizes is not None and x.sizes[-1:] not in ((1,), (None,)):
        return x
    if x.rank is not None and like.rank is not None:
        return array.squeeze(x, [-1]) if x.rank == like.rank + more_axes + 1 else x
    rank = math.maximum(array.rank(like) + more_axes, array.rank(x) - 1)
    return array.reshape(x, array.shape(x)[:rank])


def with_missing_axis(weights: Tensor, values: Tensor) -> Tensor:
    """`weights` with a last axis of 1, if that makes its rank that of `values`."""
    if weights.rank is not None and values.rank is not None:
        lacks_one = 0 < weights.rank == values.rank - 1
        return array.expand_dims(weights, -1) if lacks_one else weights
    rank = array.rank(weights)
    wanted = array.where_v2(rank > 0, math.maximum(array.rank(values), rank), 0)
    return array.reshape(weights, array.concat([array.shape(weights), [1]], 0)[:wanted])


def broadcast_weights(weights: Any, values: Tensor) -> Tensor:
    """A weight for each of `values`, from a scalar or from a tensor of the same rank."""
    weights = math.cast(weights, values.dtype)
    rule = "Weights must be a scalar, or have the values' rank with each size equal or 1"
    checks = []
    if weights.sizes and values.sizes is not None:
        pairs = zip(weights.sizes, values.sizes, strict=False)
        if weights.rank != values.rank or any(
            n is not None and m not in (None, 1, n) for m, n in pairs
        ):
            raise ValueError(f"{rule}: {weights.shape} does not fit {values.shape}")
    elif weights.rank != 0:
        rank = array.rank(weights)
        fits = math.equal(rank, 0) | math.equal(rank, array.rank(values))
        checks.append(Assert(fits, [rule, array.shape(weights), array.shape(values)]))
    with control_dependencies(checks):
        return array.broadcast_like(weights, values)
