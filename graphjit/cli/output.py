"""Prints lines, tables and JSON. Names and paths stay text: never markup, never escape codes."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

import click

MOST_RICH_ROWS = 100  # rich takes about a millisecond a row
ROOMY, UNLIMITED_WIDTH = 120, 10_000  # in columns


def printable(text: str) -> str:
    """Spells out control characters, and the bytes of a file name that were not UTF-8."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(text: str, to_stderr: bool = False) -> None:
    print(_encodable(printable(text)), file=sys.stderr if to_stderr else sys.stdout)


def print_text(text: str) -> None:
    print(_encodable("\n".join(printable(line.expandtabs()) for line in text.split("\n"))))


def print_json(value: object) -> None:
    """A list gets a line for each item, which is quick to write and suits grep."""
    if isinstance(value, list) and value:
        print("[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]")
    else:
        print(json.dumps(value, indent=2))


def write_file(path: Path, text: str) -> None:
    try:
        with click.open_file(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], numbers: Collection[str] = ()
) -> None:
    """`numbers` are the headings of the columns to align right. Only a terminal wraps cells.

    A tuple is a cell of several lines.
    """
    cells = [list(map(_cell, row)) for row in rows]
    if len(cells) > MOST_RICH_ROWS:
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        signs = (">" if heading in numbers else "<" for heading in headings)
        form = "  ".join(f"{{:{sign}{width}}}" for sign, width in zip(signs, widths, strict=True))
        print("\n".join(form.format(*row).rstrip() for row in (headings, *cells)))
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        is_number = heading in numbers
        fixed = is_number or heading in ("id", "kernel", "last use")
        table.add_column(
            heading, justify="right" if is_number else "left", no_wrap=fixed, overflow="fold"
        )
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def is_cramped(rows: int) -> bool:
    """Whether a wide table of so many rows had better stack some of its columns."""
    return rows <= MOST_RICH_ROWS and sys.stdout.isatty() and os.get_terminal_size().columns < ROOMY


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return "\n".join(map(_cell, value))
    return _encodable(printable(str(value)))


def print_facts(facts: Sequence[tuple[str, object]]) -> None:
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        say(f"{name:{width}}  {value}")


def _encodable(text: str) -> str:
    if text.isascii():
        return text
    encoding = sys.stdout.encoding or "ascii"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], most: int) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def show_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def show_seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def show_age(moment: float) -> str:
    age = time.time() - moment
    for unit, scale in (("d", 86400), ("h", 3600), ("min", 60)):
        if age >= scale:
            return f"{age // scale:.0f} {unit} ago"
    return "just now"
