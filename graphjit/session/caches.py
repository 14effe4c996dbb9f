"""The two kinds of table in which a session keeps its work."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, TypeVar

from graphjit.runtime.calling import Step

Key = TypeVar("Key")
Item = TypeVar("Item")

_RECENT_STEPS = 4


class Lru(OrderedDict[Key, Item]):
    """A dict that drops its least recently used entry when full. Only `find` is thread-safe."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def find(self, key: Key) -> Item | None:
        try:
            self.move_to_end(key)
            return self[key]
        except (KeyError, TypeError):  # an unhashable key is for the caller to refuse
            return None

    def keep(self, key: Key, item: Item) -> Item:
        self[key] = item
        if len(self) > self.capacity:
            self.popitem(last=False)
        return item


class Shortcuts:
    """The steps that lately served each set of fetches. A step checks the feeds itself."""

    def __init__(self) -> None:
        self.single: dict[Hashable, Step] = {}  # the latest for a fetch
        self.lists: dict[Hashable, Step] = {}  # the latest for a tuple of fetches
        self._recent: dict[Hashable, tuple[Step, ...]] = {}
        self.lock = threading.RLock()

    def run(self, leaves: tuple[Any, ...], single: bool, feed_dict: Any) -> Any:
        """The results, or NotImplemented if no step takes these feeds."""
        try:
            steps = self._recent[leaves, single]
        except (KeyError, TypeError):
            return NotImplemented
        for step in steps:
            if (results := step(feed_dict)) is not NotImplemented:
                if len(steps) > 1:
                    with self.lock:  # a step that another thread has dropped must stay dropped
                        if self._recent.get((leaves, single)) is steps:
                            self._put_first(leaves, single, step)
                return results
        return NotImplemented

    def add(self, leaves: tuple[Any, ...], single: bool, step: Step) -> None:
        with self.lock:
            others = self._recent.get((leaves, single), ())
            self._recent[leaves, single] = (step, *others[: _RECENT_STEPS - 1])
            self._put_first(leaves, single, step)

    def _put_first(self, leaves: tuple[Any, ...], single: bool, step: Step) -> None:
        if single:
            self.single[leaves[0]] = step
        else:
            self.lists[leaves] = step

    def clear(self) -> None:
        with self.lock:
            for table in (self._recent, self.single, self.lists):
                table.clear()
