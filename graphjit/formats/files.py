"""What all formats share: TensorFlow's errors for files, checksums, and writing by rename."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Self

from graphjit import errors

TEMPORARY = ".tempstate"  # follows the final name, and precedes a random suffix

_ERRORS: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR, errno.EEXIST], errors.FailedPreconditionError),
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE], errors.ResourceExhaustedError
    ),
}


def corrupt(path: str, reason: str) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"'{path}' is truncated or corrupt: {reason}")


@contextmanager
def accessing(path: str) -> Iterator[None]:
    """Turns the system's errors into TensorFlow's."""
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno, errors.UnknownError)
        raise kind(None, None, f"'{error.filename or path}': {error.strerror}") from None
    except ValueError as error:
        if "\0" not in path:
            raise
        raise errors.InvalidArgumentError(None, None, f"{path!r}: {error}") from None


def read_bytes(path: str) -> bytes:
    with accessing(path), open(path, "rb") as file:
        return file.read()


def write_bytes(path: str, data: bytes) -> None:
    with Staging() as staging:
        staging.write(path, data)


def extend_checksum(checksum: int, data: Any) -> int:
    """CRC-32C, over `bytes` or a contiguous array."""
    import google_crc32c

    return int(google_crc32c.extend(checksum, data))


def masked(checksum: int) -> int:
    """The form in which files hold checksums."""
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksum_of(data: bytes) -> bytes:
    return masked(extend_checksum(0, data)).to_bytes(4, "little")


class Source:
    """An open file, whose size bounds every length that is read from it."""

    def __init__(self, path: str) -> None:
        self.path = path
        with accessing(path):
            self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self.measure()

    def measure(self) -> int:
        self.size = os.fstat(self._file.fileno()).st_size
        return self.size

    def require(self, offset: int, size: int) -> None:
        if min(offset, size) < 0 or offset + size > self.size:
            raise corrupt(self.path, f"it has {self.size} bytes, not {size} at offset {offset}")

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        data = bytearray(size)
        self.read_into(data, offset)
        return bytes(data)

    def read_into(self, buffer: Any, offset: int) -> None:
        rest = memoryview(buffer)
        with accessing(self.path):
            while rest:
                if not (count := os.preadv(self._file.fileno(), [rest], offset)):
                    raise corrupt(self.path, "it ends too early")
                rest, offset = rest[count:], offset + count

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


class Staging:
    """Files that are written under temporary names, and renamed in order once all are whole.

    They reach the disk before the renames, and the renames before a caller removes older files.
    """

    def __init__(self) -> None:
        self._renames: list[tuple[str, str]] = []
        self._temporaries: list[str] = []

    def temporary(self, path: str) -> str:
        self._temporaries.append(f"{path}{TEMPORARY}{os.urandom(6).hex()}")
        return self._temporaries[-1]

    def rename(self, temporary: str, path: str) -> None:
        self._renames.append((temporary, path))

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        """A temporary file beside `path`, which the caller schedules to be renamed."""
        with accessing(path), open(self.temporary(path), "xb") as file:
            yield file

    def write(self, path: str, data: bytes) -> None:
        with self.open(path) as file:
            file.write(data)
        self.rename(file.name, path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        try:
            if not failure:
                self._commit()
        finally:
            for temporary in self._temporaries:
                with suppress(OSError):
                    os.remove(temporary)

    def _commit(self) -> None:
        for temporary, path in self._renames:
            with accessing(path):
                _sync(temporary)
        for temporary, path in self._renames:
            with accessing(path):
                os.replace(temporary, path)
        for folder in {os.path.dirname(path) for _, path in self._renames}:
            with suppress(OSError):  # the files are in place, and not every folder can be opened
                _sync(folder or os.curdir)


def _sync(path: str) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot
            raise
    finally:
        os.close(handle)
