"""A dataset at run time: a Source, and a Reader for each pass over it.

A reader gives *items*. Most often they are a list of elements, each a sequence with an array or a
scalar for each tensor. But for as long as a pipeline only chooses among the rows of arrays, the
items are an array of row numbers. These are worked on in bulk, and no data moves until the end.

Readers are classes, not generators, so that they go on after an exception or Ctrl-C. Python takes
Ctrl-C only at a call or the end of a trip. So that it loses nothing, a reader keeps what it has
read in a Waiting until the work on it is done, and makes no call once it has let go.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from graphjit.errors import InvalidArgumentError, OpError
from graphjit.ir import Array
from graphjit.ops.callbacks import boxed
from graphjit.session import deadlines

Element: TypeAlias = Sequence[Any]
Items: TypeAlias = Any  # a list of elements, or an array of row numbers
T = TypeVar("T")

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
    parts: Sequence[Source] = ()  # where it gives the elements of these in turn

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


def concatenated(parts: Sequence[Source]) -> Source:
    """One reader serves a whole tree of these, which a loop may make thousands deep."""

    def open() -> Reader:
        leaves, pending = [], [*reversed(parts)]
        while pending:
            if (source := pending.pop()).parts:
                pending += reversed(source.parts)
            else:
                leaves.append([source])
        return Flattening(Listing(leaves), lambda leaf: leaf[0])

    return Source(open, parts=parts)


class Waiting:
    """The items that have been read, but not yet dealt with."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self.items = reader, END

    def peek(self, most: int) -> Items:
        """As a read, but the items stay until they are dropped."""
        if not len(self.items):
            deadlines.check()
            self.items = self._reader.read(most)
        return self.items[:most]

    def drop(self, count: int) -> None:
        self.items = self.items[count:]

    def apply(self, function: Callable[[Element], T]) -> T:
        """`function` of the first element, which an error uses up too, but Ctrl-C does not."""
        try:
            result = function(self.items[0])
        except Exception:
            self.drop(1)
            raise
        self.drop(1)
        return result


class Counting:
    def __init__(self, count: int) -> None:
        self._next, self._count = 0, count

    def read(self, most: int) -> Items:
        numbers = np.arange(self._next, min(self._next + most, self._count), dtype=np.int64)
        self._next += numbers.size
        return numbers


