"""Sums, extremes and softmax over the elements that are present."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import stop_gradient
from graphjit.ops.composite import composite
from graphjit.ops.sparse.arranging import (
    axis_mask,
    checked,
    flat_indices,
    from_flat,
    joined,
    sparse_reorder,
    sparse_reshape,
    sparse_retain,
)
from graphjit.ops.sparse.dense import sparse_tensor_to_dense
from graphjit.ops.sparse.tensor import SparseTensor, convert_to_tensor_or_sparse_tensor

__all__ = [
    "sparse_add",
    "sparse_maximum",
    "sparse_minimum",
    "sparse_reduce_max",
    "sparse_reduce_max_sparse",
    "sparse_reduce_sum",
    "sparse_reduce_sum_sparse",
    "sparse_segment_mean",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
    "sparse_softmax",
]


def _merged(x: SparseTensor, fold: Callable[..., Tensor]) -> SparseTensor:
    """Folds the elements that have the same index, with an unsorted segment reduction."""
    positions, places = array.unique(flat_indices(x))
    return from_flat(positions, fold(x.values, places, array.size(positions)), x.dense_shape)


def _same_shape(a: SparseTensor, other: Tensor) -> Tensor:
    shape = a.dense_shape
    return checked(shape, math.equal(shape, other), "The shapes differ:", shape, other)


def _sum(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    both = joined([(a.indices, a.values), (b.indices, b.values)], _same_shape(a, b.dense_shape))
    return _merged(both, math.unsorted_segment_sum)


@composite("SparseAdd", thresh="threshold")
def sparse_add(a: Any, b: Any, threshold: Any = None) -> Tensor | SparseTensor:
    """Dense if either is. Two elements whose sum is smaller than `threshold` are dropped."""
    a, b = map(convert_to_tensor_or_sparse_tensor, (a, b))
    sparse, other = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if not isinstance(sparse, SparseTensor):
        raise TypeError("sparse_add needs a SparseTensor; use tf.add for two dense tensors")
    if isinstance(other, SparseTensor):
        total = _sum(sparse, other)
        if threshold is None:
            return total
        terms = _sum(*(x.with_values(array.ones_like(x.indices[:, 0])) for x in (sparse, other)))
        return sparse_retain(total, (terms.values < 2) | (math.abs(total.values) >= threshold))
    shape = _same_shape(sparse, array.shape(other, out_type=sparse.dense_shape.dtype))
    return array.tensor_scatter_add(array.reshape(other, shape), sparse.indices, sparse.values)


def _elementwise(function: Callable[..., Tensor], sp_a: Any, sp_b: Any) -> SparseTensor:
    """Applies `function` wherever either has an element."""
    a, b = map(SparseTensor.from_value, (sp_a, sp_b))
    no_a, no_b = (x.with_values(array.zeros_like(x.values)) for x in (a, b))
    left, right = _sum(a, no_b), _sum(no_a, b)
    return left.with_values(function(left.values, right.values))


@composite("SparseSparseMaximum")
def sparse_maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    return _elementwise(math.maximum, sp_a, sp_b)


@composite("SparseSparseMinimum")
def sparse_minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    return _elementwise(math.minimum, sp_a, sp_b)


def _collapsed(sp_input: Any, axis: Any) -> tuple[SparseTensor, Tensor]:
    """The elements, moved to 0 along `axis`, which has size 1; and 1 for each other axis."""
    x = SparseTensor.from_value(sp_input)
    kept = array.zeros_like(x.dense_shape) if axis is None else 1 - axis_mask(x, axis)
    return SparseTensor(x.indices * kept, x.values, x.dense_shape * kept + (1 - kept)), kept


def _reduction(name: str, reduce: Callable[[SparseTensor], Any]) -> Callable[..., Any]:
    """`reduce` folds the elements that have the same index, into a dense or a sparse tensor."""

    @composite(name, reduction_axes="axis", keep_dims="keepdims")
    def reduction(sp_input: Any, axis: Any = None, keepdims: bool | None = None) -> Any:
        collapsed, kept = _collapsed(sp_input, axis)
        result = reduce(collapsed)
        if keepdims:
            return result
        shape = array.boolean_mask(collapsed.dense_shape, kept > 0)
        return (sparse_reshape if isinstance(result, SparseTensor) else array.reshape)(
            result, shape
        )

    return reduction


def _largest(x: SparseTensor) -> SparseTensor:
    return _merged(sparse_reorder(x), math.unsorted_segment_max)


sparse_reduce_sum = _reduction(
    "SparseReduceSum", lambda x: array.scatter_nd(x.indices, x.values, x.dense_shape)
)
sparse_reduce_sum_sparse = _reduction(
    "SparseReduceSumSparse", lambda x: _merged(sparse_reorder(x), math.unsorted_segment_sum)
)
sparse_reduce_max = _reduction("SparseReduceMax", lambda x: sparse_tensor_to_dense(_largest(x)))
sparse_reduce_max_sparse = _reduction("SparseReduceMaxSparse", _largest)


@composite("SparseSoftmax")
def sparse_softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax along the last axis. Absent elements take no part."""
    x = SparseTensor.from_value(sp_input)
    rows, places = array.unique(flat_indices(x) // x.dense_shape[-1])

    def of_row(fold: Callable[..., Tensor], values: Tensor) -> Tensor:
        return array.gather(fold(values, places, array.size(rows)), places)

    weights = math.exp(x.values - stop_gradient(of_row(math.unsorted_segment_max, x.values)))
    return x.with_values(weights / of_row(math.unsorted_segment_sum, weights))


def _of_rows(default_name: str, fold: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @composite(default_name)
    def reduction(
        data: Any,
        indices: Any,
        segment_ids: Any,
        name: str | None = None,
        num_segments: Any = None,
    ) -> Tensor:
        """Folds the rows `data[indices]` that have the same segment id."""
        if num_segments is None:
            num_segments = math.maximum(math.reduce_max(segment_ids) + 1, 0)
        return fold(array.gather(data, indices), segment_ids, num_segments)

    return reduction


sparse_segment_sum = _of_rows("SparseSegmentSum", math.unsorted_segment_sum)
sparse_segment_mean = _of_rows("SparseSegmentMean", math.unsorted_segment_mean)
sparse_segment_sqrt_n = _of_rows("SparseSegmentSqrtN", math.unsorted_segment_sqrt_n)
