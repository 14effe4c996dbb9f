"""A dict of bounded size that drops the entry least recently used."""

from __future__ import annotations

from collections import OrderedDict
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Lru(OrderedDict[Key, Item]):
    """Threads may `find` freely, but must hold a lock to `keep` or to iterate."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def find(self, key: Key) -> Item | None:
        try:
            self.move_to_end(key)
            return self[key]
        except KeyError:
            return None

    def keep(self, key: Key, item: Item) -> Item:
        self[key] = item
        if len(self) > self.capacity:
            self.popitem(last=False)
        return item
