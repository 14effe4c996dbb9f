"""The shuffle buffer, which with a seed gives TensorFlow's order."""

from __future__ import annotations

import itertools
import os
from functools import lru_cache

import numpy as np

from graphjit.data.readers import END, Items, Reader, Source, Waiting
from graphjit.ir import Array
from graphjit.ir.philox import philox

Seeds = tuple[int, int]
_PASSES_AT_ONCE = 128


def shuffled(source: Source, window: int, seeds: Seeds, reshuffle: bool) -> Source:
    """Two zeros for `seeds` mean none."""
    if not any(seeds):
        seeds = int.from_bytes(os.urandom(4)), int.from_bytes(os.urandom(4))
    source, passes = source.unbatched_rows(), itertools.count()

    def open() -> Reader:
        group, place = divmod(next(passes), _PASSES_AT_ONCE)
        own = _seeds_of_passes(seeds, group)[place] if reshuffle else seeds
        return Shuffling(source.open(), window, own, holds_numbers=source.table is not None)

    return Source(open, source.table)


@lru_cache(16)
def _seeds_of_passes(seeds: Seeds, group: int) -> list[Seeds]:
    """Each pass takes the next two words of the dataset's own stream."""
    draws = np.arange(2 * _PASSES_AT_ONCE, dtype=np.uint64) + 2 * _PASSES_AT_ONCE * group
    words = philox(draws // 4, (draws % 4).astype(np.uint32), *np.array(seeds, np.uint32))
    return list(zip(words[::2].tolist(), words[1::2].tolist(), strict=True))


class Shuffling:
    """Each item that it gives is a random one of the `window` that have waited longest."""

    def __init__(self, items: Reader, window: int, seeds: Seeds, holds_numbers: bool) -> None:
        from graphjit.runtime.batches import deal  # it imports LLVM

        self._items: Waiting | None = Waiting(items)
        self._window, self._seeds, self._deal = window, seeds, deal
        self._pool: Array = np.empty(0, np.int64 if holds_numbers else object)
        self._start = self._end = self._draws = 0

    def read(self, most: int) -> Items:
        while self._items and (lacking := self._window + most - 1 - self._end + self._start) > 0:
            if count := len(items := self._items.peek(lacking)):
                self._append(items)
                self._items.drop(count)
                self._end += count
            else:
                self._items = None
        waiting = self._pool[self._start : self._end]
        if not (count := min(most, len(waiting))):
            return END
        self._deal(waiting, count, self._window, self._draws, *self._seeds)
        dealt = waiting[:count]
        if waiting.dtype == object:
            dealt, waiting[:count] = dealt.tolist(), None
        self._start, self._draws = self._start + count, self._draws + count
        return dealt

    def _append(self, items: Items) -> None:
        """Copies `items` to just beyond the end."""
        count, waiting = len(items), self._pool[self._start : self._end]
        if self._end + count > len(self._pool):
            pool = np.empty(2 * len(waiting) + count, waiting.dtype)
            pool[: len(waiting)] = waiting
            self._pool, self._start, self._end = pool, 0, len(waiting)
        new = np.fromiter(items, object, count) if waiting.dtype == object else items
        self._pool[self._end : self._end + count] = new
