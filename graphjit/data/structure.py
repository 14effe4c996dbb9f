"""The structure of an element: tuples and dicts of tensors. A list is a value, not a structure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphjit.eager.signatures import TensorSpec
from graphjit.graph import nest
from graphjit.graph.tensor import CompositeTensor, Tensor
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.sparse import SparseTensorValue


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
        return nest.map_structure(lambda spec: Tensor, self.element_spec)

    @property
    def _specs(self) -> list[TensorSpec]:
        return nest.flatten(self.element_spec)

    def _packed(self, leaves: Iterable[Any]) -> Any:
        return nest.pack_sequence_as(self.element_spec, leaves)

    def _reshaped(self, change: Callable[[Any], Any]) -> Any:
        """The same structure, with `change` applied to the sizes of each tensor."""
        return self._packed(TensorSpec(change(x.shape.sizes), x.dtype) for x in self._specs)


def as_tensors(element: Any) -> Any:
    if isinstance(element, CompositeTensor | SparseTensorValue):
        raise NotImplementedError(
            "The elements of a dataset are dense tensors: use the `values` of a sparse tensor, "
            "or tf.sparse.to_dense"
        )
    if isinstance(element, tuple | Mapping):
        children = element.values() if isinstance(element, Mapping) else element
        return nest.rebuild(element, map(as_tensors, children))
    return convert_to_tensor(element, name="component")


def specs_of(tensors: Any) -> Any:
    return nest.map_structure(lambda x: TensorSpec(x.sizes, x.dtype.base_dtype), tensors)


def specs_from(output_types: Any, output_shapes: Any) -> Any:
    types = nest.flatten(output_types)
    shapes = [None] * len(types) if output_shapes is None else parts(output_types, output_shapes)
    return nest.pack_sequence_as(output_types, map(TensorSpec, shapes, types))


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
    return list(zip(ours._specs, theirs._specs, strict=True))
