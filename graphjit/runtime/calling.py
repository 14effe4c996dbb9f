"""How a session calls an executable."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphjit.ir import Array

# Takes the user's own feed dict (or None) and runs once. Gives NotImplemented, having done
# nothing, if the keys, the shapes or the pinned values are not those that it was bound to.
Step: TypeAlias = Callable[[Mapping[Any, Any] | None], Any]


@dataclass(frozen=True)
class Feed:
    """One entry of the feed dict."""

    key: Hashable
    # Makes an aligned C-contiguous array of the input's dtype, or raises. It is not called for a
    # value that is one already.
    convert: Callable[[Any], Array]
    pinned: Array | None = None  # the value that the program was specialised to


@dataclass(frozen=True)
class Signature:
    """What a step takes and gives."""

    feeds: tuple[Feed, ...]  # one for each of the program's inputs
    # For each item of the list that the step returns, the index of an output, or None for None.
    # Each output appears exactly once. Results are the caller's own; those of rank 0 are scalars.
    results: tuple[int | None, ...]
    single: bool = False  # return the only item, not a list
