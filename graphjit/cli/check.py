"""`graphjit check`: the names of TensorFlow that programs use and graphjit lacks."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import click

from graphjit.cli import import_api, output
from graphjit.cli.options import as_json


class Finding(NamedTuple):
    file: str
    cell: int | None
    line: int
    name: str
    advice: str

    @property
    def place(self) -> str:
        return f"{self.file}:{f'cell {self.cell}:' if self.cell else ''}{self.line}"


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@as_json
def check(paths: tuple[Path, ...], json: bool) -> None:
    """List the TensorFlow names that programs use and graphjit lacks.

    PATHS are scripts, notebooks, or folders of them. Nothing in them is run.
    """
    import_api()
    from graphjit.alias import alias_tensorflow

    alias_tensorflow()
    files = list(dict.fromkeys(file for path in paths for file in _programs(path)))
    findings: list[Finding] = []
    unread = 0
    for file in files:
        try:
            findings += _findings(file)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            output.say(f"graphjit: error: Cannot read {file}: {reason}.", to_stderr=True)
            unread += 1
    if json:
        output.print_json([finding._asdict() for finding in findings])
    else:
        if findings:
            rows = [(each.place, each.name, each.advice) for each in findings]
            output.print_table(("place", "name", "advice"), rows)
        missing = len({finding.name for finding in findings})
        verdict = f"{output.counted(missing, 'name')} missing" if missing else "no name is missing"
        output.say(f"Checked {output.counted(len(files) - unread, 'file')}: {verdict}.")
    sys.exit(bool(findings or unread))


def _programs(path: Path) -> Iterator[Path]:
    """In a folder, hidden folders and virtual environments are passed over."""
    if not path.is_dir():
        yield path
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(
            x for x in inner if x[0] != "." and not os.path.exists(Path(folder, x, "pyvenv.cfg"))
        )
        files = (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb")))
        yield from filter(os.path.isfile, files)


def _findings(file: Path) -> list[Finding]:
    from graphjit.advice import remedy
    from graphjit.cli.usages import usages_in

    return [
        Finding(str(file), *usage, remedy(missing) or "")
        for usage in dict.fromkeys(usages_in(file))
        if (missing := missing_part(usage.name))
    ]


@cache
def missing_part(name: str) -> str | None:
    """The shortest start of `name` that graphjit lacks. It looks into modules and classes."""
    found: Any = sys.modules["graphjit"]
    parts = name.split(".")
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, ModuleType | type):
            break
        try:
            found = _member(found, part)
        except (AttributeError, ImportError):
            return ".".join(parts[:count])
    return None


def _member(owner: ModuleType | type, name: str) -> Any:
    if hasattr(owner, name) or isinstance(owner, type) or name.startswith("_"):
        return getattr(owner, name)
    return importlib.import_module(f"{owner.__name__}.{name}")
