"""Time limits on runs. Each thread has its own, which also binds any run nested in another."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from graphjit.errors import DeadlineExceededError


class _Limit(threading.local):
    end = math.inf
    milliseconds = 0


_limit = _Limit()


def check() -> None:
    """Called wherever a run can stop with its variables unchanged."""
    if monotonic() > _limit.end:
        message = f"The run passed its time limit of {_limit.milliseconds} ms"
        raise DeadlineExceededError(None, None, message)


def acquire(lock: threading.Lock) -> None:
    """Waits for `lock` until the time limit, or Ctrl-C."""
    while not lock.acquire(timeout=min(max(_limit.end - monotonic(), 0), threading.TIMEOUT_MAX)):
        check()


@contextmanager
def within(milliseconds: int) -> Iterator[None]:
    """Zero or less sets no limit."""
    outer = _limit.end, _limit.milliseconds
    try:
        if milliseconds > 0:
            _limit.end, _limit.milliseconds = min(
                outer, (monotonic() + milliseconds / 1000, milliseconds)
            )
        yield
    finally:
        _limit.end, _limit.milliseconds = outer


@contextmanager
def paused() -> Iterator[None]:
    """For compiling, which would fail a first run under a limit that suits all the others."""
    started = monotonic()
    try:
        yield
    finally:
        _limit.end += monotonic() - started
