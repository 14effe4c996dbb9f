"""Asking for a tensor's shape, and giving its elements another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, DType, as_dtype
from graphjit.graph.shapes import Sizes, element_count, merge_size, with_rank
from graphjit.graph.tensor import CompositeTensor, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import (
    add_axes,
    check_range,
    drop_axes,
    normal_axis,
    require_rank,
    require_room,
    spliced,
    static_axis,
    unknown_sizes,
    valid_shape,
    without,
)
from graphjit.ops.composite import composite, renamed
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, constant_of, convert_to_tensor, no_gradient
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import shape_from_value

__all__ = [
    "expand_dims", "invert_permutation", "matrix_transpose", "rank", "reshape", "shape", "shape_n",
    "size", "squeeze", "transpose",
]  # fmt: skip


def vector_of(extents: Sequence[ir.Extent], dtype: Any) -> ir.Node:
    if all(isinstance(extent, int) for extent in extents):
        return ir.constant(extents, dtype)
    return ir.stack([ir.constant(extent, dtype) for extent in extents])


def _lower_shape(ctx: Context, x: ir.Node, *, out_type: DType) -> ir.Node:
    if ctx.is_run:
        require_room(out_type.numpy, *x.shape)
    return vector_of(x.shape, out_type.numpy)


def _lower_size(ctx: Context, x: ir.Node, *, out_type: DType) -> ir.Node:
    if ctx.is_run:
        require_room(out_type.numpy, x.size)
    return ir.constant(x.size, out_type.numpy)


def _measure(type: str, shape: Any, lower: Any) -> OpDef:
    return OpDef(
        type,
        inputs={"input": "T"},
        dtypes={"out_type": INDICES},
        output="out_type",
        shape=lambda x, out_type: shape(x),
        lower=lower,
        gradient=no_gradient,
    )


Shape = _measure("Shape", lambda x: (x.rank,), _lower_shape)
Size = _measure("Size", lambda x: (), _lower_size)
Rank = OpDef(
    "Rank",
    inputs={"input": "T"},
    output=dtypes.int32,
    shape=lambda x: (),
    lower=lambda ctx, x: ir.constant(x.rank, np.int32),
    gradient=no_gradient,
)


def _dense_shape(x: Any) -> Tensor | None:
    return getattr(x, "dense_shape", None) if isinstance(x, CompositeTensor) else None


def _known(value: Any, dtype: DType, name: str | None) -> Tensor:
    if dtype is dtypes.int32:
        require_room(dtype.numpy, *(value if isinstance(value, tuple) else [value]))
    return constant_of(np.array(value, dtype.numpy), name=name)


@composite("Shape")
def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The sizes of the axes in each run, as a vector."""
    out_type = as_dtype(out_type or dtypes.int32)
    if (dense_shape := _dense_shape(input)) is not None:
        return math.cast(dense_shape, out_type)
    x = convert_to_tensor(input)
    if element_count(x.sizes) is None:
        return Shape(x, out_type=out_type, name=name)
    return _known(x.sizes, out_type, name)


