"""TensorSpec, and how a tf.function takes its arguments and its results apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphjit.graph import dtypes, nest
from graphjit.graph.shapes import TensorShape
from graphjit.graph.tensor import CompositeTensor, Operand, Reference, Tensor
from graphjit.graph.values import EagerTensor, Valued, kind_of
from graphjit.ops import array
from graphjit.ops.definition import convert_to_tensor

__all__ = ["TensorSpec"]

_BY_VALUE = frozenset({bool, int, str, bytes, type(None)})


@dataclass(unsafe_hash=True)
class TensorSpec:
    """The tensors of one dtype whose shapes fit `shape`."""

    shape: Any
    dtype: Any = dtypes.float32
    name: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self.shape, self.dtype = TensorShape(self.shape), dtypes.as_dtype(self.dtype).base_dtype

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        other = spec_or_tensor
        return self.dtype is other.dtype.base_dtype and self.shape.is_compatible_with(other.shape)

    def convert(self, value: Any) -> Tensor:
        try:
            tensor = convert_to_tensor(value, self.dtype)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The argument does not fit {self}: {error}") from None
        if not self.is_compatible_with(tensor):
            raise TypeError(f"An argument of shape {tensor.shape} does not fit {self}")
        return tensor

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


def is_tensor_like(value: Any) -> bool:
    """Whether a tf.function takes `value` as a tensor. Variables count by identity."""
    return isinstance(value, Tensor | np.ndarray | np.generic)


def key_of(value: Any, tensors: list[Any]) -> Any:
    """What a trace depends on in `value`. Its tensors join `tensors`, in the order of `nest`."""
    kind = type(value)
    if kind is EagerTensor:
        tensors.append(value)
        return value.kind
    if kind is tuple or kind is list:
        return kind, *[key_of(item, tensors) for item in value]
    if kind in _BY_VALUE:
        return kind, value
    if isinstance(value, Valued):
        return Reference(value)
    if is_tensor_like(value):
        tensor = convert_to_tensor(value)
        if not isinstance(tensor, EagerTensor):
            raise TypeError(f"{value!r} belongs to a graph, and cannot be used outside it")
        return key_of(tensor, tensors)
    if isinstance(value, CompositeTensor):
        return kind, *[key_of(part, tensors) for part in value._components()]
    if isinstance(value, Mapping):
        return kind, *[(name, key_of(value[name], tensors)) for name in sorted(value)]
    if nest.is_nested(value):
        return kind, *[key_of(item, tensors) for item in value]
    if kind is TensorSpec and value.shape.is_fully_defined():
        return kind_of(value.dtype.name, value.shape.sizes)
    if kind is float:
        return kind, value.hex()  # which tells the zeros apart, and makes NaN equal to itself
    try:
        return kind, hash(value), value
    except TypeError:
        raise TypeError(
            f"A tf.function cannot tell when an argument of type {kind.__name__} has changed, "
            "since it is not hashable. Pass its contents in a list, a tuple or a dict"
        ) from None


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """`nest.map_structure`, which also reaches the components of composite tensors."""

    def mapped(leaf: Any) -> Any:
        if isinstance(leaf, CompositeTensor):
            return leaf._from_components([function(part) for part in leaf._components()])
        return function(leaf)

    return nest.map_structure(mapped, structure)


def blank_like(structure: Any) -> Any:
    """Zeros with the same structure and static shapes, to stand for a value that is never used."""

    def zeros(x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        return array.zeros([size or 0 for size in x.sizes or ()], x.dtype)

    return map_leaves(zeros, structure)


def packer(structure: Any) -> Callable[[Iterator[Tensor]], Any]:
    """A quick `map_leaves` that puts the next of some values in the place of each tensor."""
    if isinstance(structure, CompositeTensor):
        count = len(structure._components())
        return lambda values: structure._from_components([next(values) for _ in range(count)])
    if isinstance(structure, Operand):
        return next
    if type(structure) in (list, tuple):
        kind, items = type(structure), [packer(item) for item in structure]
        return lambda values: kind([item(values) for item in items])
    if nest.is_nested(structure):
        leaves = [packer(leaf) for leaf in nest.flatten(structure)]
        return lambda values: nest.pack_sequence_as(structure, [leaf(values) for leaf in leaves])
    return lambda values: structure
