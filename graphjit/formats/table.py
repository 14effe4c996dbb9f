"""LevelDB's sorted table, which holds the index of a checkpoint.

A file is blocks of entries, a block that indexes those, and a footer that points at the index.
"""

from __future__ import annotations

import bisect
import io
import operator
import struct
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import BinaryIO

from graphjit.formats.files import Source, checksum_of, corrupt

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_HANDLES = 40  # the bytes of the footer before the magic number
_BLOCK_BYTES = 256 * 1024
_RESTART_INTERVAL = 16  # entries between keys that are written in full
_RAW, _SNAPPY = 0, 1
_MAX_KEY = 1 << 16  # keys share prefixes, so a small block could otherwise spell out huge ones


def varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


class Cursor:
    """Reads from bytes, and raises ValueError at their end."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if self.position > len(self.data):
            raise ValueError("a length points past the end")
        return self.data[start : self.position]

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            digit = self.take(1)[0]
            number |= (digit & 127) << shift
            if digit < 128:
                return number
        raise ValueError("a number is too long")


class Table:
    def __init__(self, path: str) -> None:
        self._source = source = Source(path)
        footer = source.read(max(source.size - _HANDLES - 8, 0), _HANDLES + 8)
        if footer[_HANDLES:] != _MAGIC:
            raise corrupt(path, "it does not end as a checkpoint's table does")
        self._index = self._block(footer, skip=2)
        self._cached: tuple[int, dict[bytes, bytes]] = (-1, {})

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        last = None
        for _, handle in self._index:
            block = self._block(handle)
            if len(self._index) > 1 and (not block or (last is not None and block[0][0] <= last)):
                raise corrupt(self._source.path, "its blocks are out of order")
            yield from block
            last = block[-1][0] if block else None

    def get(self, key: bytes) -> bytes:
        number = bisect.bisect_left(self._index, key, key=lambda entry: entry[0])
        cached, entries = self._cached
        if number != cached and number < len(self._index):
            entries = dict(self._block(self._index[number][1]))
            self._cached = number, entries
        if key not in entries:
            raise corrupt(self._source.path, f"it lacks the entry {key!r}")
        return entries[key]

    def _block(self, handle: bytes, skip: int = 0) -> list[tuple[bytes, bytes]]:
        try:
            cursor = Cursor(handle)
            *_, offset, size = (cursor.varint() for _ in range(skip + 2))
            data = self._source.read(offset, size + 1)
            if self._source.read(offset + size + 1, 4) != checksum_of(data):
                raise ValueError("a block's checksum does not match")
            if data[-1] not in (_RAW, _SNAPPY):
                raise ValueError("a block has an unknown compression")
            return list(_entries(_inflated(data[:-1]) if data[-1] else data[:-1]))
        except ValueError as error:
            raise corrupt(self._source.path, str(error)) from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise ValueError("a block is too short")
    cursor, key, spelled = Cursor(block), b"", 0
    while cursor.position < end:
        shared, fresh, size = cursor.varint(), cursor.varint(), cursor.varint()
        key, spelled = key[:shared] + cursor.take(fresh), spelled + shared
        if spelled > _MAX_KEY + 64 * end:
            raise ValueError("a block's keys are too long")
        yield key, cursor.take(size)


def _inflated(data: bytes) -> bytes:
    """Undoes Snappy, with which some builds of TensorFlow 1 compressed an index."""
    cursor, output = Cursor(data), bytearray()
    size = cursor.varint()
    while cursor:
        count, kind = divmod(cursor.take(1)[0], 4)
        if kind == 0:
            count = count if count < 60 else int.from_bytes(cursor.take(count - 59), "little")
            output += cursor.take(count + 1)
            continue
        distance = int.from_bytes(cursor.take(1 << kind - 1), "little")
        if kind == 1:
            distance, count = distance + (count >> 3 << 8), (count & 7) + 3
        if not 0 < distance <= len(output):
            raise ValueError("a compressed block refers to bytes before its start")
        start = len(output) - distance
        pattern = output[start : start + count + 1]
        output += (pattern * (count // len(pattern) + 1))[: count + 1]
    if len(output) != size:
        raise ValueError("a compressed block has the wrong length")
    return bytes(output)


def write_table(file: BinaryIO, items: Iterable[tuple[bytes, bytes]]) -> None:
    """`items` come in the order of their keys."""
    index: list[tuple[bytes, bytes]] = []
    pending: list[tuple[bytes, bytes]] = []
    size = 0
    for key, value in items:
        if size >= _BLOCK_BYTES:
            index.append((pending[-1][0], _write_block(file, pending)))
            pending, size = [], 0
        pending.append((key, value))
        size += len(key) + len(value)
    index.append((pending[-1][0], _write_block(file, pending)))
    handles = _write_block(file, []) + _write_block(file, index)
    file.write(handles.ljust(_HANDLES, b"\0") + _MAGIC)


def _write_block(file: BinaryIO, entries: list[tuple[bytes, bytes]]) -> bytes:
    """Gives the block's handle: its offset and size."""
    block, restarts, previous = io.BytesIO(), [0], b""
    for number, (key, value) in enumerate(entries):
        if number and number % _RESTART_INTERVAL == 0:
            restarts.append(block.tell())
            previous = b""
        shared, previous = sum(takewhile(bool, map(operator.eq, previous, key))), key
        block.write(varint(shared) + varint(len(key) - shared) + varint(len(value)) + key[shared:])
        block.write(value)
    block.write(struct.pack(f"<{len(restarts) + 1}IB", *restarts, len(restarts), _RAW))
    offset, data = file.tell(), block.getvalue()
    file.writelines([data, checksum_of(data)])
    return varint(offset) + varint(len(data) - 1)
