"""Ops that make sparse tensors, or move and select their elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, checks, math
from graphjit.ops.basic import ensure_shape, with_dependencies
from graphjit.ops.composite import composite
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.sparse.dense import sparse_tensor_to_dense
from graphjit.ops.sparse.tensor import SparseTensor

__all__ = [
    "sparse_concat",
    "sparse_fill_empty_rows",
    "sparse_merge",
    "sparse_reorder",
    "sparse_reset_shape",
    "sparse_reshape",
    "sparse_retain",
    "sparse_slice",
    "sparse_split",
    "sparse_to_indicator",
    "sparse_transpose",
]


def as_int64(x: Any) -> Tensor:
    return math.cast(convert_to_tensor(x, preferred_dtype=dtypes.int64), dtypes.int64)


def flat_indices(x: SparseTensor) -> Tensor:
    """The row-major position of each element."""
    return math.reduce_sum(x.indices * _strides(x.dense_shape), 1)


def from_flat(positions: Tensor, values: Tensor, shape: Tensor) -> SparseTensor:
    return SparseTensor(positions[:, None] // _strides(shape) % shape, values, shape)


def _strides(shape: Tensor) -> Tensor:
    return math.cumprod(shape, exclusive=True, reverse=True)


def axis_mask(x: SparseTensor, axes: Any) -> Tensor:
    """For each axis of `x`, 1 if it is among `axes`, else 0."""
    every = array.ones_like(x.dense_shape)
    chosen = as_int64(axes)
    chosen += array.size(every, out_type=dtypes.int64) * as_int64(chosen < 0)
    return array.tensor_scatter_update(
        0 * every, array.reshape(chosen, [-1, 1]), array.reshape(array.ones_like(chosen), [-1])
    )


def checked(x: Tensor, holds: Tensor, *message: Any) -> Tensor:
    result: Tensor = with_dependencies([checks.Assert(math.reduce_all(holds), message)], x)
    return result


def joined(pieces: Sequence[tuple[Any, Any]], shape: Any) -> SparseTensor:
    """The elements of all (indices, values) pairs, in row-major order."""
    indices, values = (array.concat(list(parts), 0) for parts in zip(*pieces, strict=True))
    return sparse_reorder(SparseTensor(indices, values, shape))


def _reorder(ctx: HostContext, indices: ir.Array, values: ir.Array, shape: ir.Array) -> Any:
    if values.ndim != 1 or indices.shape != values.shape + shape.shape:
        raise ir.ShapeError(f"indices of shape {indices.shape} do not fit {values.size} values")
    order = np.lexsort(indices.T[::-1]) if shape.size else slice(None)
    return indices[order], values[order]


def _reorder_gradient(op: Operation, _: Any, grad: Tensor) -> list[Tensor | None]:
    indices, values, shape = op.inputs
    count = array.size(values)
    _, order = SparseReorder.many(indices, math.range(count), shape)
    return [None, math.unsorted_segment_sum(grad, order, count)]


SparseReorder = OpDef(
    "SparseReorder",
    inputs={"input_indices": dtypes.int64, "input_values": "T", "input_shape": dtypes.int64},
    outputs=(dtypes.int64, "T"),
    shape=lambda indices, values, shape: [indices.sizes, values.sizes],
    host=_reorder,
    gradient=_reorder_gradient,
)


def sparse_reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same elements, in row-major order."""
    x = SparseTensor.from_value(sp_input)
    return x._with(*SparseReorder.many(*x._components(), name=name))


@composite("SparseTranspose")
def sparse_transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    x = SparseTensor.from_value(sp_input)
    perm = math.range(array.size(x.dense_shape))[::-1] if perm is None else perm
    indices, shape = array.gather(x.indices, perm, axis=1), array.gather(x.dense_shape, perm)
    return sparse_reorder(SparseTensor(indices, x.values, shape))


@composite("SparseReshape")
def sparse_reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """One size may be -1."""
    x = SparseTensor.from_value(sp_input)
    # Reshaping a broadcast scalar works out and checks the shape, and touches no element.
    stand_in = array.reshape(array.zeros(x.dense_shape, dtypes.bool), shape)
    return from_flat(flat_indices(x), x.values, array.shape(stand_in, out_type=dtypes.int64))


@composite("expand_dims")
def sparse_expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    x = SparseTensor.from_value(sp_input)
    stand_in = array.expand_dims(array.zeros(x.dense_shape), -1 if axis is None else axis)
    return sparse_reshape(x, array.shape(stand_in, out_type=dtypes.int64))


def sparse_retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """The elements for which `to_retain` is true."""
    x = SparseTensor.from_value(sp_input)
    mask = ensure_shape(to_retain, x.values.shape.merge_with([None]))
    kept = array.reshape(array.where(mask), [-1])
    return x._with(array.gather(x.indices, kept), array.gather(x.values, kept))


