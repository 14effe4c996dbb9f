"""Sorting elements into groups whose sizes depend on data, and merging groups. All on the host."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, DType, as_dtype
from graphjit.graph.shapes import Sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import require_same_shape, widened_array
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.static import static_value

__all__ = ["dynamic_partition", "dynamic_stitch", "setdiff1d", "unique", "unique_with_counts"]


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


class ListDiff(NamedTuple):
    out: Any
    idx: Any


def _vector(x: ir.Array) -> ir.Array:
    if x.ndim != 1:
        raise ir.ShapeError(f"expected a vector, but got shape {list(x.shape)}")
    return widened_array(x)


def _unique(x: ir.Array) -> list[ir.Array]:
    """The distinct values in the order first seen, each element's place among them, and counts."""
    _, firsts, groups, counts = np.unique(_vector(x), True, True, True, equal_nan=False)
    order = np.argsort(firsts)
    return [x[firsts[order]], np.argsort(order)[groups], counts[order]]


def _unique_op(type: str, count: int) -> OpDef:
    return OpDef(
        type,
        inputs={"x": "T"},
        dtypes={"out_idx": INDICES},
        outputs=("T", "out_idx", "out_idx")[:count],
        shape=lambda x, out_idx: [(None,), with_rank(x.sizes, 1), (None,)][:count],
        host=lambda ctx, x, out_idx: _unique(x)[:count],
    )


def _difference(ctx: HostContext, x: ir.Array, y: ir.Array, *, out_idx: DType) -> Any:
    places = np.flatnonzero(np.isin(_vector(x), _vector(y), invert=True))
    return x[places], places


def _row_sizes(data: Tensor, labels: Tensor) -> Sizes:
    """The shape of the slices of `data` that each have one of `labels`."""
    if data.sizes is None or labels.sizes is None:
        return None
    merge_sizes(data.sizes[: len(labels.sizes)], labels.sizes)
    return data.sizes[len(labels.sizes) :]


def _partition_shape(data: Tensor, partitions: Tensor, *, num_partitions: int) -> list[Sizes]:
    row = _row_sizes(data, partitions)
    return [None if row is None else (None, *row)] * num_partitions


def _partition(ctx: HostContext, data: ir.Array, labels: ir.Array, *, num_partitions: int) -> Any:
    require_same_shape(data.shape[: labels.ndim], labels.shape)
    outside = labels[(labels < 0) | (labels >= num_partitions)]
    if outside.size:
        raise ctx.error(f"partition {outside[0]} is not in [0, {num_partitions})")
    return [data[labels == number] for number in range(num_partitions)]


def _partition_gradient(op: Operation, *grads: Tensor) -> Tensor:
    data, labels = op.inputs
    places = array.reshape_like(math.range(array.size(labels)), labels)
    return array.reshape_like(
        dynamic_stitch(dynamic_partition(places, labels, len(grads)), grads), data
    )


def _halves(inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    return inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]


def _stitched_length(indices: Sequence[Any]) -> int:
    return int(max(places.max(initial=-1) for places in indices)) + 1


def _stitch_shape(*inputs: Tensor) -> Sizes:
    indices, data = _halves(inputs)
    row = reduce(merge_sizes, map(_row_sizes, data, indices))
    known = [value for value in map(static_value, indices) if value is not None]
    length = _stitched_length(known) if len(known) == len(indices) else None
    return None if row is None else (length, *row)


def _stitch(ctx: HostContext, *inputs: ir.Array) -> ir.Array:
    indices, data = _halves(inputs)
    row, dtype = data[0].shape[indices[0].ndim :], data[0].dtype
    merged = np.full((_stitched_length(indices), *row), b"" if dtype.kind == "O" else 0, dtype)
    for places, rows in zip(indices, data, strict=True):
        require_same_shape(rows.shape, places.shape + row)
        if (places < 0).any():
            raise ctx.error(f"index {places.min()} is negative")
        merged[places.ravel()] = rows.reshape(places.size, *row)
    return merged


def _stitch_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """A slice that a later one replaced gets none."""
    indices, data = _halves(op.inputs)
    numbers, count = [], convert_to_tensor(0)
    for places in indices:
        numbers.append(count + array.reshape_like(math.range(array.size(places)), places))
        count += array.size(places)
    winners = dynamic_stitch(indices, numbers)
    padded = array.concat([grad, array.zeros_like(grad[:1])], 0)
    rows = [
        array.where_v2(math.equal(array.gather(winners, places), own), places, array.size(winners))
        for places, own in zip(indices, numbers, strict=True)
    ]
    return [*[None] * len(data), *(array.gather(padded, each) for each in rows)]


_Unique, _UniqueWithCounts = _unique_op("Unique", 2), _unique_op("UniqueWithCounts", 3)
_ListDiff = OpDef(
    "ListDiff",
    inputs={"x": "T", "y": "T"},
    dtypes={"out_idx": INDICES},
    outputs=("T", "out_idx"),
    shape=lambda x, y, out_idx: [(None,), (None,)],
    host=_difference,
)
DynamicPartition = OpDef(
    "DynamicPartition",
    inputs={"data": "T", "partitions": dtypes.int32},
    outputs=lambda data, labels, num_partitions: [data.dtype.base_dtype] * num_partitions,
    shape=_partition_shape,
    host=_partition,
    gradient=_partition_gradient,
)
DynamicStitch = OpDef(
    "DynamicStitch",
    inputs={"*indices": dtypes.int32, "*data": "T"},
    shape=_stitch_shape,
    host=_stitch,
    gradient=_stitch_gradient,
)


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct values `y` of a vector in the order first seen, and `idx`: `y[idx]` is `x`."""
    return Unique(*_Unique.many(x, out_idx=as_dtype(out_idx), name=name))


def unique_with_counts(
    x: Any, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    return UniqueWithCounts(*_UniqueWithCounts.many(x, out_idx=as_dtype(out_idx), name=name))


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> ListDiff:
    """The elements of `x` that are not in `y`, and their places."""
    return ListDiff(*_ListDiff.many(x, y, out_idx=as_dtype(index_dtype), name=name))


def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """For each number, the slices of `data` that have it in `partitions`."""
    if num_partitions < 1:
        raise ValueError(f"Cannot make {num_partitions} partitions")
    return DynamicPartition.many(data, partitions, num_partitions=int(num_partitions), name=name)


def dynamic_stitch(indices: Sequence[Any], data: Sequence[Any], name: str | None = None) -> Tensor:
    """Puts the slices of each `data[n]` at the rows `indices[n]`. The last at a row wins."""
    if len(indices) != len(data) or not len(data):
        raise ValueError(f"Cannot stitch {len(data)} tensors by {len(indices)} lists of indices")
    return DynamicStitch(*indices, *data, name=name)
