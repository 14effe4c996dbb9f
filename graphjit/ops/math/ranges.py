"""Evenly spaced numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import REALS
from graphjit.graph.shapes import Sizes, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.math.tables import operands
from graphjit.ops.static import static_value

__all__ = ["lin_space", "linspace", "range"]

_NARROW_TO_WIDE = [
    dtypes.int32, dtypes.int64, dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64,
]  # fmt: skip


def _count(start: Any, limit: Any, delta: Any) -> ir.Extent:
    """The length of a range of extents or of NumPy floats, which divide in their own precision."""
    if not delta:
        raise ir.ShapeError("delta must not be 0")
    if start > limit if delta > 0 else start < limit:
        raise ir.ShapeError(f"steps of {delta} do not lead from {start} to {limit}")
    if isinstance(delta, int | ir.Symbolic):
        return -((start - limit) // delta)  # type: ignore[no-any-return]
    count = np.ceil((limit - start) / delta)
    if not count < 2**63:
        raise ir.ShapeError(f"there are too many steps of {delta} from {start} to {limit}")
    return int(count)


def _number(value: ir.Array) -> Any:
    return value.item() if value.dtype.kind in "iuO" else value.flat[0]


def _range_shape(*bounds: Tensor) -> Sizes:
    for bound in bounds:
        with_rank(bound.sizes, 0)
    known = [value for value in map(static_value, bounds) if value is not None]
    return (int(_count(*map(_number, known))) if len(known) == len(bounds) else None,)


def _lower_range(ctx: Context, start: ir.Node, limit: ir.Node, delta: ir.Node) -> ir.Node:
    if start.size * limit.size * delta.size != 1:
        raise ir.ShapeError("start, limit and delta must be scalars")
    count = _count(*(_number(ctx.static(bound)) for bound in (start, limit, delta)))
    steps = ir.iota(count, start.dtype) if start.dtype.kind in "iu" else ir.iota(count)
    return ir.apply("add", start, ir.apply("multiply", ir.cast(steps, start.dtype), delta))


Range = OpDef(
    "Range",
    inputs=dict.fromkeys(["start", "limit", "delta"], "Tidx"),
    dtypes={"Tidx": REALS},
    output="Tidx",
    shape=_range_shape,
    lower=_lower_range,
    gradient=no_gradient,
)


@composite("range")
def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Tensor:
    """From `start` up to but not including `limit`; with one argument, from 0 up to that."""
    if limit is None:
        start, limit = 0, start
    bounds = [
        convert_to_tensor(value, None if isinstance(value, Operand) else dtype, label)
        for label, value in (("start", start), ("limit", limit), ("delta", delta))
    ]
    if dtype is None:
        given = [bound.dtype.base_dtype for bound in bounds]
        dtype = [given[1], *(each for each in _NARROW_TO_WIDE if each in given)][-1]
    return Range(*(math.cast(bound, dtype) for bound in bounds), name=name)


@composite("linspace")
def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`num` values from `start` to exactly `stop`, along a new `axis`."""
    start, stop = operands(start, stop, ("start", "stop"))
    if start.dtype.is_integer:
        start, stop = start / 1, stop / 1
    num = math.cast(num, dtypes.int32)
    intervals = math.maximum(num - 1, 1)
    step = (stop - start) / math.cast(intervals, start.dtype)
    start, stop, step = (
        array.expand_dims(array.broadcast_like(x, step), axis) for x in (start, stop, step)
    )
    places = range(num)
    if start.rank != 1:
        along = math.equal(range(array.rank(start)), axis % array.rank(start))
        places = array.reshape(places, array.where_v2(along, num, 1))
    values = start + step * math.cast(places, start.dtype)
    return array.where_v2(math.equal(places, intervals), stop, values, name)


lin_space = linspace
