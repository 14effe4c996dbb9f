"""The TFRecord framing of event files: a length and the data, each followed by its checksum."""

from __future__ import annotations

from collections.abc import Iterator

from graphjit.formats.files import Source, checksum_of, corrupt


def framed(data: bytes) -> bytes:
    length = len(data).to_bytes(8, "little")
    return b"".join([length, checksum_of(length), data, checksum_of(data)])


def records_in(source: Source) -> Iterator[bytes]:
    """Also those that are appended meanwhile."""
    offset = 0
    while offset < source.measure():
        length = _checked(source, offset, 8)
        data = _checked(source, offset + 12, int.from_bytes(length, "little"))
        offset += len(data) + 16
        yield data


def _checked(source: Source, offset: int, size: int) -> bytes:
    data = source.read(offset, size + 4)
    if checksum_of(content := data[:-4]) != data[-4:]:
        raise corrupt(source.path, f"the checksum at offset {offset + size} does not match")
    return content
