"""`parse_example` and its kin, and the descriptions of features that they take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from graphjit.formats import examples
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.shapes import as_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array
from graphjit.ops.basic import constant
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.sparse import SparseTensor, sparse_merge

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "SparseFeature",
    "VarLenFeature",
    "parse_example",
    "parse_single_example",
    "parse_single_sequence_example",
]

Features = Mapping[str, Any]


class FixedLenFeature(NamedTuple):
    """A dense tensor. Without a default, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of tensors of `shape`. In a batch, `default_value` pads them."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor whose indices and values are other features."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Request:
    """Features as an op is asked for them: the sparse and the dense ones, each sorted by key."""

    def __init__(self, features: Features, *kinds: type) -> None:
        self.features = dict(sorted(features.items()))
        self.sparse: dict[str, DType] = {}
        self.dense: dict[str, Any] = {}
        for key, feature in self.features.items():
            if not isinstance(feature, kinds):
                names = ", ".join(kind.__name__ for kind in kinds)
                raise ValueError(f"The feature {key!r} must be one of {names}, not {feature!r}")
            self._add(key, feature)

    def _add(self, key: str, feature: Any) -> None:
        if feature.dtype is None:
            raise ValueError(f"The feature {key!r} needs a dtype")
        if (dtype := as_dtype(feature.dtype)) not in examples.KINDS:
            raise TypeError(
                f"The feature {key!r} must be float32, int64 or string, not {dtype.name}"
            )
        if isinstance(feature, VarLenFeature):
            self.sparse[key] = dtype
        elif isinstance(feature, SparseFeature):
            self.sparse |= dict.fromkeys(_index_keys(feature), dtypes.int64)
            self.sparse[feature.value_key] = dtype
        elif (sizes := as_sizes(feature.shape)) is None or None in sizes:
            raise ValueError(f"The feature {key!r} needs a known shape, not {feature.shape}")
        else:
            self.dense[key] = feature._replace(shape=sizes, dtype=dtype)

    def attrs(self, pads: bool = True) -> dict[str, Any]:
        dense = self.dense.values()
        return {
            "sparse_keys": list(self.sparse),
            "dense_keys": list(self.dense),
            "sparse_types": list(self.sparse.values()),
            "Tdense": [x.dtype for x in dense],
            "dense_shapes": [(None,) * (pads and _is_sequence(x)) + x.shape for x in dense],
        }

    def defaults(self) -> list[Tensor]:
        return [_default(key, feature) for key, feature in self.dense.items()]

    def results(self, outputs: Iterator[Tensor]) -> dict[str, Any]:
        """Takes its own from the op's `outputs`."""
        parts = [[next(outputs) for _ in self.sparse] for _ in range(3)]
        sparse = dict(zip(self.sparse, map(SparseTensor, *parts), strict=True))
        found: dict[str, Any] = sparse | {key: next(outputs) for key in self.dense}
        for key, x in self.features.items():
            if isinstance(x, SparseFeature):
                ids = [sparse[each] for each in _index_keys(x)]
                sizes = x.size if isinstance(x.size, list | tuple) else [x.size]
                found[key] = sparse_merge(ids, sparse[x.value_key], sizes, None, x.already_sorted)
        return {key: tensor for key, tensor in found.items() if key in self.features}


def _is_sequence(feature: Any) -> bool:
    return isinstance(feature, FixedLenSequenceFeature)


def _index_keys(feature: SparseFeature) -> list[str]:
    return [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)


def _default(key: str, feature: Any) -> Tensor:
    value, dtype, is_sequence = feature.default_value, feature.dtype, _is_sequence(feature)
    if is_sequence and not feature.allow_missing:
        raise ValueError(f"In an Example, the sequence {key!r} needs `allow_missing=True`")
    if value is None:
        return array.zeros((), dtype) if is_sequence else constant([], dtype)
    if isinstance(value, Operand):
        return convert_to_tensor(value, dtype)
    tensor = convert_to_tensor(value, dtype)
    shaped = array.reshape(tensor, () if is_sequence else feature.shape)  # which checks its size
    return tensor if tensor.sizes == shaped.sizes else shaped


def _for_examples(features: Features) -> _Request:
    if not features:
        raise ValueError(f"There are no features to parse: {features!r}")
    return _Request(
        features, FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, SparseFeature
    )


@composite("ParseExample")
def parse_example(
    serialized: Any, features: Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A batch of each feature, from a vector of serialized Examples."""
    request = _for_examples(features)
    attrs, names = request.attrs(), [] if example_names is None else example_names
    keys = attrs.pop("sparse_keys") + attrs.pop("dense_keys")
    attrs |= {"Nsparse": len(request.sparse), "Ndense": len(request.dense)}
    outputs = examples.ParseExample.many(serialized, names, *keys, *request.defaults(), **attrs)
    return request.results(iter(outputs))


@composite("ParseSingleExample")
def parse_single_example(
    serialized: Any, features: Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    request = _for_examples(features)
    attrs: dict[str, Any] = request.attrs() | {"num_sparse": len(request.sparse)}
    outputs = examples.ParseSingleExample.many(serialized, *request.defaults(), **attrs)
    return request.results(iter(outputs))


@composite("ParseSingleSequenceExample")
def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context's features, and those of the lists, whose first axis counts the steps."""
    if not (context_features or sequence_features):
        raise ValueError("There are no features to parse")
    context = _Request(context_features or {}, FixedLenFeature, VarLenFeature)
    lists = _Request(sequence_features or {}, FixedLenSequenceFeature, VarLenFeature)
    for key in (key for key, x in lists.dense.items() if x.default_value is not None):
        raise ValueError(f"The feature list {key!r} cannot have a `default_value`")
    outputs = examples.ParseSingleSequenceExample.many(
        serialized,
        *context.defaults(),
        context=context.attrs(),
        lists=lists.attrs(pads=False),
        optional=[key for key, x in lists.dense.items() if x.allow_missing],
    )
    remaining = iter(outputs)
    return context.results(remaining), lists.results(remaining)
