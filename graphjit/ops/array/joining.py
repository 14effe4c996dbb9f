"""Joining tensors along an axis, and splitting them apart."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES
from graphjit.graph.nest import as_list
from graphjit.graph.shapes import Dimension, Sizes, merge_size, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import basic
from graphjit.ops.axes import (
    add_axes,
    drop_axes,
    normal_axis,
    require_same_shape,
    spliced,
    static_axis,
    unknown_sizes,
    valid_shape,
    without,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.static import partial_value

__all__ = ["concat", "parallel_stack", "split", "stack", "unstack"]


def _concat_shape(*inputs: Tensor) -> Sizes:
    *pieces, axis = inputs
    known = [x.sizes for x in pieces if x.sizes is not None]
    rank = reduce(merge_size, map(len, known), None)
    along = static_axis(axis, rank)
    if along is None:
        return unknown_sizes(rank)
    others = reduce(merge_sizes, (without(sizes, [along]) for sizes in known), None) or ()
    lengths: list[Any] = [x.sizes and x.sizes[along] for x in pieces]
    return spliced(others, along, None if None in lengths else sum(lengths), removed=0)


def _lower_concat(ctx: Context, *inputs: ir.Node) -> ir.Node:
    *pieces, axis = inputs
    return ir.concat(pieces, normal_axis(ctx.integer(axis), pieces[0].rank))


def _pack_shape(*pieces: Tensor, axis: int) -> Sizes:
    sizes = reduce(merge_sizes, [x.sizes for x in pieces])
    if sizes is None:
        return None
    return spliced(sizes, normal_axis(axis, len(sizes) + 1), len(pieces), removed=0)


def _lower_pack(ctx: Context, *pieces: ir.Node, axis: int) -> ir.Node:
    for piece in pieces[1:]:
        require_same_shape(pieces[0].shape, piece.shape)
    new = normal_axis(axis, pieces[0].rank + 1)
    return ir.concat([add_axes(piece, [new]) for piece in pieces], new)


def _unpack_shape(x: Tensor, *, num: int, axis: int) -> list[Sizes]:
    if x.sizes is None:
        return [None] * num
    along = normal_axis(axis, len(x.sizes))
    merge_size(x.sizes[along], num)
    return [without(x.sizes, [along])] * num


def _lower_unpack(ctx: Context, x: ir.Node, *, num: int, axis: int) -> list[ir.Node]:
    along = normal_axis(axis, x.rank)
    return [drop_axes(piece, [along]) for piece in _pieces(x, along, (1,) * num)]


def _lengths(total: ir.Extent, lengths: ir.Shape) -> ir.Shape:
    """`lengths`, which must add up to `total`, with a -1 replaced by what the others leave."""
    if -1 in lengths:
        lengths = spliced(lengths, lengths.index(-1), total - 1 - sum(lengths))
    if not ir.equal(sum(valid_shape(lengths)), total):
        raise ir.ShapeError(f"cannot split {ir.first_value(total)} into {ir.show_shape(lengths)}")
    return lengths


def _even_lengths(total: ir.Extent, count: int) -> ir.Shape:
    if total % count:
        raise ir.ShapeError(f"cannot split {ir.first_value(total)} into {count} equal parts")
    return (total // count,) * count


def _pieces(x: ir.Node, axis: int, lengths: ir.Shape) -> list[ir.Node]:
    lengths = _lengths(x.shape[axis], lengths)
    starts = accumulate(lengths, operator.add, initial=0)
    return [ir.narrow(x, axis, start, n) for start, n in zip(starts, lengths, strict=False)]


def _split_shape(axis: Tensor, x: Tensor, *, num_split: int) -> list[Sizes]:
    along = static_axis(axis, x.rank)
    if x.sizes is None or along is None:
        return [unknown_sizes(x.rank)] * num_split
    total = x.sizes[along]
    length = None if total is None else int(_even_lengths(total, num_split)[0])
    return [spliced(x.sizes, along, length)] * num_split


def _lower_split(ctx: Context, axis: ir.Node, x: ir.Node, *, num_split: int) -> list[ir.Node]:
    along = normal_axis(ctx.integer(axis), x.rank)
    return _pieces(x, along, _even_lengths(x.shape[along], num_split))


def _split_v_shape(x: Tensor, sizes: Tensor, axis: Tensor, *, num_split: int) -> list[Sizes]:
    along, lengths = static_axis(axis, x.rank), partial_value(sizes) or (None,) * num_split
    if x.sizes is None or along is None:
        return [unknown_sizes(x.rank)] * num_split
    if lengths.count(-1) > 1:
        raise ValueError(f"only one size may be -1, but the sizes are {list(lengths)}")
    total = x.sizes[along]
    merge_size(len(lengths), num_split)
    if total is not None and None not in lengths:
        lengths = _lengths(total, lengths)  # type: ignore[arg-type, assignment]
    return [spliced(x.sizes, along, None if length == -1 else length) for length in lengths]


def _lower_split_v(
    ctx: Context, x: ir.Node, sizes: ir.Node, axis: ir.Node, *, num_split: int
) -> list[ir.Node]:
    require_same_shape(sizes.shape, (num_split,))
    return _pieces(x, normal_axis(ctx.integer(axis), x.rank), ctx.extents(sizes))


def _lower_split_like(ctx: Context, x: ir.Node, *inputs: ir.Node) -> list[ir.Node]:
    along = normal_axis(ctx.integer(inputs[-1]), x.rank)
    return _pieces(x, along, tuple(like.shape[along] for like in inputs[:-1]))


def _pack_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return unstack(grad, len(op.inputs), op.attrs["axis"])


Concat = OpDef(
    "ConcatV2",
    inputs={"*values": "T", "axis": "Tidx"},
    dtypes={"Tidx": INDICES},
    shape=_concat_shape,
    lower=_lower_concat,
    gradient=lambda op, grad: SplitLike.many(grad, *op.inputs),
)
SplitLike: OpDef = OpDef(
    "SplitLike",
    inputs={"value": "T", "*like": "T", "axis": "Tidx"},
    outputs=lambda x, *inputs: [x.dtype.base_dtype] * (len(inputs) - 1),
    shape=lambda x, *inputs: [like.sizes for like in inputs[:-1]],
    lower=_lower_split_like,
    gradient=lambda op, *grads: concat(grads, op.inputs[-1]),
)
Split = OpDef(
    "Split",
    inputs={"split_dim": dtypes.int32, "value": "T"},
    outputs=lambda axis, x, num_split: [x.dtype.base_dtype] * num_split,
    shape=_split_shape,
    lower=_lower_split,
    gradient=lambda op, *grads: (None, concat(grads, op.inputs[0])),
)
SplitV = OpDef(
    "SplitV",
    inputs={"value": "T", "size_splits": "Tlen", "split_dim": dtypes.int32},
    dtypes={"Tlen": INDICES},
    outputs=lambda x, sizes, axis, num_split: [x.dtype.base_dtype] * num_split,
    shape=_split_v_shape,
    lower=_lower_split_v,
    gradient=lambda op, *grads: concat(grads, op.inputs[2]),
)
Pack = OpDef(
    "Pack", inputs={"*values": "T"}, shape=_pack_shape, lower=_lower_pack, gradient=_pack_gradient
)
Unpack = OpDef(
    "Unpack",
    inputs={"value": "T"},
    outputs=lambda x, num, axis: [x.dtype.base_dtype] * num,
    shape=_unpack_shape,
    lower=_lower_unpack,
    gradient=lambda op, *grads: stack(grads, op.attrs["axis"]),
)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Joins tensors along one of their axes."""
    pieces = as_list(values)
    if not pieces:
        raise ValueError("concat needs at least one tensor")
    if isinstance(axis, list | tuple):  # the order of TensorFlow 0.x
        raise ValueError(f"concat takes the tensors and then one axis, not the axis {axis!r}")
    if len(pieces) > 1:
        return Concat(*pieces, axis, name=name or "concat")
    convert_to_tensor(axis, dtypes.int32, "concat_dim").shape.assert_has_rank(0)
    return basic.identity(pieces[0], name or "concat")


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if axis == 0:
        return convert_to_tensor(values, name=name or "stack")
    return Pack(*values, axis=operator.index(axis), name=name or "stack")


