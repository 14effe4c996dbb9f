"""Repeating elements, by broadcasting or by tiling, and summing a broadcast away."""

from __future__ import annotations

from typing import Any

from graphjit import ir
from graphjit.graph.dtypes import INDICES
from graphjit.graph.shapes import Sizes, TensorShape, broadcast_sizes, element_count, merge_size
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.array.shaping import vector_of
from graphjit.ops.axes import add_axes, normal_axis, spliced, unknown_sizes, valid_shape
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import shape_from_value

__all__ = [
    "broadcast_dynamic_shape", "broadcast_static_shape", "broadcast_to", "meshgrid", "repeat",
    "tile",
]  # fmt: skip


def _broadcast_shape(x: Tensor, shape: Tensor) -> Sizes:
    sizes = shape_from_value(shape)
    if sizes is None or x.sizes is None:
        return sizes
    added = len(sizes) - len(x.sizes)
    if added < 0:
        raise ValueError(f"cannot broadcast to a lower rank, {len(sizes)}")
    pairs = zip((1,) * added + x.sizes, sizes, strict=True)
    return tuple(new if old == 1 else merge_size(old, new) for old, new in pairs)


def _lower_sum_like(ctx: Context, x: ir.Node, like: ir.Node) -> ir.Node:
    added = x.rank - like.rank
    ir.broadcast_to(like, x.shape)  # checks that it fits
    pairs = enumerate(zip(like.shape, x.shape[added:], strict=True))
    stretched = [axis for axis, (old, new) in pairs if old == 1 or not ir.equal(old, new)]
    total = ir.reduce("add", x, [*range(added), *(added + axis for axis in stretched)])
    return ir.broadcast_to(add_axes(total, stretched), like.shape)


def _tiled(x: Tensor, multiples: Tensor) -> Sizes:
    counts = shape_from_value(multiples)
    if x.sizes is None or counts is None:
        return unknown_sizes(x.rank if counts is None else len(counts))
    merge_size(len(x.sizes), len(counts))
    pairs = zip(x.sizes, counts, strict=True)
    sizes = (0 if 0 in pair else element_count(pair) for pair in pairs)
    return tuple(None if size and size < 0 else size for size in sizes)  # a run reports it


def _lower_tile(ctx: Context, x: ir.Node, multiples: ir.Node) -> ir.Node:
    counts = valid_shape(ctx.extents(multiples))
    if multiples.rank != 1 or len(counts) != x.rank:
        raise ir.ShapeError(f"cannot tile {ir.show_shape(x.shape)} by {ir.show_shape(counts)}")
    for axis, (count, extent) in enumerate(zip(counts, x.shape, strict=True)):
        tiled = spliced(x.shape, axis, count * extent)
        if extent == 1:
            x = ir.broadcast_to(x, tiled)
        elif count != 1:
            x = ir.reshape(ir.expand(x, spliced(x.shape, axis, count, extent), [axis]), tiled)
    return x


def _lower_broadcast_args(ctx: Context, a: ir.Node, b: ir.Node) -> ir.Node:
    return vector_of(ir.broadcast_shapes(ctx.extents(a), ctx.extents(b)), a.dtype)


def _broadcast_args_shape(a: Tensor, b: Tensor) -> Sizes:
    sizes = broadcast_sizes(shape_from_value(a), shape_from_value(b))
    return (None if sizes is None else len(sizes),)


BroadcastTo = LinearOp(
    "BroadcastTo",
    inputs={"input": "T", "shape": "Tidx"},
    dtypes={"Tidx": INDICES},
    shape=_broadcast_shape,
    lower=lambda ctx, x, shape: ir.broadcast_to(x, valid_shape(ctx.extents(shape))),
)
BroadcastLike = LinearOp(
    "BroadcastLike",
    inputs={"input": "T", "like": None},
    shape=lambda x, like: like.sizes,
    lower=lambda ctx, x, like: ir.broadcast_to(x, like.shape),
)
SumLike = LinearOp(
    "SumLike",
    inputs={"input": "T", "like": None},
    shape=lambda x, like: like.sizes,
    lower=_lower_sum_like,
)
Tile = LinearOp(
    "Tile",
    inputs={"input": "T", "multiples": "Tmultiples"},
    dtypes={"Tmultiples": INDICES},
    shape=_tiled,
    lower=_lower_tile,
)
BroadcastArgs = OpDef(
    "BroadcastArgs",
    inputs={"s0": "T", "s1": "T"},
    dtypes={"T": INDICES},
    shape=_broadcast_args_shape,
    lower=_lower_broadcast_args,
    gradient=no_gradient,
)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return BroadcastTo(input, shape, name=name)


def broadcast_like(x: Any, like: Any, name: str | None = None) -> Tensor:
    return BroadcastLike(x, like, name=name)


def sum_like(x: Tensor, like: Tensor) -> Tensor:
    """Sums `x` over the axes along which `like` would be broadcast to its shape."""
    if x.sizes == like.sizes and x.sizes is not None and None not in x.sizes:
        return x
    return SumLike(x, like)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    return BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    return TensorShape(broadcast_sizes(TensorShape(shape_x).sizes, TensorShape(shape_y).sizes))


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input` laid end to end, `multiples[axis]` times along each axis."""
    return Tile(input, multiples, name=name)


@composite("Repeat")
def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element: all equally often, or each its own."""
    x, repeats = convert_to_tensor(input, name="input"), math.to_int32(repeats)
    # Either reshape makes the gradient dense, as it is in TensorFlow.
    x, axis = (array.reshape(x, [-1]), 0) if axis is None else (array.reshape_like(x, x), axis)
    length = array.shape(x)[axis if x.rank is None else normal_axis(axis, x.rank)]
    if element_count(repeats.sizes) == 1:
        count = array.reshape(repeats, [])
        return array.gather(x, math.range(length * count) // math.maximum(count, 1), axis=axis)
    ends = math.cumsum(broadcast_to(repeats, [length]))
    places = math.range(math.reduce_sum(ends[-1:]))
    return array.gather(x, math.searchsorted(ends, places, "right"), axis=axis)


@composite("meshgrid")
def meshgrid(*args: Any, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """The coordinates of every point of a grid. With "xy", the first two axes change places."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors = [convert_to_tensor(x) for x in args]
    order = list(range(len(args)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    shape = [array.size(vectors[index]) for index in order]
    return [
        broadcast_to(array.reshape(x, spliced([1] * len(order), axis, -1)), shape)
        for x, axis in zip(vectors, order, strict=True)
    ]
