"""The executables that have a record in the disk cache."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

import click

from graphjit.cli import output
from graphjit.runtime import disk_cache, records

ID_LENGTH = 10


class Listed(NamedTuple):
    entry: disk_cache.Entry
    summary: records.Summary

    @property
    def id(self) -> str:
        return self.entry.key[:ID_LENGTH]

    @property
    def script_name(self) -> str:
        return os.path.basename(self.summary["script"])

    @property
    def size(self) -> int:
        """With its kernels, which other executables may share."""
        return self.entry.size + self.summary["code_bytes"]

    @property
    def feeds(self) -> list[str]:
        return [f"{name} {shape}" for name, shape in self.summary["feeds"].items()]

    def details(self) -> records.Details:
        try:
            return records.read(self.entry.path, self.entry.key)[1]
        except OSError as error:
            raise _damaged(self.entry, str(error)) from None

    def as_json(self) -> dict[str, object]:
        summary = self.summary
        return {
            "id": self.id,
            "script": summary["script"],
            "fetches": summary["fetches"],
            "feed_shapes": summary["feeds"],
            "device": summary["device"],
            "ops": summary["ops"],
            "kernels": summary["kernels"],
            "compile_seconds": summary["compile_seconds"],
            "size_bytes": self.size,
            "last_use": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.entry.last_use)),
        }


def record_entries() -> list[disk_cache.Entry]:
    whole = (entry for entry in disk_cache.entries() if not entry.is_partial)
    return [entry for entry in whole if entry.suffix == disk_cache.RECORD]


def everything() -> list[Listed]:
    """The latest used first. Damaged records are for `verify` to report."""
    summaries = ((entry, records.read_summary(entry.path)) for entry in record_entries())
    return [Listed(entry, summary) for entry, summary in summaries if summary]


def find(prefix: str) -> Listed:
    found = [entry for entry in record_entries() if entry.key.startswith(prefix.lower())]
    if not found or not prefix:
        raise click.ClickException(
            f"No executable has the id {prefix!r}; see `graphjit cache list`."
        )
    if len(found) > 1:
        ids = output.some([entry.key[: len(prefix) + ID_LENGTH] for entry in found], 3)
        raise click.ClickException(f"{prefix!r} starts several ids: {ids}.")
    summary = records.read_summary(found[0].path)
    if summary is None:
        raise _damaged(found[0], "its summary cannot be read")
    return Listed(found[0], summary)


def _damaged(entry: disk_cache.Entry, problem: str) -> click.ClickException:
    return click.ClickException(
        f"The record of {entry.key[:ID_LENGTH]} is damaged: {problem}. "
        "Run `graphjit cache verify --delete`, and then the script."
    )