def parallel_stack(values: Sequence[Any], name: str | None = "parallel_stack") -> Tensor:
    return stack(values, 0, name)


def unstack(
    value: Any, num: Any = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The slices along `axis`, of which there must be a known number."""
    if num is None:
        value = convert_to_tensor(value)
        num = None if value.sizes is None else value.sizes[normal_axis(axis, len(value.sizes))]
        if num is None:
            raise ValueError(f"Cannot infer `num` for axis {axis} from the shape {value.shape}")
    return Unpack.many(value, num=int(num), axis=operator.index(axis), name=name or "unstack")


@composite("split")
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: str | None = "split"
) -> list[Tensor]:
    """Cuts `axis` into a number of equal parts, or into parts of given sizes, one of them -1."""
    if isinstance(num_or_size_splits, int | np.integer | Dimension):
        if (count := int(num_or_size_splits)) < 1:
            raise ValueError(f"Cannot split into {count} parts")
        return Split.many(axis, value, num_split=count, name=name)
    sizes = convert_to_tensor(num_or_size_splits, name="size_splits")
    if sizes.rank == 0:
        raise ValueError(f"The number of parts must be a Python integer, not {sizes!r}")
    if num is None and (sizes.sizes is None or (num := sizes.sizes[0]) is None):
        raise ValueError(f"Cannot infer `num` from the shape {sizes.shape}")
    return SplitV.many(value, sizes, axis, num_split=int(num), name=name)
