"""Makes one rank's failure end the whole job, where mpiexec alone would let the others wait."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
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


def abort_on_exception(world: Any) -> None:
    """The other ranks may be far from their next collective, or this one's threads never end."""
    _on_exception(f"Rank {world.rank}", partial(world.Abort, 1))


def _on_exception(who: str, end_the_job: Callable[[], None]) -> None:
    show, process = sys.excepthook, os.getpid()
    show = getattr(show, "__wrapped__", show)

    def hook(*exception: Any) -> None:
        show(*exception)
        if os.getpid() == process:
            with contextlib.suppress(OSError, ValueError):
                print(f"{who} failed, which ends the job.", file=sys.stderr, flush=True)
                sys.stdout.flush()
            time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
            end_the_job()

    sys.excepthook = update_wrapper(hook, show)


if ranks_launched() > 1:  # before MPI starts, it is a death by a signal that mpiexec notices
    _on_exception("A rank", partial(signal.raise_signal, signal.SIGKILL))
