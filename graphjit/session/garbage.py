"""Holds Python's cycle collector back while a program is made.

Lowering and planning allocate objects by the hundred thousand, and keep most. At its usual pace the
collector would walk the user's whole heap meanwhile, which can take longer than the planning does.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 200_000  # between collections, so that garbage stays bounded
_holding = threading.Lock()


@contextmanager
def rarely_collected() -> Iterator[None]:
    """The setting is the process's, so only the first to arrive changes and restores it."""
    if not _holding.acquire(blocking=False):
        yield
        return
    youngest, *older = gc.get_threshold()
    try:
        gc.set_threshold(youngest and max(youngest, _ALLOCATIONS), *older)  # 0 means never
        yield
    finally:
        gc.set_threshold(youngest, *older)
        _holding.release()
