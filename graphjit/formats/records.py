"""TFRecord files. A record is a length and the data, each with its checksum."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, ClassVar, Self

from graphjit.errors import FailedPreconditionError
from graphjit.formats.files import accessing, checksum_of, corrupt
from graphjit.formats.streams import WINDOW_BITS, Stream

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]

_HEAD, FRAME = 12, 16  # the bytes before a record's data, and around it
_HEADER = struct.Struct("<Q4s")


def framed(data: bytes) -> bytes:
    length = len(data).to_bytes(8, "little")
    return b"".join([length, checksum_of(length), data, checksum_of(data)])


class FramedRecords(Stream):
    """Also those that are appended meanwhile."""

    _offset = 0

    def read(self, most: int) -> list[bytes]:
        """The first, and those that are whole and in memory already."""
        records: list[bytes] = []
        data, start = self.data, self.start
        while len(records) < most and start + _HEAD <= len(data):
            size, expected = _HEADER.unpack_from(data, start)
            end = start + _HEAD + size
            if end + 4 > len(data) or _length_checksum(size) != expected:
                break
            if checksum_of(record := data[start + _HEAD : end]) != data[end : end + 4]:
                break
            records.append(record)
            start = end + 4
        self.start, self._offset = start, self._offset + start - self.start
        return records if records or not self._prepare() else self.read(most)

    def _prepare(self) -> bool:
        """Brings the next record into memory and checks it, unless the file has ended."""
        if not self.holds(1):
            return False
        self._check(_HEAD, int.from_bytes(self._check(0, 8), "little"))
        return True

    def _check(self, offset: int, size: int) -> bytes:
        if not self.holds(offset + size + 4):
            raise corrupt(self.path, f"it ends inside the record at offset {self._offset}")
        end = self.start + offset + size
        if checksum_of(content := self.data[end - size : end]) != self.data[end : end + 4]:
            hint = ". Is it compressed, or no TFRecord file?" * (not self._offset + offset)
            raise corrupt(self.path, f"a checksum at offset {self._offset} does not match{hint}")
        return content


@lru_cache(4096)
def _length_checksum(size: int) -> bytes:
    return checksum_of(size.to_bytes(8, "little"))


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


@dataclass
class TFRecordOptions:
    """The settings of zlib. The sizes of buffers and `flush_mode` change no record."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    compression_type_map: ClassVar = dict(enumerate(["", "ZLIB", "GZIP"]))

    def __post_init__(self) -> None:
        self.get_compression_type_string(self.compression_type)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """`options` is an instance, a TFRecordCompressionType, its name, or None."""
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        if not kind or kind in WINDOW_BITS:
            return kind or ""
        if kind not in cls.compression_type_map:
            raise ValueError(f"Not a valid compression_type: {kind!r}")
        return cls.compression_type_map[kind]

    def _compressor(self) -> Any:
        if not (kind := self.get_compression_type_string(self)):
            return None
        settings = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self.window_bits or WINDOW_BITS[kind],
            "memLevel": self.mem_level,
            "strategy": self.compression_strategy,
        }
        given: dict[str, Any] = {key: x for key, x in settings.items() if x is not None}
        return zlib.compressobj(**given)


class TFRecordWriter:
    """Writes a new file, which is whole once the writer is closed or dropped."""

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path, self._compressor = os.fsdecode(path), options._compressor()
        with accessing(self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes | bytearray | str):
            raise TypeError(f"A record is bytes, not {type(record).__name__}: serialize it first")
        self._require_open()
        data = framed(record.encode() if isinstance(record, str) else bytes(record))
        with accessing(self._path):
            self._file.write(self._compressor.compress(data) if self._compressor else data)

    def flush(self) -> None:
        self._require_open()
        with accessing(self._path):
            if self._compressor:
                self._file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def _require_open(self) -> None:
        if self._file.closed:
            raise FailedPreconditionError(None, None, f"The writer of '{self._path}' is closed")

    def close(self) -> None:
        if not self._file.closed:
            with accessing(self._path), self._file:
                self._file.write(self._compressor.flush() if self._compressor else b"")

    def __del__(self) -> None:
        if hasattr(self, "_file") and not self._file.closed:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """The records of a file. A damaged one raises DataLossError."""
    records = FramedRecords(path, TFRecordOptions.get_compression_type_string(options))
    return chain.from_iterable(iter(lambda: records.read(1), []))
