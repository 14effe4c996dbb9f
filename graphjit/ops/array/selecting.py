"""Choosing elements by a condition."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import NUMBERS
from graphjit.graph.shapes import Sizes, broadcast_sizes, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import require_same_shape
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.static import constant_value

__all__ = ["boolean_mask", "where", "where_v2"]


def _select_shape(condition: Tensor, x: Tensor, y: Tensor) -> Sizes:
    sizes = merge_sizes(x.sizes, y.sizes)
    if not condition.rank or (condition.rank == 1 and sizes is None):
        return sizes
    if condition.rank == 1 and sizes:
        return merge_sizes(sizes, (*(condition.sizes or ()), *sizes[1:]))
    return merge_sizes(sizes, condition.sizes)


def _lower_select(ctx: Context, condition: ir.Node, x: ir.Node, y: ir.Node) -> ir.Node:
    require_same_shape(x.shape, y.shape)
    require_same_shape(
        condition.shape, x.shape if condition.rank > 1 else x.shape[: condition.rank]
    )
    return ir.apply("select", ir.expand(condition, x.shape, range(condition.rank, x.rank)), x, y)


def _select_gradient(op: Operation, grad: Tensor) -> Any:
    condition, nothing = op.inputs[0], array.zeros_like(grad)
    return None, where(condition, grad, nothing), where(condition, nothing, grad)


def _select_v2_gradient(op: Operation, grad: Tensor) -> Any:
    condition, x, y = op.inputs
    of_x, of_y = where_v2(condition, grad, 0), where_v2(condition, 0, grad)
    return None, array.sum_like(of_x, x), array.sum_like(of_y, y)


Select = OpDef(
    "Select",
    inputs={"condition": dtypes.bool, "t": "T", "e": "T"},
    shape=_select_shape,
    lower=_lower_select,
    gradient=_select_gradient,
)
SelectV2 = OpDef(
    "SelectV2",
    inputs=Select.inputs,
    shape=lambda *inputs: reduce(broadcast_sizes, [x.sizes for x in inputs]),
    lower=lambda ctx, *inputs: ir.apply("select", *inputs),
    gradient=_select_v2_gradient,
)
Where = OpDef(
    "Where",
    inputs={"input": "T"},
    dtypes={"T": NUMBERS | {dtypes.bool}},
    output=dtypes.int64,
    shape=lambda x: (None, x.rank),
    host=lambda ctx, x: np.argwhere(x),
    gradient=no_gradient,
)


def _where(select: OpDef, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("where needs both x and y, or neither")
    return Where(condition, name=name) if x is None else select(condition, x, y, name=name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` holds, else `y`; a vector picks whole rows. Alone, its coordinates."""
    return _where(Select, condition, x, y, name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`where` with NumPy's broadcasting."""
    return _where(SelectV2, condition, x, y, name)


@composite("boolean_mask")
def boolean_mask(
    tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None
) -> Tensor:
    """The slices for which `mask` holds. It covers the axes from `axis` on, which become one."""
    x, mask = convert_to_tensor(tensor, name="tensor"), convert_to_tensor(mask, name="mask")
    if not mask.rank:
        raise ValueError(f"The mask must have a known rank of at least 1, not shape {mask.shape}")
    first = 0 if axis is None else axis
    if x.sizes is not None and (known := constant_value(first)) is not None:
        merge_sizes(x.sizes[known : known + mask.rank], mask.sizes)
    # Even a vector's is reshaped: as in TensorFlow, that makes the gradient dense.
    shape, last = array.shape(x), first + mask.rank
    merged = [math.reduce_prod(shape[first:last])]
    x = array.reshape(x, array.concat([shape[:first], merged, shape[last:]], 0))
    return array.gather(x, array.squeeze(where(array.reshape(mask, [-1])), 1), axis=first)
