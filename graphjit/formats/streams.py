"""Files that are read from start to end, perhaps compressed: as lines, or as fixed records.

These are classes, not generators, so that they go on after Ctrl-C.
"""

from __future__ import annotations

import io
import os
import re
import stat
import weakref
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Protocol

from graphjit.errors import InvalidArgumentError, OpError
from graphjit.formats.files import accessing, corrupt
from graphjit.ops.context import HostContext
from graphjit.text import ANY_BYTES, text_in

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}  # which tell zlib the format
_CHUNK = 256 << 10
_LINES_AHEAD = 256  # of a plain file, which neither blocks nor fails half way


class Records(Protocol):
    def read(self, most: int) -> list[bytes]:
        """At least one record and up to `most`, or none at the end."""


def blamed(ctx: HostContext, error: OpError) -> OpError:
    """A file's error, naming the op and the user's line."""
    return error if error.op else ctx.error(error.message, type(error))


class _Inflating(io.RawIOBase):
    """Never holds more than it was asked for, however well the data is compressed."""

    def __init__(self, file: io.FileIO, path: str, compression: str) -> None:
        self._file, self._path, self._compression = file, path, compression
        self._member: Any = None  # a gzip file may be several joined
        self._input = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            self._input = given = self._input or self._file.read(_CHUNK)
            if self._member is None or self._member.eof:
                if not given:
                    return 0
                self._member = zlib.decompressobj(WINDOW_BITS[self._compression])
            try:
                data = self._member.decompress(given, len(buffer))
            except zlib.error as error:
                raise corrupt(self._path, f"it is not {self._compression} ({error})") from None
            self._input = self._member.unconsumed_tail or self._member.unused_data
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not given:
                raise corrupt(self._path, "its compressed data ends too early")


class Stream:
    """Those of a file's bytes that have been read, but not yet used, are `data[start:]`."""

    def __init__(self, path: Any, compression: str = "") -> None:
        self.path, self.data, self.start = os.fsdecode(path), b"", 0
        if compression and compression not in WINDOW_BITS:
            problem = f"The compression must be '', 'GZIP' or 'ZLIB', not {compression!r}"
            raise InvalidArgumentError(None, None, problem)
        with accessing(self.path):
            file = io.FileIO(self.path)
        weakref.finalize(self, file.close)
        self._file: Any = _Inflating(file, self.path, compression) if compression else file
        self._has_size = not compression and stat.S_ISREG(os.fstat(file.fileno()).st_mode)

    def unread(self) -> int | None:
        """How many bytes are still in the file, if that is known."""
        return os.fstat(self._file.fileno()).st_size - self._file.tell() if self._has_size else None

    def holds(self, count: int) -> bool:
        """Reads on until `count` bytes wait to be used, if there are so many."""
        if (lacking := count - len(self.data) + self.start) <= 0:
            return True
        if (unread := self.unread()) is not None and unread < lacking:
            return False
        pieces = [self.data[self.start :]]
        try:
            with accessing(self.path):
                while lacking > 0 and (piece := self._file.read(_CHUNK)):
                    pieces.append(piece)
                    lacking -= len(piece)
        finally:
            self.data, self.start = b"".join(pieces), 0
        return lacking <= 0


class Lines(Stream):
    """Unlike TensorFlow, it takes every kind of line end, and heeds a byte-order mark."""

    def __init__(self, path: Any, compression: str = "", skip: int = 0) -> None:
        super().__init__(path, compression)
        with accessing(self.path):
            text = text_in(self._file)
        self._source: Iterator[str] = islice(text, skip, None)
        self._lines: list[str] = []
        weakref.finalize(self, text.close)

    def read(self, most: int) -> list[bytes]:
        if not self._lines:
            try:
                with accessing(self.path):
                    self._lines += islice(self._source, _LINES_AHEAD if self._has_size else most)
            except UnicodeError as error:
                problem = f"it is not in the encoding that its byte-order mark names ({error})"
                raise corrupt(self.path, problem) from None
        lines = [x.removesuffix("\n").encode(errors=ANY_BYTES) for x in self._lines[:most]]
        del self._lines[:most]
        return lines


class CsvRows(Lines):
    """A row goes on over a line end that lies in a quoted field."""

    def __init__(self, path: Any, compression: str, delimiter: str) -> None:
        super().__init__(path, compression)
        self._source = iter(partial(_next_row, self._source, _open_row(delimiter)), "")


def _open_row(delimiter: str) -> Callable[[str], object]:
    """Matches a line that ends inside a quoted field."""
    mark, inside = re.escape(delimiter), '(?:[^"]++|"")*+'
    return re.compile(f'(?:(?:"{inside}"|(?!")[^{mark}]*+){mark})*+"{inside}').fullmatch


def _next_row(lines: Iterator[str], is_open: Callable[[str], object]) -> str:
    row = [line := next(lines, "")]
    while '"' in line and is_open(line) and (following := next(lines, "")):
        row.append(following)
        line = '"' + following
    return "".join(row)


class FixedRecords(Stream):
    """Records of `size` bytes, one every `hop`. What is left before the footer is passed over."""

    def __init__(
        self, path: Any, compression: str, size: int, header: int, footer: int, hop: int = 0
    ) -> None:
        super().__init__(path, compression)
        self._size, self._gap, self._footer, self._hop = size, header, footer, hop or size

    def read(self, most: int) -> list[bytes]:
        size, hop = self._size, self._hop
        if not self.holds(self._gap + size + self._footer):
            return []
        starts = range(self.start + self._gap, len(self.data) - size - self._footer + 1, hop)[:most]
        records = [self.data[start : start + size] for start in starts]
        self.start, self._gap = starts[-1], hop
        return records
