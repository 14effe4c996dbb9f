"""IndexedSlices: some rows of a tensor that is otherwise zero, as the gradient of a gather is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphjit.graph.graph import Graph
from graphjit.graph.tensor import CompositeTensor, Operand, Operation, Tensor
from graphjit.ops import math
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.static import partial_value

__all__ = ["IndexedSlices", "IndexedSlicesValue", "convert_to_tensor_or_indexed_slices"]


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(Operand, CompositeTensor):
    """Row `indices[i]` is `values[i]`, and repeated rows add up. Ops take it as a dense tensor."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices = convert_to_tensor(values), convert_to_tensor(indices)
        self.dense_shape = None if dense_shape is None else convert_to_tensor(dense_shape)
        self.dtype = self.values.dtype
        self.sizes = None if self.dense_shape is None else partial_value(self.dense_shape)

    @property
    def graph(self) -> Graph:  # type: ignore[override]
        return self.values.graph

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def device(self) -> str:
        return self.values.device

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"Cannot make {self} dense: it has no dense_shape")
        return math.unsorted_segment_sum(self.values, self.indices, self.dense_shape[0])

    def _components(self) -> Sequence[Tensor]:
        return [x for x in (self.values, self.indices, self.dense_shape) if x is not None]

    def _value_from(self, arrays: Sequence[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(arrays[0], arrays[1], arrays[2] if len(arrays) > 2 else None)

    def __neg__(self) -> IndexedSlices:  # type: ignore[override]
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Tensor | IndexedSlices:
    if not isinstance(value, IndexedSlices):
        return convert_to_tensor(value, dtype, name)
    convert_to_tensor(value.values, dtype)
    return value
