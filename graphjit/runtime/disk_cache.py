"""Object code on disk. Anything wrong with the folder or a file in it costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

SUFFIX = ".kernel"
CHECKSUM_BYTES = 32
LARGEST_ENTRY = 16 << 20
LARGEST_CACHE = 512 << 20
WRITES_BETWEEN_TRIMS = 256  # on average, over all processes


def folder() -> Path:
    if chosen := os.environ.get("GRAPHJIT_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("graphjit")


def read(key: str) -> bytes | None:
    path = folder() / f"{key}{SUFFIX}"
    with contextlib.suppress(OSError), open(path, "rb", opener=_open_without_waiting) as file:
        # It will be run, so it must be this user's, and closed to others.
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
            entry = file.read(min(status.st_size, LARGEST_ENTRY)) or b""
            checksum, code = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if checksum == _checksum(key, code):
                with contextlib.suppress(OSError):
                    os.utime(file.fileno())  # the least recently used go first
                return code
    return None


def write(key: str, code: bytes) -> None:
    import tempfile

    checksum = _checksum(key, code)
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(SUFFIX, f"{key}.", folder())
        try:
            with open(handle, "wb") as file:
                file.write(checksum + code)
            os.replace(partial, folder() / f"{key}{SUFFIX}")
        finally:
            Path(partial).unlink(missing_ok=True)
    if checksum[0] % WRITES_BETWEEN_TRIMS == 0:
        trim(LARGEST_CACHE)


def trim(limit: int) -> None:
    """Deletes the least recently used entries until the rest fit in `limit` bytes."""
    entries = []
    with contextlib.suppress(OSError):
        for path in folder().glob(f"{'[0-9a-f]' * 40}*{SUFFIX}"):
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with contextlib.suppress(OSError):
                path.unlink()


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
