"""Axes, indices and small IR idioms that shape rules and lowerings share.

`ir.ShapeError` is a ValueError, so one check serves both: while the graph is built it stays a
ValueError, and in a run it becomes an InvalidArgumentError.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from graphjit import ir
from graphjit.graph.dtypes import as_dtype
from graphjit.graph.shapes import Sizes, element_count
from graphjit.graph.tensor import Tensor
from graphjit.ir.functions import is_half
from graphjit.ops.context import Context
from graphjit.ops.static import static_value

T = TypeVar("T")


def normal_axis(axis: int, rank: int) -> int:
    """`axis`, counted from the start."""
    if not -rank <= axis < rank:
        raise ir.ShapeError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    normal = [normal_axis(axis, rank) for axis in axes]
    if len(set(normal)) < len(normal):
        raise ir.ShapeError(f"the axes {normal} name one axis twice")
    return normal


def static_integer(tensor: Tensor) -> int | None:
    """For shape rules: the value of a tensor of one element, if it is known."""
    if element_count(tensor.sizes) not in (None, 1):
        raise ValueError(f"{tensor.name} must be a scalar, but has shape {tensor.shape}")
    value = static_value(tensor)
    return None if value is None else int(value.item())


def static_axis(axis: Tensor, rank: int | None) -> int | None:
    """For shape rules: the axis counted from the start, if it and the rank are known."""
    value = static_integer(axis)
    return None if value is None or rank is None else normal_axis(value, rank)


def require_rank(shape: Sequence[Any] | None, least: int) -> None:
    if shape is not None and len(shape) < least:
        raise ir.ShapeError(f"the rank must be at least {least}, but is {len(shape)}")


def require_same_shape(a: ir.Shape, b: ir.Shape) -> None:
    if not ir.equal_shapes(a, b):
        raise ir.ShapeError(f"shapes {ir.show_shape(a)} and {ir.show_shape(b)} must be equal")


def valid_shape(extents: Iterable[ir.Extent]) -> ir.Shape:
    shape = tuple(extents)
    if any(extent < 0 for extent in shape):
        raise ir.ShapeError(f"{ir.show_shape(shape)} holds a negative size")
    return shape


def require_room(dtype: Any, *counts: ir.Extent) -> None:
    """Sizes and places must fit the integers that report them, or they would wrap around."""
    for count in counts:
        if np.dtype(dtype).itemsize < 8 and count > np.iinfo(dtype).max:
            problem = f"{ir.first_value(count)} is more than {np.dtype(dtype)} can hold"
            raise ir.ShapeError(f"{problem}; ask for int64 if the op offers it")


def unknown_sizes(rank: int | None) -> Sizes:
    return None if rank is None else (None,) * rank


def without(items: Sequence[T], axes: Collection[int]) -> tuple[T, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def spliced(items: Sequence[T], axis: int, *new: T, removed: int = 1) -> tuple[T, ...]:
    """`items` with `new` in place of the `removed` items from `axis` on."""
    return (*items[:axis], *new, *items[axis + removed :])


def add_axes(x: ir.Node, axes: Collection[int]) -> ir.Node:
    """`x` with axes of extent 1, which have these numbers in the result."""
    old = iter(x.shape)
    shape = tuple(1 if axis in axes else next(old) for axis in range(x.rank + len(axes)))
    return ir.expand(x, shape, axes)


def drop_axes(x: ir.Node, axes: Collection[int]) -> ir.Node:
    """`x` at index 0 of `axes`."""
    moves = without([((axis, 1),) for axis in range(x.rank)], axes)
    return ir.view(x, without(x.shape, axes), moves)


def move_axes(x: ir.Node, source: int, target: int, count: int = 1) -> ir.Node:
    """Moves the `count` axes that begin at `source`, so that they begin at `target`."""
    moved = range(source, source + count)
    return ir.transpose(x, spliced(without(range(x.rank), moved), target, *moved, removed=0))


def gather_along(x: ir.Node, axis: int, indices: ir.Node) -> ir.Node:
    return move_axes(ir.gather(move_axes(x, axis, 0), indices), 0, axis, indices.rank)


def positions(shape: ir.Shape, axis: int, dtype: Any = np.int32) -> ir.Node:
    """An array of `shape` in which each element is its own index along `axis`."""
    return ir.expand(ir.iota(shape[axis], dtype), shape, without(range(len(shape)), [axis]))


def zeros(shape: Iterable[ir.Extent], dtype: Any) -> ir.Node:
    return ir.full(shape, b"" if np.dtype(dtype).kind == "O" else 0, dtype)


def widened(x: ir.Node) -> ir.Node:
    """Half floats as float32 and short integers as int32, for work of several steps."""
    if is_half(x.dtype):
        return ir.cast(x, np.float32)
    return ir.cast(x, np.int32) if x.dtype.kind in "iu" and x.dtype.itemsize < 4 else x


def widened_array(x: ir.Array) -> ir.Array:
    """For host ops: half floats as float32."""
    return x.astype(np.float32) if is_half(x.dtype) else x


def above_lowest(x: ir.Node) -> ir.Node:
    """TensorFlow's searches start from the lowest finite number, and so never take a NaN."""
    lowest = as_dtype(x.dtype).min
    return ir.apply("select", ir.apply("less", lowest, x), x, lowest)


def within(indices: ir.Node, low: ir.Extent, high: ir.Extent) -> ir.Node:
    return ir.apply("and", ir.apply("less_equal", low, indices), ir.apply("less", indices, high))


def check_range(ctx: Context, what: str, indices: ir.Node, low: ir.Extent, high: ir.Extent) -> None:
    """Fails the run unless `low <= indices < high`, and names the first that is not."""

    def message(ok: ir.Array, values: ir.Array, low: ir.Array, high: ir.Array) -> str:
        place = np.argwhere(~ok)[0].tolist()
        return f"{what}{place or ''} = {values[tuple(place)]} is not in [{low}, {high})"

    bounds = ir.constant(low, np.int64), ir.constant(high, np.int64)
    ctx.check(within(widened(indices), low, high), message, indices, *bounds)
