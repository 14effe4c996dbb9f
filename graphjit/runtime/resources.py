"""What the steps of one session share: a lock, a count of runs, and memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from graphjit.ir import Array
from graphjit.runtime import layout
from graphjit.runtime.arrays import Recycler
from graphjit.runtime.residence import Residence


class Resources:
    def __init__(self, threads: int = 0, poll: Callable[[], None] = lambda: None) -> None:
        """`threads` limits the threads of a step; 0 means all that the process may use.

        A native loop calls `poll` every few milliseconds, on the thread that runs the step. That
        lets Python handle signals, and an exception ends the run with the state unchanged.
        """
        self.threads, self.poll = threads, poll
        self.lock = threading.Lock()
        self.counter = np.zeros(1, np.int64)
        self.arenas: list[Array] = []  # one for each run that has overlapped with others
        self.results = Recycler()
        self.residence: Residence | None = None  # once a GPU is in use

    @property
    def steps_run(self) -> int:
        """The calls of native steps that matched their feeds."""
        return int(self.counter[0])

    def writing(self) -> AbstractContextManager[object]:
        """The lock that a step holds while it updates state. It is not reentrant."""
        return self.lock

    @contextmanager
    def on_host(self, arrays: Collection[Array], written: Collection[Array] = ()) -> Iterator[None]:
        """Holds that lock, with these arrays of state up to date."""
        with self.residence.lock if self.residence else nullcontext(), self.lock:
            if self.residence:
                self.residence.bring_to_host([*arrays, *written], written)
            yield

    def new_arena(self, size: int) -> Array:
        """An arena marked as in use. It replaces the idle ones, which were too small."""
        self.arenas[:] = [arena for arena in self.arenas if arena[layout.IN_USE]]
        size += size // 8  # so that slowly growing batches do not allocate on every run
        arena = np.empty(layout.ARENA_WORDS + (size + layout.ALIGNMENT) // 8 + 1, np.int64)
        arena[layout.IN_USE], arena[layout.CAPACITY] = 1, size
        self.arenas.append(arena)
        return arena
