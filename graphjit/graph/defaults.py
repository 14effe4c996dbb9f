"""Each thread's stacks of default graphs and default sessions."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

__all__ = ["get_default_session"]

T = TypeVar("T")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


stacks = _Stacks()


@contextmanager
def pushed(stack: list[T], item: T) -> Iterator[T]:
    stack.append(item)
    try:
        yield item
    finally:
        # Interactive sessions close in any order, so the item need not be on top.
        del stack[len(stack) - 1 - stack[::-1].index(item)]


def get_default_session() -> Any:
    return stacks.sessions[-1] if stacks.sessions else None
