"""The readers, which take the names of files from a queue and give their records with keys."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphjit.errors import OpError
from graphjit.formats.files import read_bytes
from graphjit.formats.records import FRAME, FramedRecords, TFRecordOptions
from graphjit.formats.streams import FixedRecords, Lines, Records, blamed
from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir import Array
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef
from graphjit.ops.queues.buffers import when_free
from graphjit.ops.queues.definitions import resource_op, stateful_op

__all__ = [
    "FixedLengthRecordReader",
    "IdentityReader",
    "ReaderBase",
    "TFRecordReader",
    "TextLineReader",
    "WholeFileReader",
]


@dataclass
class _Single:
    """The records of a file that has just one."""

    records: list[bytes]

    def read(self, most: int) -> list[bytes]:
        records, self.records = self.records, []
        return records


@dataclass
class _Reading:
    """A reader at run time. A key is the file's name and, from `first` on, the record's place."""

    open: Callable[[bytes], Records]
    first: int | None = None
    extent: Callable[[bytes], int] = lambda record: 1  # how far a record moves the place

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self._file: Records | None = None
        self.records_produced = self.files_completed = 0

    def read(self, ctx: HostContext, queue: Any, most: int) -> tuple[list[bytes], list[bytes]]:
        """Keys and records, all from one file."""
        with when_free(self._lock, ctx.shared.resources.poll):
            try:
                records = self._records(ctx, queue, most)
            except OpError as error:
                raise blamed(ctx, error) from None
            self.records_produced += len(records)
            return list(map(self._key, records)), records

    def _records(self, ctx: HostContext, queue: Any, most: int) -> list[bytes]:
        records: list[bytes] = []
        while len(records) < most:
            if (file := self._file) is None:
                if records:
                    break
                self._name, self._place = _next_name(ctx, queue), self.first or 0
                file = self._file = self.open(self._name)
            if more := file.read(most - len(records)):
                records += more
            else:
                self._file = None
                self.files_completed += 1
        return records

    def _key(self, record: bytes) -> bytes:
        place, self._place = self._place, self._place + self.extent(record)
        return self._name if self.first is None else b"%s:%d" % (self._name, place)


def _next_name(ctx: HostContext, queue: Any) -> bytes:
    if list(queue.dtypes) != [dtypes.string]:
        raise ctx.error(f"the queue '{queue.name}' must hold strings alone, not {queue.dtypes}")
    ((name,),) = queue.dequeue(ctx, 1)
    if not isinstance(name, bytes) and name.size != 1:
        raise ctx.error(f"each element of '{queue.name}' must be one string, not {name.shape}")
    return name if isinstance(name, bytes) else bytes(name.item())


def _lines(ctx: HostContext, *, skip_header_lines: int = 0) -> _Reading:
    if skip_header_lines < 0:
        raise ctx.error(f"`skip_header_lines` cannot be {skip_header_lines}")
    return _Reading(lambda path: Lines(path, skip=skip_header_lines), skip_header_lines + 1)


def _framed(ctx: HostContext, *, compression_type: str = "") -> _Reading:
    return _Reading(lambda path: FramedRecords(path, compression_type), 0, lambda x: len(x) + FRAME)


def _fixed(ctx: HostContext, *, encoding: str = "", **given: int) -> _Reading:
    sizes = [given.get(f"{part}_bytes", 0) for part in ("record", "header", "footer", "hop")]
    if min(sizes) < 0 or not sizes[0]:
        raise ctx.error(f"a record needs bytes, and no size can be negative: {given}")
    return _Reading(lambda path: FixedRecords(path, encoding, *sizes), 0)


def _whole_file(path: bytes) -> Records:
    return _Single([read_bytes(os.fsdecode(path))])


def _read(ctx: HostContext, reader: Array, queue: Array) -> tuple[bytes, bytes]:
    (key,), (record,) = reader.item().read(ctx, queue.item(), 1)
    return key, record


def _read_up_to(ctx: HostContext, reader: Array, queue: Array, most: Array) -> Any:
    if most.ndim or most < 0:
        raise ctx.error(f"`num_records` must be a scalar that is not negative, not {most}")
    return reader.item().read(ctx, queue.item(), int(most))


def _counter(type: str, field: str) -> OpDef:
    return stateful_op(
        type, lambda ctx, x: getattr(x.item(), field), inputs=_READER, output=dtypes.int64
    )


_READER = {"reader_handle": dtypes.resource}
_BOTH = {**_READER, "queue_handle": dtypes.resource}
_PAIR = [dtypes.string] * 2

_TextLines = resource_op("TextLineReaderV2", _lines)
_TFRecords = resource_op("TFRecordReaderV2", _framed)
_FixedRecords = resource_op("FixedLengthRecordReaderV2", _fixed)
_WholeFiles = resource_op("WholeFileReaderV2", lambda ctx: _Reading(_whole_file))
_Names = resource_op("IdentityReaderV2", lambda ctx: _Reading(lambda name: _Single([name])))
_Read = stateful_op("ReaderReadV2", _read, inputs=_BOTH, outputs=_PAIR, shape=lambda *x: [()] * 2)
_ReadUpTo = stateful_op(
    "ReaderReadUpToV2",
    _read_up_to,
    inputs={**_BOTH, "num_records": dtypes.int64},
    outputs=_PAIR,
    shape=lambda *inputs: [(None,)] * 2,
)
_Reset = stateful_op("ReaderResetV2", lambda ctx, x: x.item().reset(), inputs=_READER, outputs=())
_RecordsProduced = _counter("ReaderNumRecordsProducedV2", "records_produced")
_FilesCompleted = _counter("ReaderNumWorkUnitsCompletedV2", "files_completed")


class ReaderBase:
    """Threads may share a reader. Each session has its own place in the files."""

    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        if get_default_graph().eager:
            raise RuntimeError("A reader needs a graph. In eager mode, use tf.data")
        self.reader_ref, self.supports_serialize = reader_ref, supports_serialize

    def read(self, queue: Any, name: str | None = None) -> tuple[Tensor, ...]:
        """A key and a record. After the last file, a run raises OutOfRangeError."""
        return tuple(_Read.many(self.reader_ref, getattr(queue, "queue_ref", queue), name=name))

    def read_up_to(
        self, queue: Any, num_records: Any, name: str | None = None
    ) -> tuple[Tensor, ...]:
        """Vectors of keys and of records, which stop short at the end of a file."""
        handle = getattr(queue, "queue_ref", queue)
        return tuple(_ReadUpTo.many(self.reader_ref, handle, num_records, name=name))

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return _RecordsProduced(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return _FilesCompleted(self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return _Reset.operation(self.reader_ref, name=name)


class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(_TextLines(skip_header_lines=int(skip_header_lines or 0), name=name))


class TFRecordReader(ReaderBase):
    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(_TFRecords(compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        sizes = dict(record=record_bytes, header=header_bytes, footer=footer_bytes, hop=hop_bytes)
        attrs: dict[str, Any] = {f"{part}_bytes": int(size or 0) for part, size in sizes.items()}
        super().__init__(_FixedRecords(encoding=encoding or "", name=name, **attrs))


class WholeFileReader(ReaderBase):
    """The key is a file's name, and the record all its bytes."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(_WholeFiles(name=name))


class IdentityReader(ReaderBase):
    """Each string in the queue is both the key and the record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(_Names(name=name))
