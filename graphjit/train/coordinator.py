"""Coordinator, which stops a set of threads together, and LooperThread."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from graphjit import logging
from graphjit.errors import OutOfRangeError

__all__ = ["Coordinator", "LooperThread"]

_LOOK_SECS = 1.0  # how soon `join` sees a stop while it waits for a thread


class Coordinator:
    """The first thread to request a stop may give an exception, which `join` raises."""

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        given = clean_stop_exception_types
        self._clean_types = (OutOfRangeError,) if given is None else tuple(given)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._error: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception, or the result of `sys.exc_info()`."""
        error = ex[1] if isinstance(ex, tuple) else ex
        if isinstance(error, self._clean_types):
            error = None
        if not isinstance(error, BaseException | None):
            error = ValueError(f"`ex` must be an exception or sys.exc_info(), not {ex!r}")
        with self._lock:
            if self.joined and error is not None:  # there is no later `join` to raise it
                raise error
            if not self._stop.is_set():
                if error is not None:
                    logging.info("Error reported to Coordinator: %r", error)
                self._error = error
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self.joined, self._error = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for `threads` and the registered ones, but after a stop only for a time."""
        with self._lock:
            alive = [x for x in self._threads.union(threads or ()) if x.is_alive()]
        for thread in alive:
            while thread.is_alive() and not self.should_stop():
                thread.join(_LOOK_SECS)
        end = time.monotonic() + stop_grace_period_secs
        for thread in alive:
            thread.join(min(max(end - time.monotonic(), 0), threading.TIMEOUT_MAX))
        with self._lock:
            self.joined, self._threads = True, set()
        self.raise_requested_exception()
        if names := " ".join(thread.name for thread in alive if thread.is_alive()):
            problem = f"Coordinator stopped with threads still running: {names}"
            if not ignore_live_threads:
                raise RuntimeError(problem)
            logging.info(problem)

    def raise_requested_exception(self) -> None:
        if self._error is not None:
            raise self._error


class LooperThread(threading.Thread):
    """Calls `target`, or a subclass's `run_loop`, at intervals until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Iterable[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"`coord` must be a Coordinator, not {coord!r}")
        if target is None and (args or kwargs):
            raise ValueError("`args` and `kwargs` need a `target`")
        super().__init__(daemon=True)
        self._coord, self._interval = coord, timer_interval_secs or 0
        self._call = target, tuple(args or ()), kwargs or {}
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Iterable[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        """A thread that has started."""
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(due - time.monotonic()):
                due += self._interval
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """For a subclass: called once, first."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)

    def stop_loop(self) -> None:
        """For a subclass: called once, after a stop."""
