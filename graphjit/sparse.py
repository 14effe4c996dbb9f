"""`tf.sparse`: the sparse ops under their short names."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops import sundries as _sundries
from graphjit.ops.sparse import arithmetic as _arithmetic
from graphjit.ops.sparse import arranging as _arranging
from graphjit.ops.sparse import dense as _dense
from graphjit.ops.sparse import tensor as _tensor

SparseTensor = _tensor.SparseTensor
placeholder = _tensor.sparse_placeholder

matmul = sparse_dense_matmul = _dense.sparse_tensor_dense_matmul
to_dense = _dense.sparse_tensor_to_dense

concat = _arranging.sparse_concat
expand_dims = _arranging.sparse_expand_dims
eye = _arranging.sparse_eye
fill_empty_rows = _arranging.sparse_fill_empty_rows
from_dense = _arranging.from_dense
mask = _sundries.sparse_mask
merge = _arranging.sparse_merge
reorder = _arranging.sparse_reorder
reset_shape = _arranging.sparse_reset_shape
reshape = _arranging.sparse_reshape
retain = _arranging.sparse_retain
slice = _arranging.sparse_slice
split = _arranging.sparse_split
to_indicator = _arranging.sparse_to_indicator
transpose = _arranging.sparse_transpose

add = _arithmetic.sparse_add
maximum = _arithmetic.sparse_maximum
minimum = _arithmetic.sparse_minimum
reduce_max = _arithmetic.sparse_reduce_max
reduce_max_sparse = _arithmetic.sparse_reduce_max_sparse
reduce_sum = _arithmetic.sparse_reduce_sum
reduce_sum_sparse = _arithmetic.sparse_reduce_sum_sparse
segment_mean = _arithmetic.sparse_segment_mean
segment_sqrt_n = _arithmetic.sparse_segment_sqrt_n
segment_sum = _arithmetic.sparse_segment_sum
softmax = _arithmetic.sparse_softmax


__getattr__ = _lacking(globals())
