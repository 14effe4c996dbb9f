"""Ops on whole files, and those that turn tensors into bytes and back."""

from __future__ import annotations

import glob
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphjit.errors import DataLossError, OpError
from graphjit.formats import messages
from graphjit.formats.files import accessing, read_bytes
from graphjit.formats.streams import WINDOW_BITS, blamed
from graphjit.formats.tensors import make_ndarray, write_tensor
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.scopes import GraphKeys, name_scope
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir import Array
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.queues.definitions import stateful_op
from graphjit.ops.sparse import SparseTensor
from graphjit.ops.variables import Variable

__all__ = [
    "decode_compressed",
    "deserialize_many_sparse",
    "match_filenames_once",
    "matching_files",
    "parse_tensor",
    "read_file",
    "serialize_many_sparse",
    "serialize_sparse",
    "serialize_tensor",
    "write_file",
]

_STRING = dtypes.string


def _scalars(*inputs: Tensor, **attrs: Any) -> tuple[()]:
    for x in inputs:
        merge_sizes(x.sizes, ())
    return ()


def _string_in(ctx: HostContext, array: Array) -> bytes:
    if array.ndim:
        raise ctx.error(f"expected one string, but got the shape {array.shape}")
    return bytes(array.item())


def _read_file(ctx: HostContext, filename: Array) -> bytes:
    try:
        return read_bytes(os.fsdecode(_string_in(ctx, filename)))
    except OpError as error:
        raise blamed(ctx, error) from None


def _write_file(ctx: HostContext, filename: Array, contents: Array) -> None:
    path, data = os.fsdecode(_string_in(ctx, filename)), _string_in(ctx, contents)
    try:
        with accessing(path):
            os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
            Path(path).write_bytes(data)
    except OpError as error:
        raise blamed(ctx, error) from None


def _matching_files(ctx: HostContext, patterns: Array) -> list[bytes]:
    if patterns.ndim > 1:
        raise ctx.error(f"`pattern` must be a scalar or a vector, not of shape {patterns.shape}")
    return sorted(path for x in patterns.flat for path in glob.glob(x, include_hidden=True))


def _decompressed(ctx: HostContext, strings: Array, *, compression_type: str = "") -> Any:
    if not compression_type:
        return strings
    if compression_type not in WINDOW_BITS:
        raise ctx.error(f"`compression_type` cannot be {compression_type!r}")
    try:
        return np.frompyfunc(zlib.decompress, 2, 1)(strings, WINDOW_BITS[compression_type])
    except zlib.error as error:
        raise ctx.error(f"the data is not {compression_type} ({error})", DataLossError) from None


def _encoded(array: Array) -> bytes:
    write_tensor(proto := messages.TensorProto(), array, as_dtype(array.dtype))
    return messages.serialized(proto)


def _decoded(ctx: HostContext, data: bytes, dtype: DType) -> Array:
    try:
        array = make_ndarray(messages.parse(messages.TensorProto, data, ""))
    except (DataLossError, TypeError, ValueError):
        raise ctx.error(f"{data[:40]!r} is no serialized tensor") from None
    if array.dtype != dtype.numpy:
        raise ctx.error(f"the serialized tensor holds {array.dtype}, not {dtype.name}")
    return array


def _packed(parts: Sequence[Array], out_type: DType) -> Array:
    """A variant holds the arrays themselves."""
    pack: Callable[[Array], Any] = _encoded if out_type is _STRING else np.copy
    return np.fromiter(map(pack, parts), object)


def _serialize_rows(
    ctx: HostContext, indices: Array, values: Array, shape: Array, *, out_type: DType
) -> Array:
    rows = indices[:, 0] if len(shape) > 1 else None
    if rows is None or ((rows < 0) | (rows >= shape[0])).any():
        raise ctx.error(f"the tensor needs rows, and indices inside its shape {shape}")
    order = np.argsort(rows, kind="stable")
    groups = np.split(order, np.searchsorted(rows[order], np.arange(1, shape[0])))[: shape[0]]
    packed = [_packed([indices[x, 1:], values[x], shape[1:]], out_type) for x in groups]
    return np.array(packed, object).reshape(-1, 3)


