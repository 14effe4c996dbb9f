"""The checkpoint of TensorFlow 0.11 and before, which it calls V1: one table, tensors and all."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence

from graphjit.formats import messages
from graphjit.formats.files import Staging
from graphjit.formats.reader import CheckpointReader, Entry, Piece, region_from, slice_key
from graphjit.formats.table import Table, write_table
from graphjit.formats.tensors import elements_from, write_elements, write_shape
from graphjit.graph.dtypes import DType
from graphjit.ir import Array

_MAX_COMPRESSION = 22  # Snappy spends at least 3 bytes on 64


class SingleFileReader(CheckpointReader):
    def __init__(self, pattern: str, shards: Sequence[str]) -> None:
        super().__init__(pattern)
        for path in shards:
            table = Table(path)
            header = messages.parse(messages.SavedTensorSlices, table.get(b""), path)
            with self._reading("the header"):
                if not header.HasField("meta"):
                    raise ValueError("no tensor is listed. Pass a prefix, without '.index'")
            for tensor in header.meta.tensor:
                with self._reading(tensor.name):
                    entry = self._entry(tensor.name, tensor.type, tensor.shape)
                    for extents in tensor.slice:
                        region = region_from(extents, entry.shape)
                        entry.pieces.append(Piece(region, (table, slice_key(tensor.name, extents))))
        self._size = sum(map(os.path.getsize, shards))

    def _check_sizes(self, entry: Entry, dtype: DType) -> None:
        if math.prod(entry.shape) > self._size * _MAX_COMPRESSION:
            raise ValueError(f"{self._size} bytes do not hold the shape {list(entry.shape)}")

    def _read_piece(self, piece: Piece, dtype: DType, items: Array, verified: bool) -> None:
        table, key = piece.place
        saved = messages.parse(messages.SavedTensorSlices, table.get(key), self.path)
        stored = elements_from(saved.data.data, dtype)
        if stored.size != items.size:
            raise ValueError(f"there are {stored.size} elements in place of {items.size}")
        items[:] = stored


def write_single_file(
    staging: Staging, path: str, tensors: Mapping[str, tuple[Array, DType]]
) -> None:
    with staging.open(path) as file:
        write_table(file, _items(tensors))
    staging.rename(file.name, path)


def _items(tensors: Mapping[str, tuple[Array, DType]]) -> Iterator[tuple[bytes, bytes]]:
    header = messages.SavedTensorSlices(meta={"versions": {"producer": 1}})
    for name, (array, dtype) in tensors.items():
        whole = messages.TensorSliceProto(extent=[{}] * array.ndim)
        listed = header.meta.tensor.add(name=name, type=dtype.as_datatype_enum, slice=[whole])
        write_shape(listed.shape, array.shape)
    yield b"", messages.serialized(header)
    for listed in sorted(header.meta.tensor, key=lambda listed: listed.name.encode()):
        saved = messages.SavedTensorSlices(data={"name": listed.name, "slice": listed.slice[0]})
        write_elements(saved.data.data, *tensors[listed.name])
        yield slice_key(listed.name, listed.slice[0]), messages.serialized(saved)
