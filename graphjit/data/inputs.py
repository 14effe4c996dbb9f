"""Readers of what lies outside the graph: Python generators and text files."""

from __future__ import annotations

import gzip
import io
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any

import numpy as np

from graphjit import errors, ir
from graphjit.data.readers import END, Items
from graphjit.data.structure import parts
from graphjit.graph import nest
from graphjit.graph.arrays import as_strings
from graphjit.graph.shapes import compatible
from graphjit.ops.callbacks import translated
from graphjit.ops.context import HostContext
from graphjit.session import deadlines

_ANY_BYTES = "surrogateescape"  # what is not UTF-8 passes through unchanged
_FILE_ERRORS: list[tuple[Any, type[errors.OpError]]] = [
    (FileNotFoundError, errors.NotFoundError),
    (PermissionError, errors.PermissionDeniedError),
    (IsADirectoryError | NotADirectoryError, errors.FailedPreconditionError),
    (gzip.BadGzipFile | zlib.error | EOFError, errors.DataLossError),
    (ValueError, errors.InvalidArgumentError),
    (OSError, errors.UnknownError),
]


class Generating:
    """Calls `generator` when the first element is wanted."""

    def __init__(self, ctx: HostContext, generator: Callable[[], Iterable[Any]], spec: Any) -> None:
        self._ctx, self._generator, self._spec = ctx, generator, spec
        self._wanted = [(x.dtype.numpy, x.shape.sizes) for x in nest.flatten(spec)]
        self._values: Iterator[Any] | None = None

    def read(self, most: int) -> Items:
        deadlines.check()
        try:
            if self._values is None:
                self._values = iter(self._generator())
            pairs = zip(parts(self._spec, next(self._values)), self._wanted, strict=True)
            return [[_checked(value, *wanted) for value, wanted in pairs]]
        except StopIteration:
            return END
        except Exception as error:
            raise translated(self._ctx, error) from error


def _checked(value: Any, dtype: np.dtype[Any], sizes: Any) -> Any:
    """A copy, since a generator may fill the same array again."""
    array: ir.Array = as_strings(value) if dtype.kind == "O" else np.array(value, dtype, order="C")
    if array.shape != sizes and not compatible(array.shape, sizes):
        raise TypeError(f"the generator gave shape {array.shape} where {sizes} was expected")
    return array if array.ndim else array[()]


class Lines:
    """Unlike TensorFlow, it takes every kind of line end, and drops a byte-order mark."""

    def __init__(self, ctx: HostContext, path: bytes, compression: bytes) -> None:
        self._ctx, self._path, self._compression = ctx, path, compression
        self._file: Any = None
        self._lines: list[str] = []

    def read(self, most: int) -> Items:
        try:
            if self._file is None:
                self._file = io.TextIOWrapper(self._open(), "utf-8-sig", _ANY_BYTES)
                weakref.finalize(self, self._file.close)
            if not self._lines:
                self._lines += islice(self._file, most)
        except (OSError, ValueError, EOFError, zlib.error) as error:
            self._file = ()  # the next read goes on to the next file
            kind = next(kind for python, kind in _FILE_ERRORS if isinstance(error, python))
            name, cause = self._path.decode(errors="replace"), getattr(error, "strerror", None)
            raise self._ctx.error(f"cannot read {name!r}: {cause or error}", kind) from None
        lines = [(x.removesuffix("\n").encode(errors=_ANY_BYTES),) for x in self._lines[:most]]
        del self._lines[:most]
        return lines

    def _open(self) -> IO[bytes] | gzip.GzipFile:
        if self._compression == b"ZLIB":
            with open(self._path, "rb") as file:
                return io.BytesIO(zlib.decompress(file.read()))
        return gzip.GzipFile(self._path) if self._compression else open(self._path, "rb")
