"""The ops that parse Example and SequenceExample messages, with TensorFlow's signatures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphjit.formats import messages
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes, merge_sizes, show_sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ir import Array, ShapeError
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.queues.definitions import padded

KINDS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}
_MANY_FLOATS = 24  # from here on, viewing their bytes is quicker than converting each


@dataclass
class Column:
    """One feature of many examples. A sparse one has no `sizes`, and one that is padded a None."""

    key: str
    dtype: DType
    sizes: Any = None

    @cached_property
    def _kind(self) -> str:
        return KINDS[self.dtype]

    @cached_property
    def _count(self) -> int | None:
        return None if None in self.sizes else math.prod(self.sizes)

    def values(self, feature: Any) -> Any:
        """A sequence, or None if the feature is absent."""
        if feature is None or (kind := feature.WhichOneof("kind")) is None:
            return None
        if kind != self._kind:
            raise ShapeError(f"the feature {self.key!r} has type {kind}, not {self.dtype.name}")
        listed = getattr(feature, kind)
        if kind == "float_list" and (count := len(listed.value)) >= _MANY_FLOATS:
            listed.DiscardUnknownFields()
            return np.frombuffer(listed.SerializeToString()[-4 * count :], "<f4")
        return listed.value[:]

    def sparse(self, features: Sequence[Any]) -> list[Array]:
        """The indices, the values and the shape."""
        rows = [() if (x := self.values(feature)) is None else x for feature in features]
        lengths = np.array(list(map(len, rows)), np.int64)
        numbers = np.repeat(np.arange(len(rows)), lengths)
        places = np.arange(len(numbers)) - (lengths.cumsum() - lengths)[numbers]
        values = np.fromiter(chain.from_iterable(rows), self.dtype.numpy, len(numbers))
        shape = np.array([len(rows), lengths.max(initial=0)])
        return [np.column_stack([numbers, places]), values, shape]

    def dense(self, features: Sequence[Any], default: Array | None) -> Array:
        """An empty `default` stands for none."""
        rows, sizes = list(map(self.values, features)), self.sizes
        if (count := self._count) is None:
            return self._padded(rows, default)
        for number, row in enumerate(rows):
            if row is None:
                rows[number] = self._default(default, count)
            elif len(row) != count:
                raise self._misfit(number, row)
        return np.array(rows, self.dtype.numpy).reshape(len(rows), *sizes)

    def one(self, feature: Any, default: Array) -> Array:
        """`dense` for a single example, with no first axis."""
        row = self.values(feature)
        if row is None or len(row) != self._count:
            return self.dense([feature], default)[0, ...]
        return np.array(row, self.dtype.numpy).reshape(self.sizes)

    def _default(self, default: Array | None, count: int) -> Array:
        if default is None or not default.size:
            raise ShapeError(f"the feature {self.key!r} is required but could not be found")
        if default.size != count:
            raise ShapeError(f"the default of {self.key!r} must be {show_sizes(self.sizes)}")
        return default.ravel()

    def _padded(self, rows: Sequence[Any], padding: Array | None) -> Array:
        if padding is None or padding.size != 1:
            raise ShapeError(f"the default of {self.key!r} pads it, so must be one value")
        inner, arrays = self.sizes[1:], []
        for number, row in enumerate(rows):
            array = np.array(() if row is None else row, self.dtype.numpy)
            if not math.prod(inner) or len(array) % math.prod(inner):
                raise self._misfit(number, array)
            arrays.append(array.reshape(-1, *inner))
        return padded(arrays, self.sizes, padding.reshape(()))

    def _misfit(self, number: int, row: Any) -> ShapeError:
        return ShapeError(
            f"the feature {self.key!r} has {len(row)} values at index {number}, "
            f"which do not make the shape {show_sizes(self.sizes)}"
        )


def _message(cls: Any, data: bytes) -> Any:
    try:
        return cls.FromString(data)
    except DecodeError:
        raise ShapeError(f"could not parse {data[:40]!r} as {cls.__name__}") from None


def _only(serialized: Array, cls: Any) -> Any:
    if serialized.ndim:
        raise ShapeError(f"expected one serialized example, but got the shape {serialized.shape}")
    return _message(cls, serialized.item())


def _columns(
    sparse_keys: Sequence[str], dense_keys: Sequence[str], attrs: Any
) -> tuple[list[Column], list[Column]]:
    sparse = list(map(Column, sparse_keys, attrs["sparse_types"]))
    return sparse, list(map(Column, dense_keys, attrs["Tdense"], attrs["dense_shapes"]))


def _in_order(sparse: Sequence[Sequence[Any]], dense: Sequence[Any]) -> list[Any]:
    """An op's outputs are all the sparse indices, values and shapes, and then the dense tensors."""
    return [*chain.from_iterable(zip(*sparse, strict=True)), *dense]


