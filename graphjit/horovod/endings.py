"""Makes one rank's failure end the whole job, where mpiexec alone would let the others wait."""

from __future__ import annotations

import contextlib
import faulthandler
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from typing import Any

_LAUNCHED_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # from MPICH's mpiexec, and Open MPI's
_SECONDS_TO_START = 120
_SECONDS_TO_FORWARD_OUTPUT = 0.1
_STANDARD_ERROR = 2


def ranks_launched() -> int:
    return max(int(os.environ.get(name, 1)) for name in _LAUNCHED_SIZES)


@contextlib.contextmanager
def time_limit_on_start() -> Iterator[None]:
    """MPICH's mpiexec overlooks a rank that ends before it starts MPI.

    MPI starts with the GIL held, so the watchdog cannot be a thread of Python's.
    """
    seconds = float(os.environ.get("HOROVOD_START_TIMEOUT", _SECONDS_TO_START))
    with contextlib.ExitStack() as cleanup:
        if ranks_launched() > 1:
            faulthandler.dump_traceback_later(seconds, file=_STANDARD_ERROR, exit=True)
            cleanup.callback(faulthandler.cancel_dump_traceback_later)
        yield


def take_over_endings(mpi: Any) -> None:
    """Covers the ways out of a process that `atexit` does not, or reaches too late."""
    exit_at_once, process, rank = inspect.unwrap(os._exit), os.getpid(), mpi.COMM_WORLD.rank
    # The other ranks may be far from their next collective, or this one's threads never end.
    _on_exception(partial(abort, mpi, f"Rank {rank} failed"))

    def leave(status: int) -> None:
        """MPICH's mpiexec would kill the other ranks without a word, and might report success."""
        if os.getpid() == process and not mpi.Is_finalized():
            if status or threading.current_thread() is not threading.main_thread():
                abort(mpi, f"Rank {rank} called os._exit({status})", status or 1)
            mpi.Finalize()
        exit_at_once(status)

    vars(os).update(_exit=update_wrapper(leave, exit_at_once))


def say_last_words(rank: int) -> None:
    """A rank that waits to finish may be aborted, and `finally: hvd.shutdown()` hide the cause."""
    if isinstance(error := sys.exception(), Exception):
        _say(f"Rank {rank} is shutting down after {type(error).__name__}: {error}")
    _flush_output()


def abort(mpi: Any, reason: str, status: int = 1) -> None:
    if not mpi.Is_finalized():
        _announce(reason)
        mpi.COMM_WORLD.Abort(status)


def _die() -> None:
    """Before MPI starts, it is a death by a signal that mpiexec notices."""
    _announce("A rank failed")
    signal.raise_signal(signal.SIGKILL)


def _announce(reason: str) -> None:
    _say(f"{reason}, which ends the job.")
    _flush_output()
    time.sleep(_SECONDS_TO_FORWARD_OUTPUT)


def _say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(text, file=sys.stderr, flush=True)


def _flush_output() -> None:
    with contextlib.suppress(OSError, ValueError):
        print(end="", flush=True)


def _on_exception(end_the_job: Callable[[], None]) -> None:
    show, process = inspect.unwrap(sys.excepthook), os.getpid()

    def hook(*exception: Any) -> None:
        show(*exception)
        if os.getpid() == process:
            end_the_job()

    sys.excepthook = update_wrapper(hook, show)


if ranks_launched() > 1:
    _on_exception(_die)
