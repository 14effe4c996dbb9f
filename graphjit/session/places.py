"""The lines of the user's program that ops came from."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphjit.graph.tensor import Operation

_IN_GRADIENT = r"(?:^|/)gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/"


class Place(NamedTuple):
    file: str
    line: int
    is_gradient: bool

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" + " (gradient)" * self.is_gradient


def place_of(op: Operation) -> Place:
    """A gradient is credited to its forward op, since one call of `minimize` makes them all."""
    if forward := re.search(_IN_GRADIENT, op.name):
        with contextlib.suppress(KeyError, ValueError):
            source = op.graph.get_operation_by_name(forward[1])
            return Place(source.file, source.line, True)
    return Place(op.file, op.line, False)


def places_of(ops: Mapping[str, Operation], names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(str(place_of(ops[name])) for name in names if name in ops))
