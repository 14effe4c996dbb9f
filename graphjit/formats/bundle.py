"""The tensor bundle: TensorFlow's checkpoint since 0.12, which it calls V2.

`PREFIX.index` is a table from names to places in the files `PREFIX.data-00000-of-0000N`.
"""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from graphjit.errors import OpError, UnimplementedError
from graphjit.formats import messages
from graphjit.formats.files import Source, Staging, corrupt, extend_checksum, masked
from graphjit.formats.reader import CheckpointReader, Entry, Piece, region_from, slice_key, whole_of
from graphjit.formats.table import Cursor, Table, varint, write_table
from graphjit.formats.tensors import shape_from, write_shape
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ir import Array

_VERSION = 1
_CHUNK = 512 * 1024  # still in cache when its checksum is taken


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


def _chunks(items: Array) -> Iterator[Array]:
    data = items.reshape(-1).view(np.uint8)
    return (data[start : start + _CHUNK] for start in range(0, data.size, _CHUNK))


def _lengths_checksum(lengths: list[int]) -> tuple[int, bytes]:
    """The running checksum after the lengths of some strings, and the four bytes that end them."""
    checksum = extend_checksum(0, np.array(lengths, "<u4").tobytes())
    stored = masked(checksum).to_bytes(4, "little")
    return extend_checksum(checksum, stored), stored


class BundleReader(CheckpointReader):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        index = f"{prefix}.index"
        table = dict(Table(index).items())
        if b"" not in table:
            raise corrupt(index, "it has no header")
        header = messages.parse(messages.BundleHeaderProto, table.pop(b""), index)
        if header.endianness or header.version.min_consumer > _VERSION:
            problem = "big-endian" if header.endianness else "of a later version"
            raise UnimplementedError(None, None, f"The checkpoint '{prefix}' is {problem}")
        self.shard_count: int = header.num_shards
        self._shards: dict[int, Source] = {}
        places = {k: messages.parse(messages.BundleEntryProto, v, index) for k, v in table.items()}
        for key, place in places.items():
            if key[0]:  # the keys of slices start with a zero
                with self._reading(name := key.decode(errors="replace")):
                    self._add(name, place, places)

    def _add(self, name: str, place: Any, places: Mapping[bytes, Any]) -> None:
        entry = self._entry(name, place.dtype, place.shape)
        if not place.slices:
            entry.pieces.append(Piece(whole_of(entry.shape), place))
        for extents in place.slices:
            region = region_from(extents, entry.shape)
            piece = Piece(region, places.get(slice_key(name, extents)))
            if piece.place is None or shape_from(piece.place.shape) != piece.shape:
                raise ValueError("a slice is missing")
            entry.pieces.append(piece)

    def _shard(self, place: Any) -> Source:
        number = place.shard_id
        if not 0 <= number < self.shard_count:
            raise ValueError(f"there is no shard {number}")
        if number not in self._shards:
            self._shards[number] = Source(shard_path(self.path, number, self.shard_count))
        return self._shards[number]

    def _check_sizes(self, entry: Entry, dtype: DType) -> None:
        taken: dict[Source, int] = {}
        for piece in entry.pieces:
            place, count, shard = piece.place, math.prod(piece.shape), self._shard(piece.place)
            shard.require(place.offset, place.size)
            taken[shard] = taken.get(shard, 0) + place.size
            fits = (
                count < place.size if dtype is dtypes.string else count * dtype.size == place.size
            )
            if not fits or taken[shard] > shard.size:
                raise ValueError(f"{place.size} bytes do not hold the shape {list(piece.shape)}")

    def _read_piece(self, piece: Piece, dtype: DType, items: Array, verified: bool) -> None:
        place = piece.place
        if dtype is dtypes.string:
            self._read_strings(place, items)
        elif verified:
            self._shard(place).read_into(items.view(np.uint8), place.offset)
        else:
            self._read_checked(place, _chunks(items))

    def _verify_piece(self, piece: Piece, dtype: DType) -> None:
        if dtype is dtypes.string:
            return super()._verify_piece(piece, dtype)
        size = piece.place.size
        scratch = np.empty(min(size, _CHUNK), np.uint8)
        self._read_checked(piece.place, (scratch[: size - at] for at in range(0, size, _CHUNK)))

    def _read_checked(self, place: Any, chunks: Iterator[Array]) -> None:
        shard, offset, checksum = self._shard(place), place.offset, 0
        for chunk in chunks:
            shard.read_into(chunk, offset)
            offset, checksum = offset + chunk.size, extend_checksum(checksum, chunk)
        if masked(checksum) != place.crc32c:
            raise ValueError("the checksum does not match")

    def _read_strings(self, place: Any, items: Array) -> None:
        cursor = Cursor(self._shard(place).read(place.offset, place.size))
        lengths = [cursor.varint() for _ in range(items.size)]
        stored, start = cursor.take(4), cursor.position
        items[:] = [cursor.take(length) for length in lengths]
        checksum, expected = _lengths_checksum(lengths)
        checksum = extend_checksum(checksum, cursor.data[start:])
        if stored != expected or masked(checksum) != place.crc32c:
            raise ValueError("the checksum does not match")


def write_bundle(staging: Staging, prefix: str, tensors: Mapping[str, tuple[Array, DType]]) -> None:
    data_path, entries = shard_path(prefix, 0, 1), []
    with staging.open(data_path) as file:
        for name in sorted(tensors, key=str.encode):
            entries.append((name.encode(), _write_tensor(file, *tensors[name])))
    if _shard_count(prefix) == 1:
        # Two files cannot be replaced at once. So the index first moves to the new data under the
        # name that it has in a bundle of two shards, and back once the old data has been replaced.
        with suppress(OSError):  # not every file system has hard links
            os.link(file.name, link := staging.temporary(data_path))
            staging.rename(link, shard_path(prefix, 0, 2))
            staging.write(f"{prefix}.index", _index(entries, shard_count=2))
    staging.rename(file.name, data_path)
    staging.write(f"{prefix}.index", _index(entries, shard_count=1))


def _shard_count(prefix: str) -> int:
    """That of the checkpoint that is there now, if any."""
    try:
        index = f"{prefix}.index"
        return int(
            messages.parse(messages.BundleHeaderProto, Table(index).get(b""), index).num_shards
        )
    except OpError:
        return 0


def _write_tensor(file: BinaryIO, array: Array, dtype: DType) -> bytes:
    """Gives the tensor's entry for the index."""
    place = messages.BundleEntryProto(dtype=dtype.as_datatype_enum, offset=file.tell())
    write_shape(place.shape, array.shape)
    checksum = 0
    if dtype is dtypes.string:
        lengths = [len(item) for item in array.flat]
        checksum, stored = _lengths_checksum(lengths)
        file.write(b"".join(map(varint, lengths)) + stored)
    chunks: Any = array.flat if dtype is dtypes.string else _chunks(np.ascontiguousarray(array))
    for chunk in chunks:
        checksum = extend_checksum(checksum, chunk)
        file.write(chunk)
    place.size, place.crc32c = file.tell() - place.offset, masked(checksum)
    return messages.serialized(place)


def _index(entries: list[tuple[bytes, bytes]], shard_count: int) -> bytes:
    header = messages.BundleHeaderProto(num_shards=shard_count, version={"producer": _VERSION})
    write_table(table := io.BytesIO(), [(b"", messages.serialized(header)), *entries])
    return table.getvalue()