def sparse_reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same elements in a larger shape; by default, in the smallest that holds them."""
    x = SparseTensor.from_value(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, math.maximum(math.reduce_max(x.indices, 0) + 1, 0))
    shape = as_int64(new_shape)
    shape = checked(shape, shape >= x.dense_shape, "Cannot shrink", x.dense_shape, "to", shape)
    return SparseTensor(x.indices, x.values, shape)


@composite("SparseSlice")
def sparse_slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    x, start = SparseTensor.from_value(sp_input), as_int64(start)
    shape = math.maximum(math.minimum(as_int64(size), x.dense_shape - start), 0)
    indices = x.indices - start
    inside = math.reduce_all((indices >= 0) & (indices < shape), 1)
    return sparse_retain(SparseTensor(indices, x.values, shape), inside)


@composite("SparseSplit", split_dim="axis")
def sparse_split(
    *, sp_input: Any, num_split: int, axis: Any, name: str | None = None
) -> list[SparseTensor]:
    """Where the axis does not divide evenly, the first pieces are one longer."""
    x = SparseTensor.from_value(sp_input)
    along = axis_mask(x, axis)
    length = x.dense_shape * along
    starts = [
        length // num_split * piece + math.minimum(length % num_split, piece)
        for piece in range(num_split + 1)
    ]
    across = x.dense_shape - length
    return [sparse_slice(x, start, end - start + across) for start, end in pairwise(starts)]


@composite("SparseConcat", concat_dim="axis", expand_nonconcat_dims="expand_nonconcat_dim")
def sparse_concat(
    axis: Any, sp_inputs: Sequence[Any], name: str | None = None, expand_nonconcat_dim: bool = False
) -> SparseTensor:
    """With `expand_nonconcat_dim`, the other axes take the largest of their sizes."""
    inputs = [SparseTensor.from_value(x) for x in sp_inputs]
    along, shapes = axis_mask(inputs[0], axis), array.stack([x.dense_shape for x in inputs])
    lengths, others = shapes * along, shapes * (1 - along)
    across = math.reduce_max(others, 0)
    if not expand_nonconcat_dim:
        across = checked(across, math.equal(others, across), "Cannot join the shapes", shapes)
    starts = math.cumsum(lengths, exclusive=True)
    pieces = [(x.indices + starts[n], x.values) for n, x in enumerate(inputs)]
    return joined(pieces, across + math.reduce_sum(lengths, 0))


@composite("SparseFillEmptyRows")
def sparse_fill_empty_rows(
    sp_input: Any, default_value: Any, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Puts `default_value` at the start of each empty row. Also gives which rows were empty."""
    x = SparseTensor.from_value(sp_input)
    rows = x.indices[:, :1]
    empty = math.equal(array.scatter_nd(rows, array.ones_like(rows[:, 0]), x.dense_shape[:1]), 0)
    added = array.where(empty)
    values = array.fill(array.shape(added)[:1], convert_to_tensor(default_value, x.dtype))
    return joined([(x.indices, x.values), (added * axis_mask(x, 0), values)], x.dense_shape), empty


@composite("SparseMerge")
def sparse_merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: Any,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """`sp_values`, with each element's last coordinate replaced by its id."""
    ids = [SparseTensor.from_value(x) for x in (sp_ids if type(sp_ids) is list else [sp_ids])]
    coordinates = [ids[0].indices[:, :-1], *(as_int64(x.values)[:, None] for x in ids)]
    shape = array.concat([ids[0].dense_shape[:-1], array.reshape(as_int64(vocab_size), [-1])], 0)
    values = SparseTensor.from_value(sp_values).values
    merged = SparseTensor(array.concat(coordinates, 1), values, shape)
    return merged if already_sorted else sparse_reorder(merged)


@composite("SparseToIndicator")
def sparse_to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """For each row of ids, a dense row that is true at those ids."""
    ids = SparseTensor.from_value(sp_input)
    trues = ids.with_values(array.ones_like(ids.values, dtypes.bool))
    merged = sparse_merge(ids, trues, vocab_size, already_sorted=True)
    return sparse_tensor_to_dense(merged, False, validate_indices=False, name=name)


@composite("dense_to_sparse")
def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero."""
    x = convert_to_tensor(tensor)
    indices = array.where(math.not_equal(x, array.zeros_like(x)))
    return SparseTensor(indices, array.gather_nd(x, indices), array.shape(x, out_type=dtypes.int64))


@composite("eye")
def sparse_eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    shape = as_int64([num_rows, num_rows if num_columns is None else num_columns])
    diagonal = math.range(math.reduce_min(shape))
    return SparseTensor(array.stack([diagonal] * 2, 1), array.ones_like(diagonal, dtype), shape)
