"""Tensors filled with one value, or with one of two."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.arrays import as_array
from graphjit.graph.dtypes import INDICES, DType, as_dtype
from graphjit.graph.nest import as_list
from graphjit.graph.shapes import Sizes, TensorShape, element_count, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, axes, math
from graphjit.ops.axes import add_axes, normal_axis, positions, spliced, static_integer, valid_shape
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, constant_of, convert_to_tensor, no_gradient
from graphjit.ops.static import shape_from_value

__all__ = ["fill", "one_hot", "ones", "ones_like", "sequence_mask", "zeros", "zeros_like"]


def scalar(x: ir.Node, what: str) -> ir.Node:
    if x.rank:
        raise ir.ShapeError(f"{what} must be a scalar, but has shape {ir.show_shape(x.shape)}")
    return x


def _fill_shape(dims: Tensor, value: Tensor) -> Sizes:
    with_rank(value.sizes, 0)
    return shape_from_value(dims)


def _lower_fill(ctx: Context, dims: ir.Node, value: ir.Node) -> ir.Node:
    return ir.broadcast_to(scalar(value, "value"), valid_shape(ctx.extents(dims)))


def _one_hot_shape(indices: Tensor, depth: Tensor, *values: Tensor, axis: int) -> Sizes:
    count = static_integer(depth)
    if axis < -1 or (count or 0) < 0:
        raise ValueError(f"the axis must be at least -1 and the depth 0, not {axis} and {count}")
    if indices.sizes is None or axis > len(indices.sizes):  # a run reports the second
        return None
    return spliced(indices.sizes, normal_axis(axis, len(indices.sizes) + 1), count, removed=0)


def _lower_one_hot(
    ctx: Context, indices: ir.Node, depth: ir.Node, on: ir.Node, off: ir.Node, *, axis: int
) -> ir.Node:
    new, indices = normal_axis(axis, indices.rank + 1), axes.widened(indices)
    shape = valid_shape(spliced(indices.shape, new, ctx.extent(depth), removed=0))
    hot = ir.apply("equal", add_axes(indices, [new]), positions(shape, new, indices.dtype))
    return ir.apply("select", hot, scalar(on, "on_value"), scalar(off, "off_value"))


Fill = OpDef(
    "Fill",
    inputs={"dims": "index_type", "value": "T"},
    dtypes={"index_type": INDICES},
    shape=_fill_shape,
    lower=_lower_fill,
    gradient=lambda op, grad: (None, math.reduce_sum(grad)),
)
ZerosLike = OpDef(
    "ZerosLike",
    inputs={"x": "T"},
    lower=lambda ctx, x: axes.zeros(x.shape, x.dtype),
    gradient=no_gradient,
)
OnesLike = OpDef(
    "OnesLike",
    inputs={"x": "T"},
    lower=lambda ctx, x: ir.full(x.shape, 1, x.dtype),
    gradient=no_gradient,
)
OneHot = OpDef(
    "OneHot",
    inputs={"indices": "TI", "depth": dtypes.int32, "on_value": "T", "off_value": "T"},
    dtypes={"TI": INDICES | {dtypes.int8, dtypes.uint8}},
    shape=_one_hot_shape,
    lower=_lower_one_hot,
    gradient=no_gradient,
)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    return Fill(dims, value, name=name)


def _uniform(shape: Any, number: int, dtype: Any, name: str | None) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if dtype is dtypes.string and number:
        raise TypeError("There is no string that stands for one")
    value = np.array(b"" if dtype is dtypes.string else number, dtype.numpy)
    sizes = _plain_sizes(shape)
    if sizes is None:
        dims = convert_to_tensor(shape)
        return fill([dims] if dims.rank == 0 else dims, constant_of(value, dtype), name)
    return constant_of(np.broadcast_to(value, sizes), dtype, name)


def _plain_sizes(shape: Any) -> Any:
    """The sizes in a shape that is given without tensors, else None."""
    items = as_list(shape)
    if any(isinstance(item, Operand) for item in items):
        return None
    if isinstance(shape, TensorShape) and not shape.is_fully_defined():
        raise ValueError(f"Cannot make a tensor of the partly known shape {shape}")
    sizes = as_array(shape).astype(np.int64)
    if sizes.ndim > 1 or (sizes < 0).any():
        raise ValueError(f"A shape must be a vector of sizes that are not negative, not {shape!r}")
    return sizes.ravel().tolist()


@composite("zeros")
def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Zeros; for bools, False, and for strings, the empty string."""
    return _uniform(shape, 0, dtype, name)


@composite("ones")
def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _uniform(shape, 1, dtype, name)


def _uniform_like(tensor: Any, number: int, dtype: Any, name: str | None, optimize: bool) -> Tensor:
    x = convert_to_tensor(tensor, name="tensor")
    dtype = as_dtype(dtype or x.dtype).base_dtype
    if optimize and element_count(x.sizes) is not None:
        return _uniform(x.sizes, number, dtype, name)
    if dtype is x.dtype.base_dtype and dtype is not dtypes.string:
        return (OnesLike if number else ZerosLike)(x, name=name)
    return _uniform(array.shape(x), number, dtype, name)


@composite("zeros_like")
def zeros_like(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    return _uniform_like(tensor, 0, dtype, name, optimize)


@composite("ones_like")
def ones_like(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    return _uniform_like(tensor, 1, dtype, name, optimize)


@composite("one_hot")
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of size `depth` that is `on_value` at each index, and `off_value` elsewhere."""
    on, off = (
        None if value is None else convert_to_tensor(value, name=label, preferred_dtype=dtype)
        for value, label in ((on_value, "on_value"), (off_value, "off_value"))
    )
    given: list[DType] = [x.dtype.base_dtype for x in (on, off) if x is not None]
    dtype = as_dtype(dtype or [*given, dtypes.float32][0])
    if any(each is not dtype.base_dtype for each in given):
        raise TypeError(f"on_value and off_value must both be {dtype.name}")
    on = ones([], dtype, "on_value") if on is None else on
    off = zeros([], dtype, "off_value") if off is None else off
    return OneHot(indices, depth, on, off, axis=-1 if axis is None else axis, name=name)


@composite("SequenceMask")
def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """Adds a last axis of size `maxlen`, on which the first `lengths` elements are true."""
    lengths = convert_to_tensor(lengths)
    if maxlen is None:
        maxlen = math.maximum(math.reduce_max(lengths), 0)
    places = math.range(maxlen)
    return math.cast(places < math.cast(array.expand_dims(lengths, -1), places.dtype), dtype)