class Gathering:
    """Turns row numbers into elements."""

    def __init__(self, numbers: Reader, table: Table) -> None:
        self._numbers, self._columns = Waiting(numbers), table.columns
        self._ahead = max(min(_BYTES_AHEAD // (table.item_bytes or 1), _ITEMS_AHEAD), 1)
        self._ready: list[Element] = []

    def read(self, most: int) -> Items:
        if not self._ready and len(numbers := self._numbers.peek(self._ahead)):
            columns = [column(numbers) for column in self._columns]
            ready: list[Element] = list(zip(*columns, strict=True))
            self._numbers.drop(len(numbers))
            self._ready = ready
        elements = self._ready[:most]
        del self._ready[:most]
        return elements


class RowBatches:
    """Groups row numbers. It reads on from a short answer only to finish its first batch."""

    def __init__(self, numbers: Reader, size: int, drop_remainder: bool) -> None:
        self._numbers, self._size, self._drop_remainder = Waiting(numbers), size, drop_remainder
        self._begun: Array = np.empty(0, np.int64)

    def read(self, most: int) -> Items:
        size, waiting = self._size, self._numbers
        if not len(self._begun) and (count := len(waiting.peek(most * size)) // size):
            batches = waiting.items[: count * size].reshape(count, size)
            waiting.drop(count * size)
            return batches
        while len(self._begun) < size and len(more := waiting.peek(size - len(self._begun))):
            begun = np.concatenate([self._begun, more])
            waiting.drop(len(more))
            self._begun = begun
        batch, self._begun = self._begun, self._begun[:0]
        return batch[None] if batch.size >= (size if self._drop_remainder else 1) else END


class Batches:
    """Groups elements. `joins` has a function for each tensor, from its values to their batch."""

    def __init__(
        self, elements: Reader, size: int, drop_remainder: bool, joins: Sequence[Callable[..., Any]]
    ) -> None:
        self._elements, self._size, self._joins = elements, size, joins
        self._least = size if drop_remainder else 1
        self._begun: list[Element] = []

    def read(self, most: int) -> Items:
        try:
            batches = self._finish()
        except Exception:
            self._begun = []
            raise
        self._begun = []
        return batches

    def _finish(self) -> Items:
        begun = self._begun
        while len(begun) < self._size and (more := self._elements.read(self._size - len(begun))):
            begun += more
        if len(begun) < self._least:
            return END
        columns = zip(*begun, strict=True)
        return [[join(values) for join, values in zip(self._joins, columns, strict=True)]]


class Taking:
    def __init__(self, items: Reader, count: int) -> None:
        self._items, self._left = Waiting(items), count

    def read(self, most: int) -> Items:
        items = self._items.peek(min(most, self._left)) if self._left else END
        self._items.drop(count := len(items))
        self._left -= count
        return items


class Skipping:
    """Skips `count` items at the start, and `gap` after each one that it gives."""

    def __init__(self, items: Reader, count: int, gap: int = 0) -> None:
        self._items, self._left, self._gap = Waiting(items), count, gap

    def read(self, most: int) -> Items:
        while self._left:
            if not (skipped := len(self._items.peek(min(self._left, _SKIPPED_AT_ONCE)))):
                return END
            self._items.drop(skipped)
            self._left -= skipped
        stride = self._gap + 1
        items = self._items.peek((most - 1) * stride + 1)
        self._items.drop(count := len(items))
        self._left = -count % stride
        return items[::stride]


class Repeating:
    """A negative `count` never ends, unless a pass is empty."""

    def __init__(self, source: Source, count: int) -> None:
        self._open, self._left = source.open, count
        self._pass: Waiting | None = None
        self._is_fresh = False  # the pass has given nothing yet

    def read(self, most: int) -> Items:
        while not (self._pass and len(items := self._pass.peek(most))):
            if not self._left or (self._is_fresh and self._left < 0):
                return END
            self._pass, self._left, self._is_fresh = Waiting(self._open()), self._left - 1, True
        self._pass.drop(len(items))
        self._is_fresh = False
        return items


class Flattening:
    """Reads in turn the source that `expand` gives for each element."""

    def __init__(self, elements: Reader, expand: Callable[[Element], Source]) -> None:
        self._elements, self._expand = Waiting(elements), expand
        self._inner: Reader | None = None

    def read(self, most: int) -> Items:
        while not (self._inner and (items := self._inner.read(most))):
            if not self._elements.peek(1):
                return END
            self._inner = self._elements.apply(lambda x: self._expand(x).elements().open())
        return items


class Interleaving:
    """Takes `block` items in turn from each of `cycle` sources, and replaces those that end."""

    def __init__(
        self, elements: Reader, expand: Callable[[Element], Source], cycle: int, block: int
    ) -> None:
        self._elements, self._expand, self._block = Waiting(elements), expand, block
        self._cycle, self._turn, self._given = cycle, 0, 0
        self._open: dict[int, Reader] = {}  # by turn

    def read(self, most: int) -> Items:
        while self._open or self._elements.peek(1):
            if self._turn not in self._open and self._elements.peek(1):
                inner = self._elements.apply(lambda x: self._expand(x).elements().open())
                self._open[self._turn] = inner
            if self._turn in self._open and self._given < self._block:
                if items := self._open[self._turn].read(1):
                    self._given += 1
                    return items
                del self._open[self._turn]
            self._turn, self._given = (self._turn + 1) % self._cycle, 0
        return END


class Grouping:
    """Each element starts with its key, and the size of that key's groups.

    It gives a key and a Source as each group fills up, and at the end those that have not.
    """

    def __init__(self, elements: Reader) -> None:
        self._elements = Waiting(elements)
        self._groups: dict[int, list[Element]] = {}

    def read(self, most: int) -> Items:
        while self._elements.peek(1):
            if (key := self._elements.apply(self._add)) is not None:
                return self._give(key)
        return self._give(min(self._groups)) if self._groups else END

    def _add(self, element: Element) -> int | None:
        key, size, *rest = element
        if size <= 0:
            raise InvalidArgumentError(None, None, f"A window's size must be positive, not {size}")
        (group := self._groups.setdefault(int(key), [])).append(rest)
        return int(key) if len(group) >= size else None

    def _give(self, key: int) -> Items:
        return [[np.int64(key), boxed(Source(partial(Listing, self._groups.pop(key))))]]


class Forgiving:
    """Passes over the elements that fail."""

    def __init__(self, items: Reader) -> None:
        self._items = items

    def read(self, most: int) -> Items:
        while True:
            try:
                return self._items.read(most)
            except OpError:
                deadlines.check()


class Listing:
    def __init__(self, elements: Sequence[Element]) -> None:
        self._elements, self._next = elements, 0

    def read(self, most: int) -> Items:
        first, self._next = self._next, min(self._next + most, len(self._elements))
        return self._elements[first : self._next]


class Mapping:
    """One element at a time, so that the function's effects and errors come when TF's do."""

    def __init__(self, elements: Reader, function: Callable[[Element], Element]) -> None:
        self._elements, self._function = Waiting(elements), function

    def read(self, most: int) -> Items:
        return [self._elements.apply(self._function)] if self._elements.peek(1) else END


class Filtering:
    def __init__(self, elements: Reader, keeps: Callable[[Element], Any]) -> None:
        self._elements, self._keeps = Waiting(elements), keeps

    def read(self, most: int) -> Items:
        while (elements := self._elements.peek(1)) and not self._elements.apply(self._keeps):
            pass
        return elements


class Zipping:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._readers = [source.elements().open() for source in sources]
        self._begun: list[Element] = []

    def read(self, most: int) -> Items:
        for reader in self._readers[len(self._begun) :]:
            try:
                elements = reader.read(1)
            except Exception:
                self._begun = []
                raise
            if not elements:
                return END
            self._begun += elements
        joined, self._begun = [value for element in self._begun for value in element], []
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
        self._items, self._cache = Waiting(items), cache
        self._runs: list[Items] = []

    def read(self, most: int) -> Items:
        if count := len(items := self._items.peek(most)):
            self._items.drop(count)
            self._runs += [items]
        else:
            self._cache.runs = self._runs
        return items


class _Replaying:
    def __init__(self, runs: Sequence[Items]) -> None:
        self._runs, self._rest = Listing(runs), END

    def read(self, most: int) -> Items:
        run = self._rest if len(self._rest) else (self._runs.read(1) or [END])[0]
        self._rest = run[most:]
        return run[:most]
