"""Object code, plans and records on disk. A bad folder or file costs only time.

An entry is a checksum and then its content. The folder may hold other people's files too.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

KERNEL, PLAN, RECORD = SUFFIXES = ".kernel", ".graphjit-plan", ".graphjit-record"
CHECKSUM_BYTES = 32
LARGEST_ENTRY = 64 << 20
LARGEST_CACHE = 512 << 20
BYTES_BETWEEN_TRIMS = 32 << 20  # on average, over all processes

_OUR_NAME = rf"([0-9a-f]{{40}})(\.\w{{8}})?({'|'.join(map(re.escape, SUFFIXES))})"


class Entry(NamedTuple):
    last_use: float
    size: int
    path: str
    key: str
    suffix: str
    is_partial: bool  # being written, or left by a process that was killed


def folder() -> Path:
    if chosen := os.environ.get("GRAPHJIT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("graphjit")


def path_of(key: str, suffix: str = KERNEL) -> Path:
    return folder() / f"{key}{suffix}"


def read(key: str, suffix: str = KERNEL) -> bytes | None:
    """The entry then counts as used."""
    path = path_of(key, suffix)
    with contextlib.suppress(OSError):
        code = checked_content(path, key)
        touch(path)
        return code
    return None


def checked_content(path: Path | str, key: str) -> bytes:
    """Raises an OSError that says what is wrong with the entry, if anything is."""
    with _opened(path) as (file, size):
        entry = file.read(min(size, CHECKSUM_BYTES + LARGEST_ENTRY)) or b""
    checksum, content = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
    if checksum != _checksum(key, content):
        raise OSError("its checksum is wrong")
    return content


def first_line(path: Path | str) -> bytes:
    """Unchecked, so that it takes no longer for a large entry."""
    with _opened(path) as (file, _):
        file.read(CHECKSUM_BYTES)
        return file.readline(LARGEST_ENTRY)


def touch(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first


def write(key: str, content: bytes, suffix: str = KERNEL) -> None:
    import tempfile

    if len(content) > LARGEST_ENTRY:
        return
    checksum = _checksum(key, content)
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(suffix, f"{key}.", folder())
        try:
            with open(handle, "wb") as file:
                file.write(checksum + content)
            os.replace(partial, path_of(key, suffix))
        finally:
            Path(partial).unlink(missing_ok=True)
    if int.from_bytes(checksum) % BYTES_BETWEEN_TRIMS < len(content):
        trim(LARGEST_CACHE)


def entries() -> list[Entry]:
    """The plain files that have our kind of name and this user as owner, latest used first."""
    found, is_ours, user = [], re.compile(_OUR_NAME).fullmatch, os.geteuid()
    with contextlib.suppress(OSError), os.scandir(folder()) as files:
        for file in files:
            if (name := is_ours(file.name)) and file.is_file(follow_symlinks=False):
                try:
                    status = file.stat()
                except OSError:  # another process has just deleted it
                    continue
                if status.st_uid == user:
                    key, partial, suffix = name.groups()
                    use, size = status.st_mtime, status.st_size
                    found.append(Entry(use, size, file.path, key, suffix, bool(partial)))
    return sorted(found, reverse=True)


def surplus(limit: float, used_since: float = 0) -> list[Entry]:
    """What must go if the rest is to fit in `limit` bytes, and to have been used lately."""
    found = []
    for entry in entries():
        limit -= entry.size
        if limit < 0 or entry.last_use < used_since:
            found.append(entry)
    return found


def trim(limit: int) -> None:
    delete(surplus(limit))


def delete(doomed: Iterable[Entry]) -> list[Entry]:
    """Gives those that are gone now. A process that has loaded a kernel does not need its file."""
    gone = []
    for entry in doomed:
        with contextlib.suppress(OSError):
            Path(entry.path).unlink(missing_ok=True)
            gone.append(entry)
    return gone


@contextlib.contextmanager
def _opened(path: Path | str) -> Iterator[tuple[BinaryIO, int]]:
    with open(path, "rb", opener=_open_without_waiting) as file:
        # It may be run, so it must be this user's, and closed to others.
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise OSError("other users can write to it")
        yield file, status.st_size


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
