"""Finds the names of TensorFlow that a script or a notebook uses, without running it.

Old programs are often not Python 3 at all, so this reads statements by pattern and does not parse.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from graphjit.text import decoded

_PACKAGES = ("tensorflow", "graphjit")
_PROSE = re.compile(
    r"""\#.*
    | (?P<formatted>\b(?i:r?f|fr))?
      (?: (?P<long>'{3}|"{3}) (?:\\[\s\S]|[\s\S])*? (?:(?P=long)|\Z)
        | (?P<short>['"]) (?:\\[\s\S]|.)*? (?:(?P=short)|$) )""",
    re.VERBOSE | re.MULTILINE,
)
_DOTTED = re.compile(r"(?<![\w.])(?P<name>\w+(?:\s*\.\s*\w+)+)(?P<assigned>\s*=(?!=))?")
_IMPORT = re.compile(r"(?:^|:)\s*(?:from\s+(?P<source>[\w.]+)\s+)?import\b(?P<items>[^:]*)$")
_IMPORTED = re.compile(r"(?P<name>[\w.]+|\*)(?:\s+as\s+(?P<alias>\w+))?")
_ALIAS = re.compile(r"\s*(?P<alias>\w+)\s*=\s*(?P<name>[\w.]+)\s*")
_BINDING = re.compile(r"^([\w\s,]+)=(?!=)|^\s*for\s([\w\s,()]+?)\sin\b|\b(?:as|class)\s+(\w+)")
_FUNCTION = re.compile(r"\s*(?:async\s+)?def\s+(?P<name>\w+)")
_PARAMETER = re.compile(r"[(,][\s*]*(\w+)\s*(?=[,:=)])")
# A shell command or a magic, but for those magics whose argument is Python.
_MAGIC = re.compile(
    r"^([ \t]*)(?:%%?(?:time|timeit|prun)\b[ \t]*|(?:%%?[a-z]|!(?!=)).*)", re.MULTILINE
)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|prun|capture|writefile)")


class Usage(NamedTuple):
    cell: int | None  # counted from 1, with the cells of text
    line: int
    name: str  # in full, starting with `tf`


def usages_in(path: Path) -> Iterator[Usage]:
    """Raises OSError, or ValueError for a notebook that is not one."""
    names = _Names()
    for cell, source in _cells(path):
        code = _PROSE.sub(_blanked, re.sub(r"\r\n?", "\n", source))
        for line, statement in _statements(code):
            ends = [end.start() for end in re.finditer("\n", statement)]
            for offset, name in names.used_by(statement):
                yield Usage(cell, line + bisect_left(ends, offset), name)


def _cells(path: Path) -> list[tuple[int | None, str]]:
    text = decoded(path.read_bytes(), "replace")  # the names are ASCII
    if path.suffix != ".ipynb":
        return [(None, text)]
    try:
        notebook = json.loads(text)
        cells = [x for sheet in notebook.get("worksheets", [notebook]) for x in sheet["cells"]]
        sources = {
            number: "".join(cell.get("source", cell.get("input", "")))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is not a Jupyter notebook ({error})") from None
    return [(n, _MAGIC.sub(r"\1", x)) for n, x in sources.items() if not _OTHER_LANGUAGE.match(x)]


def _blanked(prose: re.Match[str]) -> str:
    """A comment or a string as only its line ends, and the fields of an f-string."""
    if prose[0][0] == "#":
        return ""
    kept = r"\n|(?<!\{)\{[^{}'\"\n]*\}" if prose["formatted"] else r"\n"
    return f"({' '.join(re.findall(kept, prose[0]))})"


def _statements(code: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line, and with that line's indentation."""
    start, line, depth, indentation = 0, 1, 0, ""
    for mark in re.finditer(r"\\\n|[][(){};\n]|\Z", code):
        depth = max(depth + (mark[0] in ("(", "[", "{")) - (mark[0] in (")", "]", "}")), 0)
        if not mark[0] or (mark[0] in (";", "\n") and not depth):
            text = code[start : mark.start()].replace("\\\n", "\n")
            if code[start - 1 : start] != ";":
                indentation = text[: len(text) - len(text.lstrip())]
            if text.strip():
                yield line, indentation + text.lstrip(" \t")
            start, line = mark.end(), line + text.count("\n") + (mark[0] == "\n")


class _Names:
    """What the names of a program stand for, as its statements go by."""

    def __init__(self) -> None:
        self._meanings: ChainMap[str, str | None] = ChainMap()  # None: nothing of TensorFlow's
        self._functions: list[int] = []  # the indentation of each `def` that is open

    def used_by(self, statement: str) -> Iterator[tuple[int, str]]:
        """TensorFlow's names in the statement, and where they start."""
        indentation = len(statement) - len(statement.lstrip())
        while self._functions and indentation <= self._functions[-1]:
            self._functions.pop()
            self._meanings = self._meanings.parents
        if imports := _IMPORT.search(statement):
            yield from self._imported(imports)
            return
        for dotted in _DOTTED.finditer(statement):
            name = re.sub(r"\s", "", dotted["name"])
            if full := self._in_full(name.rpartition(".")[0] if dotted["assigned"] else name):
                yield dotted.start(), full
        self._bind(statement, indentation)

    def _in_full(self, name: str) -> str | None:
        first, dot, rest = name.partition(".")
        meaning = self._meanings.get(first)
        return meaning and meaning + dot + rest

    def _imported(self, imports: re.Match[str]) -> Iterator[tuple[int, str]]:
        for item in _IMPORTED.finditer(imports["items"]):
            path = ".".join(filter(None, [imports["source"], item["name"]])).removesuffix(".*")
            package, dot, rest = path.partition(".")
            full = f"tf{dot}{rest}" if package in _PACKAGES else None
            if item["name"] == "*":
                self._meanings.maps[-1].setdefault("tf", "tf")  # the other module's, most likely
            elif item["alias"] or imports["source"]:
                self._meanings[item["alias"] or item["name"]] = full
            else:
                self._meanings[package] = full and "tf"
            if full:
                yield imports.start("items") + item.start(), full

    def _bind(self, statement: str, indentation: int) -> None:
        if alias := _ALIAS.fullmatch(statement):
            if alias["name"] != "None":  # which stands in for an import that failed
                self._meanings[alias["alias"]] = self._in_full(alias["name"])
            return
        if function := _FUNCTION.match(statement):
            self._meanings[function["name"]] = None
            self._functions.append(indentation)
            self._meanings = self._meanings.new_child()
            bound = _PARAMETER.findall(statement)
        else:
            bound = re.findall(r"\w+", " ".join(map(" ".join, _BINDING.findall(statement))))
        self._meanings.update(dict.fromkeys(bound))
