"""The structure of an element: tuples and dicts of tensors. A list is a value, not a structure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphjit.eager.signatures import TensorSpec
from graphjit.formats.file_ops import (
    deserialize_many_sparse,
    serialize_many_sparse,
    serialize_sparse,
)
from graphjit.graph import dtypes, nest
from graphjit.graph.tensor import Tensor
from graphjit.ops.sparse import SparseTensor, SparseTensorValue, convert_to_tensor_or_sparse_tensor


class SparseSpec(TensorSpec):
    """Between ops a sparse tensor travels as one of variants, which batches like any other."""


_STORED = TensorSpec(None, dtypes.variant)


class Structured:
    """What datasets and iterators tell of their elements."""

    element_spec: Any  # a structure of TensorSpecs

    @property
    def output_types(self) -> Any:
        return nest.map_structure(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda spec: spec.shape, self.element_spec)

    @property
    def output_classes(self) -> Any:
        return self._packed(SparseTensor if type(x) is SparseSpec else Tensor for x in self._leaves)

    @property
    def _leaves(self) -> list[TensorSpec]:
        return nest.flatten(self.element_spec)

    @property
    def _specs(self) -> list[TensorSpec]:
        return stored_specs(self.element_spec)

    @property
    def _is_dense(self) -> bool:
        return SparseSpec not in map(type, self._leaves)

    def _packed(self, leaves: Iterable[Any]) -> Any:
        return nest.pack_sequence_as(self.element_spec, leaves)

    def _element(self, tensors: Iterable[Tensor]) -> Any:
        """The reverse of `stored`."""
        return self._packed(map(_restored, tensors, self._leaves))

    def _reshaped(self, change: Callable[[Any], Any]) -> Any:
        """The same structure, with `change` applied to the sizes of each tensor."""
        return self._packed(type(x)(change(x.shape.sizes), x.dtype) for x in self._leaves)


def stored_specs(element_spec: Any) -> list[TensorSpec]:
    return [_STORED if type(x) is SparseSpec else x for x in nest.flatten(element_spec)]


def stored(element: Any, by_rows: bool = False) -> list[Tensor]:
    """A dense tensor for each of the element's, which can be sliced if made `by_rows`."""
    pack = serialize_many_sparse if by_rows else serialize_sparse
    leaves = nest.flatten(element)
    return [pack(x, None, dtypes.variant) if isinstance(x, SparseTensor) else x for x in leaves]


def _restored(x: Tensor, spec: TensorSpec) -> Any:
    if type(spec) is not SparseSpec:
        return x
    sparse = deserialize_many_sparse(x, spec.dtype, spec.shape.ndims)
    sparse.set_shape(spec.shape)
    return sparse


def as_tensors(element: Any) -> Any:
    if isinstance(element, tuple | Mapping) and not isinstance(element, SparseTensorValue):
        children = element.values() if isinstance(element, Mapping) else element
        return nest.rebuild(element, map(as_tensors, children))
    return convert_to_tensor_or_sparse_tensor(element, name="component")


def _spec(kind: Any, shape: Any, dtype: Any) -> TensorSpec:
    return (SparseSpec if kind is SparseTensor else TensorSpec)(shape, dtype)


def specs_of(tensors: Any) -> Any:
    return nest.map_structure(lambda x: _spec(type(x), x.sizes, x.dtype), tensors)


def specs_from(output_types: Any, output_shapes: Any, output_classes: Any = None) -> Any:
    types = nest.flatten(output_types)
    classes, shapes = (
        [None] * len(types) if given is None else parts(output_types, given)
        for given in (output_classes, output_shapes)
    )
    return nest.pack_sequence_as(output_types, map(_spec, classes, shapes, types))


def parts(structure: Any, value: Any) -> list[Any]:
    """The part of `value` at each leaf of `structure`."""
    if not nest.is_nested(structure):
        return [value]
    keyed = isinstance(structure, Mapping)
    fits = isinstance(value, Mapping if keyed else tuple | list) and len(value) == len(structure)
    if not fits or (keyed and value.keys() != structure.keys()):
        raise TypeError(f"{value!r} does not have the structure of {structure!r}")
    places = sorted(structure) if keyed else range(len(structure))
    return [part for place in places for part in parts(structure[place], value[place])]


def paired(ours: Structured, theirs: Structured) -> list[tuple[TensorSpec, TensorSpec]]:
    """The specs of both, which must agree in structure and in dtypes."""
    nest.assert_same_structure(ours.output_types, theirs.output_types)
    if nest.flatten(ours.output_types) != nest.flatten(theirs.output_types):
        raise TypeError(f"Expected types {ours.output_types!r}, but got {theirs.output_types!r}")
    if nest.flatten(ours.output_classes) != nest.flatten(theirs.output_classes):
        raise TypeError(f"Expected {ours.output_classes!r}, but got {theirs.output_classes!r}")
    return list(zip(ours._leaves, theirs._leaves, strict=True))
