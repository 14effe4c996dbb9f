"""What the steps of one session share."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager


class Resources:
    def __init__(self, threads: int = 0) -> None:
        """`threads` limits the threads of a step; 0 means all that the process may use."""
        self.threads = threads
        self.steps_run = 0  # calls of native steps that matched their feeds
        self._lock = threading.Lock()

    def writing(self) -> AbstractContextManager[object]:
        """The lock that a step holds while it updates state. It is not reentrant."""
        return self._lock
