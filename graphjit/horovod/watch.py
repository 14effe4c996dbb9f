"""A thread that ends the job when this rank waits in a collective that will never be joined.

A process whose main thread has ended lives on while its other threads do, and tells MPI nothing.
"""

from __future__ import annotations

import _thread
import math
import os
import threading
import time
from collections.abc import Callable

from mpi4py import MPI

from graphjit.horovod.endings import abort

STALL_LIMIT = "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"
SECONDS_BETWEEN_LOOKS = 0.25
SECONDS_OF_GRACE = 1  # for a collective that the other rank has only just left


class Watch:
    def __init__(self, communicator: MPI.Intracomm, meeting: Callable[[], int | None]) -> None:
        """`meeting` gives the number of the collective that this rank is in, if any."""
        self._ranks, self._meeting = communicator.Dup(), meeting
        self._limit = max(float(os.environ.get(STALL_LIMIT, 0)), 0) or math.inf
        self._farewells: list[MPI.Request] = []  # sent once the main thread has ended
        self._looking, self._is_on = threading.Lock(), True
        if communicator.size > 1 and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            # Unknown to `threading`, since some programs join every thread that it lists.
            _thread.start_new_thread(self._watch, ())

    def stop(self) -> None:
        with self._looking:
            self._is_on = False

    def collect_farewells(self) -> None:
        """For all ranks to call once they have stopped: MPI complains of unread messages."""
        for rank, has_sent in enumerate(self._ranks.allgather(bool(self._farewells))):
            if has_sent:
                self._ranks.recv(source=rank)
        MPI.Request.waitall(self._farewells)

    def _watch(self) -> None:
        latest, since = None, 0.0
        while self._is_on:
            meeting = self._meeting()
            if meeting is None or meeting != latest:
                latest, since = meeting, time.monotonic()
            with self._looking:
                if self._is_on:
                    self._look(time.monotonic() - since)
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def _look(self, waited: float) -> None:
        ranks, farewell = self._ranks, MPI.Status()
        if waited > self._limit:
            abort(MPI, f"Rank {ranks.rank} has waited in a collective past {STALL_LIMIT}")
        # If no rank has a main thread left, the program means its other threads to do the work.
        if not threading.main_thread().is_alive():
            self._farewells = self._farewells or [ranks.isend(None, n) for n in range(ranks.size)]
        elif waited > SECONDS_OF_GRACE and ranks.iprobe(status=farewell):
            problem = f"The main thread of rank {farewell.source} has finished"
            abort(MPI, f"{problem} without the collective that rank {ranks.rank} is in")
