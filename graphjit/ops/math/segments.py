"""Reductions over groups of rows, which an integer for each row names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, NUMBERS, REALS, DType
from graphjit.graph.shapes import Sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.functions import FUNCTIONS, identity_of, is_float
from graphjit.ops import array, math
from graphjit.ops.axes import (
    check_range,
    require_same_shape,
    static_integer,
    valid_shape,
    widened_array,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef
from graphjit.ops.linear import LinearOp
from graphjit.ops.math.tables import conjugated, published

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip


def _count_of(op: Operation) -> Tensor:
    return array.shape(op.outputs[0])[0]


def _to_rows(op: Operation, per_segment: Tensor) -> Tensor:
    """For each row of the data, its segment's value; 0 for a row that is left out."""
    rows: Tensor = _Sum.adjoint(per_segment, *op.inputs[:2], _count_of(op))
    return rows


def _totals(op: Operation, rows: Tensor) -> Tensor:
    return unsorted_segment_sum(rows, op.inputs[1], _count_of(op))


def _mean_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _to_rows(op, grad) / _to_rows(op, _totals(op, array.ones_like(op.inputs[0])))


def _extreme_gradient(op: Operation, grad: Tensor) -> Tensor:
    chosen = math.equal(op.inputs[0], _to_rows(op, op.outputs[0]))
    ties = math.maximum(_totals(op, math.cast(chosen, grad.dtype)), 1)
    return array.where_v2(chosen, _to_rows(op, grad / ties), 0)


def _product_gradient(op: Operation, grad: Tensor) -> Tensor:
    """A zero's gradient is the product of the rest, unless its segment has another zero."""
    is_zero = math.equal(op.inputs[0], 0)
    nonzero = array.where_v2(is_zero, 1, op.inputs[0])
    rest = unsorted_segment_prod(nonzero, op.inputs[1], _count_of(op))
    grad = array.where_v2(_totals(op, math.to_int32(is_zero)) > 1, 0, grad)
    others = array.where_v2(is_zero, _to_rows(op, rest), _to_rows(op, op.outputs[0]) / nonzero)
    return _to_rows(op, grad) * conjugated(others)


def _unsorted_shape(data: Tensor, ids: Tensor, count: Tensor) -> Sizes:
    if data.sizes is None or ids.sizes is None:
        return None
    merge_sizes(data.sizes[: len(ids.sizes)], ids.sizes)
    return (static_integer(count), *data.sizes[len(ids.sizes) :])


def _unsorted(type: str, allowed: frozenset[DType], function: str, gradient: Any = None) -> Any:
    def lower(ctx: Context, data: ir.Node, ids: ir.Node, count: ir.Node) -> ir.Node:
        require_same_shape(data.shape[: ids.rank], ids.shape)
        shape = valid_shape([ctx.extent(count), *data.shape[ids.rank :]])
        kept = ir.apply("maximum", ids, 0)  # a negative id leaves its row out
        if all(data.shape[ids.rank :]):
            check_range(ctx, "segment_ids", kept, 0, shape[0])
        initial = identity_of(function, data.dtype)
        if is_float(data.dtype) and np.isinf(initial):
            initial = np.nextafter(initial, np.zeros_like(initial))
        return ir.scatter(function, ir.full(shape, initial, data.dtype), data, ids)

    return (OpDef if gradient else LinearOp)(
        f"UnsortedSegment{type}",
        inputs={"data": "T", "segment_ids": "Tindices", "num_segments": "Tnumsegments"},
        dtypes={"T": allowed, "Tindices": INDICES | {dtypes.int16}, "Tnumsegments": INDICES},
        shape=_unsorted_shape,
        lower=lower,
        gradient=gradient,
    )


def _unsorted_function(op: OpDef) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        return op(data, segment_ids, num_segments, name=name)

    return published(function, op)


_Sum = _unsorted("Sum", NUMBERS, "add")
unsorted_segment_sum = _unsorted_function(_Sum)
unsorted_segment_prod = _unsorted_function(
    _unsorted("Prod", NUMBERS, "multiply", _product_gradient)
)
unsorted_segment_max = _unsorted_function(_unsorted("Max", REALS, "maximum", _extreme_gradient))
unsorted_segment_min = _unsorted_function(_unsorted("Min", REALS, "minimum", _extreme_gradient))


@composite("UnsortedSegmentMean")
def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    total = unsorted_segment_sum(data, segment_ids, num_segments)
    return total / _lengths(total, segment_ids, num_segments)


@composite("UnsortedSegmentSqrtN")
def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of each segment over the square root of its length."""
    total = unsorted_segment_sum(data, segment_ids, num_segments)
    return total / math.sqrt(_lengths(total, segment_ids, num_segments))


def _lengths(total: Tensor, ids: Any, count: Any) -> Tensor:
    """The length of each segment, or 1 if it is empty, shaped to divide `total`."""
    lengths = unsorted_segment_sum(array.ones_like(ids, dtypes.int32), ids, count)
    column = array.concat([array.shape(lengths), array.fill([array.rank(total) - 1], 1)], 0)
    return array.reshape(math.cast(math.maximum(lengths, 1), total.dtype), column)


def _sorted_shape(data: Tensor, ids: Tensor) -> Sizes:
    with_rank(ids.sizes, 1)
    return None if data.sizes is None else (None, *data.sizes[1:])


def _sorted(
    type: str, allowed: frozenset[DType], function: str, gradient: Any
) -> Callable[..., Tensor]:
    """These run on the host, since the last id decides the size of the result."""

    @np.errstate(all="ignore")
    def host(ctx: HostContext, data: ir.Array, ids: ir.Array) -> ir.Array:
        if ids.ndim != 1 or data.shape[:1] != ids.shape:
            raise ctx.error(f"{list(data.shape)} needs an id for each row, not {list(ids.shape)}")
        steps = np.diff(ids, prepend=-1)
        if (steps < 0).any() or (ids[:1] < 0).any():
            raise ctx.error("segment ids must be sorted, and none negative")
        data = widened_array(data)
        starts = np.flatnonzero(steps)
        folded = FUNCTIONS[function].numpy.reduceat(data, starts, 0)  # type: ignore[attr-defined]
        if type == "Mean":
            folded = (folded.T / np.diff(starts, append=len(ids))).T
        shape = (ids.max(initial=-1) + 1, *data.shape[1:])
        result = np.full(shape, function == "multiply", data.dtype)
        result[ids[starts]] = folded
        return result

    op = OpDef(
        f"Segment{type}",
        inputs={"data": "T", "segment_ids": "Tindices"},
        dtypes={"T": allowed, "Tindices": INDICES},
        shape=_sorted_shape,
        host=host,
        gradient=gradient,
    )

    def segments(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        return op(data, segment_ids, name=name)

    return published(segments, op)


segment_sum = _sorted("Sum", NUMBERS, "add", _to_rows)
segment_mean = _sorted("Mean", NUMBERS, "add", _mean_gradient)
segment_prod = _sorted("Prod", NUMBERS, "multiply", _product_gradient)
segment_max = _sorted("Max", REALS, "maximum", _extreme_gradient)
segment_min = _sorted("Min", REALS, "minimum", _extreme_gradient)
