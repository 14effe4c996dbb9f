"""`tf.io.gfile`: local files and folders, with TensorFlow's errors."""

from __future__ import annotations

import errno
import glob as patterns
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from stat import S_ISDIR
from typing import IO, Any, NamedTuple, Self

from graphjit import errors
from graphjit.formats.files import accessing
from graphjit.graph.nest import as_list
from graphjit.lazy import lacking

__all__ = [
    "GFile",
    "copy",
    "exists",
    "glob",
    "isdir",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]


def _local(path: Any) -> str:
    name = os.fsdecode(path).removeprefix("file://")
    if re.match(r"[A-Za-z][A-Za-z0-9.]*://", name):
        raise errors.UnimplementedError(None, None, f"'{name}': only local files can be used")
    return name


@contextmanager
def _at(path: Any) -> Iterator[str]:
    with accessing(name := _local(path)):
        yield name


class GFile:
    """A file that opens at its first use. It reads text as UTF-8, and writes text or bytes."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        self._file: IO[bytes] | None = None
        self._access = mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            problem = f"The mode is {mode!r}, not r, w or a with an optional b and +"
            raise errors.InvalidArgumentError(None, None, problem)

    def _opened(self, to: str | None = None) -> IO[bytes]:
        if to and "+" not in self._access and (to == "reading") != (self._access == "r"):
            raise errors.PermissionDeniedError(None, None, f"'{self.name}' is not open for {to}")
        if self._file is None:
            with _at(self.name) as path:
                self._file = open(path, self._access + "b")  # noqa: SIM115
        return self._file

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        return self._decoded(self._opened("reading").read(n))

    def readline(self) -> Any:
        """As in TensorFlow, a line of text loses its carriage returns. Pickles need theirs."""
        line = self._opened("reading").readline()
        return line if "b" in self.mode else line.decode().replace("\r", "")

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        data = file_content.encode() if isinstance(file_content, str) else file_content
        with accessing(self.name):
            self._opened("writing").write(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        with accessing(self.name):
            self._opened().seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._opened().tell()

    def size(self) -> int:
        return stat(self.name).length

    def flush(self) -> None:
        if self._file:
            with accessing(self.name):
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with accessing(self.name):
                file.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not (line := self.readline()):
            raise StopIteration
        return line

    next = __next__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __del__ = close  # programs often read a file in one expression, and leave it open


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Any) -> bool:
    return os.path.exists(_local(path))


def isdir(path: Any) -> bool:
    return os.path.isdir(_local(path))


def stat(path: Any) -> FileStatistics:
    with _at(path) as name:
        status = os.stat(name)
    return FileStatistics(status.st_size, status.st_mtime_ns, S_ISDIR(status.st_mode))


def glob(pattern: Any) -> list[str]:
    """The paths that match one pattern or any of a list. A star matches hidden files too."""
    every = as_list(pattern)
    return [x for each in every for x in sorted(patterns.glob(_local(each), include_hidden=True))]


def listdir(path: Any) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError(None, None, f"There is no folder '{_local(path)}'")
    with _at(path) as name:
        return os.listdir(name)


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    return os.walk(_local(top), topdown, onerror, followlinks=True)


def makedirs(path: Any) -> None:
    with _at(path) as name:
        os.makedirs(name or os.curdir, exist_ok=True)


def mkdir(path: Any) -> None:
    if not isdir(path):
        with _at(path) as name:
            os.mkdir(name)


def remove(path: Any) -> None:
    with _at(path) as name:
        os.remove(name)


def rmtree(path: Any) -> None:
    with _at(path) as name:
        (shutil.rmtree if isdir(name) and not os.path.islink(name) else os.remove)(name)


def _target(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError(None, None, f"'{path}': {os.strerror(errno.EEXIST)}")
    return _local(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    with _at(src) as name:
        shutil.copyfile(name, _target(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    with _at(src) as name:
        os.replace(name, _target(dst, overwrite))


__getattr__ = lacking(globals(), "io.gfile")
