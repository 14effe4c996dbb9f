"""The orders in which queues give up their elements."""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphjit.ir.philox import philox
from graphjit.ops.random.streams import first_state

Element: TypeAlias = Sequence[Any]  # an array or a scalar for each component
_WORDS_AT_ONCE = 4096


class Fifo:
    def __init__(self) -> None:
        self.items: Any = deque()

    def add(self, elements: Iterable[Element]) -> None:
        self.items.extend(elements)

    def spare(self, wanted: int) -> int:
        """How many elements may go to one who wants so many, while the queue is open."""
        return len(self.items)

    def take(self) -> Element:
        element: Element = self.items.popleft()
        return element

    def put_back(self, elements: Sequence[Element]) -> None:
        self.items.extendleft(reversed(elements))


class Shuffled(Fifo):
    """With seeds, it draws as TensorFlow does."""

    def __init__(self, min_after_dequeue: int, seed: int, seed2: int) -> None:
        self.items, self._least, self._words = [], min_after_dequeue, _words(seed, seed2)

    def spare(self, wanted: int) -> int:
        return len(self.items) - self._least

    def take(self) -> Element:
        items = self.items
        place = next(self._words) % len(items)
        element: Element = items[place]
        items[place] = items[-1]
        items.pop()
        return element

    def put_back(self, elements: Sequence[Element]) -> None:
        self.add(reversed(elements))


def _words(seed: int, seed2: int) -> Iterator[int]:
    state = first_state(seed, seed2)

    def run_from(start: int) -> Any:
        draws = np.arange(start, start + _WORDS_AT_ONCE, dtype=np.uint64)
        places = (draws % 4).astype(np.uint32)
        return philox(draws // 4, places, state["key"], state["stream"]).tolist()

    return itertools.chain.from_iterable(map(run_from, itertools.count(0, _WORDS_AT_ONCE)))


class Prioritised(Fifo):
    """The lowest first component first, and among equals the oldest."""

    def __init__(self) -> None:
        self.items, self._arrivals = [], itertools.count()

    def add(self, elements: Iterable[Element]) -> None:
        for element in elements:
            heapq.heappush(self.items, (int(element[0]), next(self._arrivals), element))

    def spare(self, wanted: int) -> int:
        """A batch is taken all at once, so that it is sorted."""
        return wanted if wanted <= len(self.items) else 0

    def take(self) -> Element:
        element: Element = heapq.heappop(self.items)[-1]
        return element

    def put_back(self, elements: Sequence[Element]) -> None:
        self.add(elements)
