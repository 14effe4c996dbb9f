"""SparseTensor: the coordinates and values of the elements that are present, and a shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import TensorShape, as_sizes, merge_size, merge_sizes, with_rank
from graphjit.graph.tensor import CompositeTensor, Operand, Operation, Tensor, session_for
from graphjit.ops import array, math
from graphjit.ops.basic import constant, placeholder, placeholder_with_default
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.static import constant_value, partial_value

__all__ = [
    "SparseTensor",
    "SparseTensorValue",
    "convert_to_tensor_or_sparse_tensor",
    "sparse_placeholder",
]


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(CompositeTensor):
    """Element `indices[i]` is `values[i]`. Most ops expect the indices in row-major order."""

    __array_priority__ = Operand.__array_priority__

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        count, rank = with_rank(self.indices.sizes, 2)
        merge_size(count, *with_rank(self.values.sizes, 1))
        merge_size(rank, *with_rank(self.dense_shape.sizes, 1))
        self.sizes = partial_value(self.dense_shape)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"Expected a SparseTensor or a SparseTensorValue, not {value!r}")
        if isinstance(value, cls):
            return value
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.sizes)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self.sizes = merge_sizes(self.sizes, as_sizes(shape))

    def with_values(self, new_values: Any) -> SparseTensor:
        return self._with(self.indices, new_values)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_for(self.values, session).run(self, feed_dict)

    def _with(self, indices: Any, values: Any) -> SparseTensor:
        """Other elements, in the same shape."""
        other = SparseTensor(indices, values, self.dense_shape)
        other.sizes = self.sizes
        return other

    def _components(self) -> Sequence[Tensor]:
        return self.indices, self.values, self.dense_shape

    def _value_from(self, arrays: Sequence[Any]) -> SparseTensorValue:
        return SparseTensorValue(*arrays)

    def _beside(self, dense: Any) -> Tensor:
        """The elements of `dense`, broadcast, at this tensor's indices."""
        other = convert_to_tensor(dense, self.dtype)
        if other.rank == 0:
            return other
        # Only the shape of the broadcast is used: a graph's whole matrix may not fit in memory.
        whole = array.shape(array.broadcast_to(other, self.dense_shape), out_type=dtypes.int64)
        own = array.shape(other, out_type=dtypes.int64)
        sizes = array.concat([array.ones_like(whole[array.size(own) :]), own], 0)
        repeats = math.maximum(whole // math.maximum(sizes, 1), 1)
        return array.gather_nd(array.reshape(other, sizes), self.indices // repeats)

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(self.values * self._beside(dense))

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> SparseTensor:
        return self.with_values(math.truediv(self.values, self._beside(dense)))

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


def convert_to_tensor_or_sparse_tensor(
    value: Any, dtype: Any = None, name: str | None = None
) -> Tensor | SparseTensor:
    if not isinstance(value, SparseTensor | SparseTensorValue):
        return convert_to_tensor(value, dtype, name)
    sparse = SparseTensor.from_value(value)
    convert_to_tensor(sparse.values, dtype)
    return sparse


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor that each run feeds, as a SparseTensorValue or a tuple like one."""
    parts = "indices", "values", "shape"
    indices_name, values_name, shape_name = (name and f"{name}/{part}" for part in parts)
    shape = constant_value(shape) if isinstance(shape, Operand) else shape
    if shape is not None and not isinstance(shape, TensorShape):
        shape = [None if size == -1 else size for size in shape]
    sizes = as_sizes(shape)
    rank = None if sizes is None else len(sizes)
    if sizes is None or None in sizes:
        dense_shape = placeholder(dtypes.int64, [rank], shape_name)
    else:
        dense_shape = placeholder_with_default(constant(sizes, dtypes.int64), [rank], shape_name)
    values = placeholder(dtype, [None], values_name)
    sparse = SparseTensor(
        placeholder(dtypes.int64, [None, rank], indices_name), values, dense_shape
    )
    sparse.set_shape(sizes)
    return sparse