def _deserialize(ctx: HostContext, rows: Array, *, dtype: DType) -> list[Array]:
    """All axes but the last lead those of the tensors."""
    if rows.shape[-1:] != (3,) or not rows.size:
        raise ctx.error(f"expected three columns and at least one row, not the shape {rows.shape}")
    kinds, leading = [dtypes.int64, dtype, dtypes.int64], rows.shape[:-1]
    indices, values, shapes = (
        [_decoded(ctx, x, kind) if isinstance(x, bytes) else x for x in column]
        for column, kind in zip(rows.reshape(-1, 3).T, kinds, strict=True)
    )
    try:
        places = np.argwhere(np.ones(leading)).repeat(list(map(len, values)), axis=0)
        joined = np.hstack([places, np.concatenate(indices)])
        return [joined, np.concatenate(values), np.array([*leading, *np.max(shapes, axis=0)])]
    except ValueError:
        raise ctx.error("the serialized tensors must be sparse, and of one rank") from None


def _op(type: str, host: Callable[..., Any], **fields: Any) -> OpDef:
    return OpDef(type, host=host, gradient=no_gradient, **{"output": _STRING, **fields})


_SPARSE = {"sparse_indices": dtypes.int64, "sparse_values": "T", "sparse_shape": dtypes.int64}
_NAME = {"filename": _STRING}

ReadFile = stateful_op("ReadFile", _read_file, inputs=_NAME, output=_STRING, shape=_scalars)
WriteFile = stateful_op("WriteFile", _write_file, inputs=_NAME | {"contents": _STRING}, outputs=())
MatchingFiles = stateful_op(
    "MatchingFiles",
    _matching_files,
    inputs={"pattern": _STRING},
    output=_STRING,
    shape=lambda pattern: (None,),
)
DecodeCompressed = _op("DecodeCompressed", _decompressed, inputs={"bytes": _STRING})
SerializeTensor = _op(
    "SerializeTensor", lambda ctx, x: _encoded(x), inputs={"tensor": "T"}, shape=lambda x: ()
)
ParseTensor = _op(
    "ParseTensor",
    lambda ctx, x, *, out_type: _decoded(ctx, _string_in(ctx, x), out_type),
    inputs={"serialized": _STRING},
    output="out_type",
    shape=lambda x, *, out_type: None,
)
SerializeSparse = _op(
    "SerializeSparse",
    lambda ctx, *parts, out_type: _packed(parts, out_type),
    inputs=_SPARSE,
    output="out_type",
    shape=lambda *parts, out_type: (3,),
)
SerializeManySparse = _op(
    "SerializeManySparse",
    _serialize_rows,
    inputs=_SPARSE,
    output="out_type",
    shape=lambda *parts, out_type: (None, 3),
)
DeserializeSparse = _op(
    "DeserializeSparse",
    _deserialize,
    inputs={"serialized_sparse": "Tserialized"},
    outputs=[dtypes.int64, "dtype", dtypes.int64],
    shape=lambda rows, *, dtype: [(None, None), (None,), (None,)],
)


def read_file(filename: Any, name: str | None = None) -> Tensor:
    return ReadFile(filename, name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Operation:
    """Also makes the folders that lead to the file."""
    return WriteFile.operation(filename, contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """The paths that match a pattern or any of several, sorted."""
    return MatchingFiles(pattern, name=name)


def match_filenames_once(pattern: Any, name: str | None = None) -> Variable:
    """A local variable with the paths that match when it is initialized."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        keys = [GraphKeys.LOCAL_VARIABLES]
        return Variable(matching_files(pattern), False, keys, validate_shape=False, name=scope)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Tensor:
    return DecodeCompressed(bytes, compression_type=compression_type, name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    return SerializeTensor(tensor, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    return ParseTensor(serialized, out_type=as_dtype(out_type), name=name)


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = _STRING) -> Tensor:
    """A vector with the indices, the values and the shape."""
    parts = SparseTensor.from_value(sp_input)._components()
    return SerializeSparse(*parts, out_type=as_dtype(out_type), name=name)


def serialize_many_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = _STRING
) -> Tensor:
    """`serialize_sparse` of each row."""
    parts = SparseTensor.from_value(sp_input)._components()
    return SerializeManySparse(*parts, out_type=as_dtype(out_type), name=name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stacks the tensors, in a shape that holds them all. `rank` is that of the result."""
    parts = DeserializeSparse.many(serialized_sparse, dtype=as_dtype(dtype), name=name)
    parts[0].set_shape([None, rank])
    parts[2].set_shape([rank])
    return SparseTensor(*parts)
