"""A dataset at run time: a Source, and a Reader for each pass over it.

A reader gives *items*. Most often they are a list of elements, each a sequence with an array or a
scalar for each tensor. But for as long as a pipeline only chooses among the rows of arrays, the
items are an array of row numbers. These are worked on in bulk, and no data moves until the end.

Readers are classes, not generators, so that they go on after an exception or Ctrl-C.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from graphjit.ir import Array

Element: TypeAlias = Sequence[Any]
Items: TypeAlias = Any  # a list of elements, or an array of row numbers

END: Items = ()
_BYTES_AHEAD = 128 << 10  # rows are gathered this far ahead, and are then still in cache
_ITEMS_AHEAD = 256
_SKIPPED_AT_ONCE = 4096


class Reader(Protocol):
    def read(self, most: int) -> Items:
        """At least one item and up to `most`, or none at the end and from then on."""


@dataclass(frozen=True)
class Table:
    """The arrays that row numbers refer to."""

    columns: Sequence[Callable[[Array], Array]]  # each gives the rows that have these numbers
    item_bytes: int
    batched: bool = False  # an item is a vector of row numbers


@dataclass(frozen=True)
class Source:
    """The value of a dataset's tensor."""

    open: Callable[[], Reader]
    table: Table | None = None  # where its items are row numbers
    rows: int | None = None  # where they are just 0, 1, 2 and so on, how many

    def through(self, reader: Callable[..., Reader], *arguments: Any) -> Source:
        """A source with the same kind of items."""
        return Source(lambda: reader(self.open(), *arguments), self.table)

    def elements(self) -> Source:
        if self.table is None:
            return self
        return replace(self.through(Gathering, self.table), table=None)

    def unbatched_rows(self) -> Source:
        """This with items that are elements or single numbers."""
        return self.elements() if self.table and self.table.batched else self


def rows_of(table: Table, count: int) -> Source:
    return Source(partial(Counting, count), table, count)


def slices_of(arrays: Sequence[Array]) -> Source:
    """Raises ValueError unless the arrays are of one length."""
    shapes = [np.shape(array) for array in arrays]
    if () in shapes or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(f"the tensors must agree in their first dimension, but are {shapes}")
    row_bytes = sum(array[:1].nbytes for array in arrays)
    return rows_of(Table([partial(x.take, axis=0) for x in arrays], row_bytes), len(arrays[0]))


def read_exactly(reader: Reader, count: int) -> list[Element]:
    """Fewer elements only at the end."""
    elements: list[Element] = []
    while len(elements) < count and (more := reader.read(count - len(elements))):
        elements += more
    return elements


class Counting:
    def __init__(self, count: int) -> None:
        self._next, self._count = 0, count

    def read(self, most: int) -> Items:
        first, self._next = self._next, min(self._next + most, self._count)
        return np.arange(first, self._next, dtype=np.int64)


