"""What the disk cache tells about each executable. No run depends on it.

A record is two lines of JSON: a summary, which is all that a listing reads, and the details.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypedDict

from graphjit.runtime import disk_cache


class Summary(TypedDict):
    script: str
    fetches: list[str]
    feeds: dict[str, list[int]]  # their shapes in the run that it was compiled for
    pinned: dict[str, str]  # the values of the feeds that it is specialised to
    outputs: list[str]  # they tell the stages of one run apart
    device: str
    ops: int
    kernels: int
    kernels_compiled: int  # the others were compiled already
    compile_seconds: float
    code_bytes: int
    created: float
    process: str
    graph: str  # a digest of the ops
    lines: str  # a digest of where they were made
    toolchain: dict[str, str]


class OpRecord(TypedDict):
    name: str
    type: str
    inputs: list[str]  # the names of ops
    shapes: str
    value: str  # of a small constant
    place: str  # "model.py:14"
    code: str  # the text of that line


class KernelRecord(TypedDict):
    name: str
    chain: int
    loops: str
    ops: list[str]
    after: list[int]  # the kernels whose results it reads
    feeds: list[str]
    reads: list[str]  # variables
    updates: list[str]
    results: list[str]


class Details(TypedDict):
    ops: list[OpRecord]
    kernels: list[KernelRecord]
    sources: dict[str, str]  # by the kernel's name
    ir: str


# In the order of Summary. A summary is read without its checksum, so its form is checked instead.
_FORM = (str, list, dict, dict, list, str, int, int, int, float, int, float, str, str, str, dict)
_FIELDS = dict(zip(Summary.__annotations__, _FORM, strict=True))


def write(key: str, summary: Summary, details: Details) -> None:
    lines = (json.dumps(part, separators=(",", ":")) + "\n" for part in (summary, details))
    disk_cache.write(key, "".join(lines).encode(), disk_cache.RECORD)


def read_summary(path: Path | str) -> Summary | None:
    """None if the record is missing or damaged."""
    try:
        return _summary(disk_cache.first_line(path))
    except (OSError, ValueError):
        return None


def read(path: Path | str, key: str) -> tuple[Summary, Details]:
    """Raises an OSError that says what is wrong with the record, if anything is."""
    content = disk_cache.checked_content(path, key)
    try:
        summary, details = content.splitlines()
        return _summary(summary), json.loads(details)
    except ValueError:
        raise OSError("it is not in this version's format") from None


def _summary(line: bytes) -> Summary:
    summary: Summary = json.loads(line.decode())
    if type(summary) is not dict or {k: type(v) for k, v in summary.items()} != _FIELDS:
        raise ValueError("not a summary")
    return summary