@composite("ShapeN")
def shape_n(
    input: Iterable[Any], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    return [shape(x, out_type=out_type) for x in input]


@composite("Size")
def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The number of elements."""
    out_type = as_dtype(out_type or dtypes.int32)
    if _dense_shape(input) is not None:
        return math.reduce_prod(shape(input, out_type=out_type), name=name)
    x = convert_to_tensor(input)
    count = element_count(x.sizes)
    return Size(x, out_type=out_type, name=name) if count is None else _known(count, out_type, name)


@composite("Rank")
def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes."""
    if (dense_shape := _dense_shape(input)) is not None:
        return size(dense_shape, name)
    x = convert_to_tensor(input)
    return Rank(x, name=name) if x.rank is None else _known(x.rank, dtypes.int32, name)


def _completed(old: ir.Shape, new: ir.Shape) -> ir.Shape:
    """`new`, with its -1 replaced by the extent that keeps the number of elements."""
    if -1 in new:
        axis = new.index(-1)
        others = valid_shape(without(new, [axis]))
        if not ir.size_of(others):  # then the axes that are not empty decide
            old, others = tuple(filter(None, old)), tuple(filter(None, others))
        new = spliced(new, axis, ir.size_of(old) // ir.size_of(others))
    return valid_shape(new)


def _reshaped(x: Tensor, shape: Tensor) -> Sizes:
    given, count = shape_from_value(shape), element_count(x.sizes)
    if given is None:
        return None
    if given.count(-1) > 1:
        raise ValueError(f"only one size may be -1, but the shape is {list(given)}")
    new = tuple(-1 if size is None else size for size in given)
    if count is None or new.count(-1) > 1 or (not count and 0 in new):
        return tuple(None if size == -1 else size for size in new)
    sizes = tuple(map(int, _completed((count,), new)))
    if element_count(sizes) != count:
        raise ValueError(f"cannot reshape {count} elements to {list(given)}")
    return sizes


def _lower_reshape(ctx: Context, x: ir.Node, shape: ir.Node) -> ir.Node:
    wanted = ctx.extents(shape)
    new = _completed(x.shape, wanted)
    if shape.rank > 1 or not ir.equal(ir.size_of(new), x.size):
        raise ir.ShapeError(f"cannot reshape {ir.show_shape(x.shape)} to {ir.show_shape(wanted)}")
    return ir.reshape(x, new)


def _expanded(x: Tensor, axis: Tensor) -> Sizes:
    if x.sizes is None:
        return None
    new = static_axis(axis, len(x.sizes) + 1)
    return unknown_sizes(len(x.sizes) + 1) if new is None else spliced(x.sizes, new, 1, removed=0)


def _squeezed(x: Tensor, *, squeeze_dims: Sequence[int]) -> Sizes:
    if x.sizes is None or (not squeeze_dims and None in x.sizes):
        return None
    axes = [normal_axis(axis, len(x.sizes)) for axis in squeeze_dims]
    for axis in axes:
        merge_size(x.sizes[axis], 1)
    return without(x.sizes, axes) if axes else tuple(size for size in x.sizes if size != 1)


def _lower_squeeze(ctx: Context, x: ir.Node, *, squeeze_dims: Sequence[int]) -> ir.Node:
    asked = {normal_axis(axis, x.rank) for axis in squeeze_dims}
    axes = {axis for axis in asked or range(x.rank) if ir.equal(x.shape[axis], 1)}
    if asked - axes:
        raise ir.ShapeError(f"cannot squeeze axis {min(asked - axes)} of {ir.show_shape(x.shape)}")
    return drop_axes(x, axes)


def _transposed(x: Tensor, perm: Tensor) -> Sizes:
    order = shape_from_value(perm)
    if order is None:
        return unknown_sizes(x.rank)
    sizes = with_rank(x.sizes, len(order))
    return tuple(None if axis is None else sizes[normal_axis(axis, len(order))] for axis in order)


def _lower_transpose(ctx: Context, x: ir.Node, perm: ir.Node) -> ir.Node:
    return ir.transpose(x, [normal_axis(axis, x.rank) for axis in ctx.integers(perm)])


def _lower_inverse(ctx: Context, x: ir.Node) -> ir.Node:
    if x.rank != 1:
        raise ir.ShapeError(f"a permutation is a vector, not {ir.show_shape(x.shape)}")
    check_range(ctx, "x", x, 0, x.size)
    inverse = ir.scatter(None, ir.full(x.shape, -1, x.dtype), ir.iota(x.size, x.dtype), x)
    ctx.check(ir.apply("less_equal", 0, inverse), "the permutation holds an index twice")
    return inverse


Reshape = LinearOp(
    "Reshape",
    inputs={"tensor": "T", "shape": "Tshape"},
    dtypes={"Tshape": INDICES},
    shape=_reshaped,
    lower=_lower_reshape,
)
ReshapeLike = LinearOp(
    "ReshapeLike",
    inputs={"tensor": "T", "like": None},
    shape=lambda x, like: like.sizes,
    lower=lambda ctx, x, like: ir.reshape(x, like.shape),
)
ExpandDims = LinearOp(
    "ExpandDims",
    inputs={"input": "T", "dim": "Tdim"},
    dtypes={"Tdim": INDICES},
    shape=_expanded,
    lower=lambda ctx, x, axis: add_axes(x, [normal_axis(ctx.integer(axis), x.rank + 1)]),
)
Squeeze = LinearOp("Squeeze", inputs={"input": "T"}, shape=_squeezed, lower=_lower_squeeze)
Transpose = LinearOp(
    "Transpose",
    inputs={"x": "T", "perm": "Tperm"},
    dtypes={"Tperm": INDICES},
    shape=_transposed,
    lower=_lower_transpose,
)
InvertPermutation = OpDef(
    "InvertPermutation",
    inputs={"x": "T"},
    dtypes={"T": INDICES},
    shape=lambda x: with_rank(x.sizes, 1),
    lower=_lower_inverse,
    gradient=no_gradient,
)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in the same order, with another shape. One size may be -1."""
    return Reshape(tensor, shape, name=name)


def reshape_like(x: Any, like: Any, name: str | None = None) -> Tensor:
    return ReshapeLike(x, like, name=name)


@renamed(dim="axis")
def expand_dims(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Adds an axis of size 1."""
    if axis is None:
        raise ValueError("expand_dims needs an axis")
    return ExpandDims(input, axis, name=name)


@renamed(squeeze_dims="axis")
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Removes the given axes of size 1, or else all of them."""
    axes = [] if axis is None else np.ravel(axis).tolist()
    return Squeeze(input, squeeze_dims=axes, name=name)


@composite("transpose")
def transpose(
    a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed."""
    a = convert_to_tensor(a, name="a")
    if perm is None:
        perm = math.range(rank(a) - 1, -1, -1) if a.rank is None else list(range(a.rank))[::-1]
    return Transpose(math.conj(a) if conjugate and a.dtype.is_complex else a, perm, name=name)


@composite("matrix_transpose")
def matrix_transpose(
    a: Any, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swaps the last two axes."""
    a = convert_to_tensor(a, name="a")
    require_rank(a.sizes, 2)
    if a.rank is None:
        order: Any = array.concat([math.range(rank(a) - 2), [rank(a) - 1, rank(a) - 2]], 0)
    else:
        order = [*range(a.rank - 2), a.rank - 1, a.rank - 2]
    return transpose(a, order, conjugate=conjugate)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    return InvertPermutation(x, name=name)


def order_with_first(x: Tensor, axes: Any) -> Tensor:
    """The order of the axes of `x` that begins with `axes`, even if its rank is unknown."""
    axes = math.to_int32(reshape(axes, [-1, 1])) % math.maximum(rank(x), 1)
    count = size(axes)
    is_other = array.tensor_scatter_update(array.fill([rank(x)], 1), axes, array.fill([count], 0))
    places = count + math.cumsum(is_other, exclusive=True)
    return invert_permutation(array.tensor_scatter_update(places, axes, math.range(count)))


def as_matrix(x: Tensor, count: Any) -> Tensor:
    """`x` with its first `count` axes merged into one, and the others into another."""
    sizes = shape(x)
    return reshape(x, [math.reduce_prod(sizes[:count]), math.reduce_prod(sizes[count:])])