class Gathering:
    """Turns row numbers into elements."""

    def __init__(self, numbers: Reader, table: Table) -> None:
        self._numbers, self._columns = numbers, table.columns
        self._ahead = max(min(_BYTES_AHEAD // (table.item_bytes or 1), _ITEMS_AHEAD), 1)
        self._ready: list[Element] = []

    def read(self, most: int) -> Items:
        if not self._ready and len(numbers := self._numbers.read(self._ahead)):
            self._ready = list(zip(*[column(numbers) for column in self._columns], strict=True))
        elements = self._ready[:most]
        del self._ready[:most]
        return elements


class RowBatches:
    """Groups row numbers. It reads on from a short answer only to finish its first batch."""

    def __init__(self, numbers: Reader, size: int, drop_remainder: bool) -> None:
        self._numbers, self._size, self._drop_remainder = numbers, size, drop_remainder
        self._rest = END

    def read(self, most: int) -> Items:
        size = self._size
        numbers = self._rest if len(self._rest) else self._numbers.read(most * size)
        while 0 < len(numbers) < size and len(more := self._numbers.read(size - len(numbers))):
            numbers = np.concatenate([numbers, more])
        if whole := min(len(numbers) // size, most) * size:
            self._rest = numbers[whole:]
            return numbers[:whole].reshape(-1, size)
        self._rest = END
        return END if self._drop_remainder or not len(numbers) else numbers[None]


class Batches:
    """Groups elements. `joins` has a function for each tensor, from its values to their batch."""

    def __init__(
        self, elements: Reader, size: int, drop_remainder: bool, joins: Sequence[Callable[..., Any]]
    ) -> None:
        self._elements, self._size, self._joins = elements, size, joins
        self._least = size if drop_remainder else 1

    def read(self, most: int) -> Items:
        elements = read_exactly(self._elements, self._size)
        if len(elements) < self._least:
            return END
        columns = zip(*elements, strict=True)
        return [[join(values) for join, values in zip(self._joins, columns, strict=True)]]


class Taking:
    def __init__(self, items: Reader, count: int) -> None:
        self._items, self._left = items, count

    def read(self, most: int) -> Items:
        items = self._items.read(min(most, self._left)) if self._left else END
        self._left -= len(items)
        return items


class Skipping:
    """Skips `count` items at the start, and `gap` after each one that it gives."""

    def __init__(self, items: Reader, count: int, gap: int = 0) -> None:
        self._items, self._left, self._gap = items, count, gap

    def read(self, most: int) -> Items:
        while self._left:
            if not (skipped := len(self._items.read(min(self._left, _SKIPPED_AT_ONCE)))):
                return END
            self._left -= skipped
        stride = self._gap + 1
        items = self._items.read((most - 1) * stride + 1)
        self._left = -len(items) % stride
        return items[::stride]


class Repeating:
    """A negative `count` never ends, unless a pass is empty."""

    def __init__(self, source: Source, count: int) -> None:
        self._open, self._left = source.open, count
        self._pass: Reader | None = None

    def read(self, most: int) -> Items:
        if self._pass and len(items := self._pass.read(most)):
            return items
        while self._left:
            self._pass, self._left = self._open(), self._left - 1
            if len(items := self._pass.read(most)):
                return items
            self._left = max(self._left, 0)
        return END


class Flattening:
    """Reads in turn the source that `expand` gives for each element."""

    def __init__(self, elements: Reader, expand: Callable[[Element], Source]) -> None:
        self._elements, self._expand = elements, expand
        self._inner: Reader | None = None

    def read(self, most: int) -> Items:
        while not (self._inner and (items := self._inner.read(most))):
            if not (outer := self._elements.read(1)):
                return END
            self._inner = self._expand(outer[0]).elements().open()
        return items


class Listing:
    def __init__(self, elements: Sequence[Element]) -> None:
        self._elements, self._next = elements, 0

    def read(self, most: int) -> Items:
        elements = self._elements[self._next : self._next + most]
        self._next += len(elements)
        return elements


class Mapping:
    """One element at a time, so that the function's effects and errors come when TF's do."""

    def __init__(self, elements: Reader, function: Callable[[Element], Element]) -> None:
        self._elements, self._function = elements, function

    def read(self, most: int) -> Items:
        elements = self._elements.read(1)
        return [self._function(elements[0])] if elements else END


class Filtering:
    def __init__(self, elements: Reader, keeps: Callable[[Element], Any]) -> None:
        self._elements, self._keeps = elements, keeps

    def read(self, most: int) -> Items:
        while (elements := self._elements.read(1)) and not self._keeps(elements[0]):
            pass
        return elements


class Zipping:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._readers = [source.elements().open() for source in sources]

    def read(self, most: int) -> Items:
        joined: list[Any] = []
        for reader in self._readers:
            if not (elements := reader.read(1)):
                self._readers = [reader]
                return END
            joined += elements[0]
        return [joined]


class Cache:
    """Keeps the items of the first pass that reaches the end."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.runs: list[Items] | None = None

    def open(self) -> Reader:
        return _Recording(self._source.open(), self) if self.runs is None else _Replaying(self.runs)


class _Recording:
    def __init__(self, items: Reader, cache: Cache) -> None:
        self._items, self._cache = items, cache
        self._runs: list[Items] = []

    def read(self, most: int) -> Items:
        if len(items := self._items.read(most)):
            self._runs.append(items)
        else:
            self._cache.runs = self._runs
        return items


class _Replaying:
    def __init__(self, runs: Sequence[Items]) -> None:
        self._runs, self._rest = iter(runs), END

    def read(self, most: int) -> Items:
        run = self._rest if len(self._rest) else next(self._runs, END)
        self._rest = run[most:]
        return run[:most]