def _types(*inputs: Tensor, **attrs: Any) -> list[DType]:
    sparse = [(dtypes.int64, dtype, dtypes.int64) for dtype in attrs["sparse_types"]]
    return _in_order(sparse, attrs["Tdense"])


def _shapes(leading: tuple[Any, ...], attrs: Any) -> list[Sizes]:
    rank = len(leading) + 1
    sparse = [((None, rank), (None,), (rank,))] * len(attrs["sparse_types"])
    return _in_order(sparse, [(*leading, *sizes) for sizes in attrs["dense_shapes"]])


def _parse_many(ctx: HostContext, serialized: Array, _: Array, *rest: Array, **attrs: Any) -> Any:
    """`rest` has the sparse keys, the dense keys, and the defaults."""
    if serialized.ndim != 1:
        raise ShapeError(f"expected a vector of examples, but got the shape {serialized.shape}")
    first, end = attrs["Nsparse"], attrs["Nsparse"] + attrs["Ndense"]
    keys = [key.item().decode() for key in rest[:end]]
    sparse, dense = _columns(keys[:first], keys[first:], attrs)
    maps = [_message(messages.Example, x).features.feature for x in serialized.tolist()]
    pairs = zip(dense, rest[end:], strict=True)
    return _in_order(
        [x.sparse([each.get(x.key) for each in maps]) for x in sparse],
        [x.dense([each.get(x.key) for each in maps], default) for x, default in pairs],
    )


def _of_one(ctx: HostContext, features: Any, defaults: Sequence[Array], attrs: Any) -> list[Any]:
    if not (columns := ctx.state.get("columns")):
        columns = ctx.state["columns"] = _columns(attrs["sparse_keys"], attrs["dense_keys"], attrs)
    sparse, pairs = columns[0], zip(columns[1], defaults, strict=True)
    dense = [x.one(features.get(x.key), default) for x, default in pairs]
    if not sparse:
        return dense
    rows = (x.sparse([features.get(x.key)]) for x in sparse)
    return _in_order([(indices[:, 1:], x, shape[1:]) for indices, x, shape in rows], dense)


def _parse_one(ctx: HostContext, serialized: Array, *defaults: Array, **attrs: Any) -> list[Any]:
    return _of_one(ctx, _only(serialized, messages.Example).features.feature, defaults, attrs)


def _parse_sequence(
    ctx: HostContext, serialized: Array, *defaults: Array, context: Any, lists: Any, optional: Any
) -> list[Any]:
    """`context` and `lists` each have the attrs of a ParseSingleExample."""
    example = _only(serialized, messages.SequenceExample)
    found = example.feature_lists.feature_list
    sparse, dense = _columns(lists["sparse_keys"], lists["dense_keys"], lists)
    for key in (x.key for x in dense if x.key not in found and x.key not in optional):
        raise ShapeError(f"the feature list {key!r} is required but could not be found")
    return _of_one(ctx, example.context.feature, defaults, context) + _in_order(
        [x.sparse(found[x.key].feature) for x in sparse],
        [x.dense(found[x.key].feature, None) for x in dense],
    )


def _single_shapes(serialized: Tensor, *defaults: Tensor, **attrs: Any) -> list[Sizes]:
    merge_sizes(serialized.sizes, ())
    return _shapes((), attrs)


ParseExample = OpDef(
    "ParseExample",
    inputs={"serialized": dtypes.string, "names": dtypes.string, "*keys_and_defaults": None},
    outputs=_types,
    shape=lambda serialized, *rest, **attrs: _shapes(with_rank(serialized.sizes, 1), attrs),
    host=_parse_many,
    gradient=no_gradient,
)
ParseSingleExample = OpDef(
    "ParseSingleExample",
    inputs={"serialized": dtypes.string, "*dense_defaults": None},
    outputs=_types,
    shape=_single_shapes,
    host=_parse_one,
    gradient=no_gradient,
)
ParseSingleSequenceExample = OpDef(
    "ParseSingleSequenceExample",
    inputs={"serialized": dtypes.string, "*context_dense_defaults": None},
    outputs=lambda *inputs, context, lists, optional: _types(**context) + _types(**lists),
    shape=lambda *inputs, context, lists, optional: (
        _single_shapes(*inputs, **context) + _shapes((None,), lists)
    ),
    host=_parse_sequence,
    gradient=no_gradient,
)
