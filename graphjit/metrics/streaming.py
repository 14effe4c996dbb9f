"""What every metric is: running totals, and a formula over them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from graphjit.graph import dtypes
from graphjit.graph.scopes import GraphKeys, add_to_collections
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.nn.weighting import broadcast_weights, with_missing_axis, without_spare_axis
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.state import assign_add
from graphjit.ops.variables import Variable

Metric: TypeAlias = tuple[Tensor, Tensor]


def stream(
    increments: Mapping[str, Tensor],
    formula: Callable[..., Tensor],
    metrics_collections: Any,
    updates_collections: Any,
    update_formula: Callable[..., Tensor] | None = None,
) -> Metric:
    """Adds each of `increments` to a variable of that name, and applies `formula` to them all."""
    totals = [_total(name, increment) for name, increment in increments.items()]
    updated = map(assign_add, totals, increments.values())
    update = identity((update_formula or formula)(*updated), "update_op")
    value = identity(formula(*totals), "value")
    add_to_collections(metrics_collections or (), value)
    add_to_collections(updates_collections or (), update)
    return value, update


def _total(name: str, like: Tensor) -> Variable:
    if not like.shape.is_fully_defined():
        raise ValueError(f"The metric's total '{name}' needs a known shape, not {like.shape}")
    zeros = functools.partial(array.zeros, like.sizes, like.dtype)
    collections = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    return Variable(zeros, trainable=False, collections=collections, name=name)


def floats(x: Any) -> Tensor:
    return math.cast(x, dtypes.float32)


def paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    """The two in one shape: either may have a last axis of 1 that the other lacks."""
    predictions = without_spare_axis(predictions, labels)
    labels = without_spare_axis(labels, predictions)
    merge_sizes(predictions.sizes, labels.sizes)
    return labels, predictions


def weights_for(values: Tensor, weights: Any) -> Tensor:
    if weights is None:
        return array.ones_like(values)
    return broadcast_weights(with_missing_axis(without_spare_axis(weights, values), values), values)
