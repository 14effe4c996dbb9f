"""This process's place in the job, from `init` until it ends."""

from __future__ import annotations

import atexit
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from graphjit.horovod import endings
from graphjit.runtime import threads

if TYPE_CHECKING:
    from graphjit.horovod.calls import Channel
    from graphjit.horovod.watch import Watch

__all__ = [
    "cross_rank",
    "cross_size",
    "init",
    "is_homogeneous",
    "is_initialized",
    "local_rank",
    "local_size",
    "mpi_threads_supported",
    "rank",
    "shutdown",
    "size",
]


@dataclass(frozen=True)
class Job:
    communicator: Any
    machine: Any  # the ranks that share this one's memory
    across: Any  # those with this one's local rank
    is_homogeneous: bool
    channel: Channel
    watch: Watch
    process: int


_job: Job | None = None


def init(comm: Any = None) -> None:
    """Joins the ranks that mpiexec started, or those of `comm`, an mpi4py communicator."""
    global _job
    if _job is None:
        with endings.time_limit_on_start():
            _job = _wait_for_all_ranks_to_call_init(comm)


def _wait_for_all_ranks_to_call_init(comm: Any) -> Job:
    """Its name is what a rank prints when that takes too long."""
    mpi = _mpi()
    from graphjit.horovod.calls import Channel  # these need mpi4py
    from graphjit.horovod.watch import Watch

    if not isinstance(comm, mpi.Intracomm | None):
        raise TypeError(f"`comm` must be an mpi4py communicator, not {comm!r}")
    everyone = (mpi.COMM_WORLD if comm is None else comm).Dup()
    everyone.Set_errhandler(mpi.ERRORS_ARE_FATAL)  # the native code reads no error codes
    machine = everyone.Split_type(mpi.COMM_TYPE_SHARED, everyone.rank)
    across = everyone.Split(machine.rank, everyone.rank)
    threads.neighbours[:] = machine.allgather(threads.allowed_cores())
    del threads.neighbours[machine.rank]
    local_sizes = set(everyone.allgather(machine.size))
    channel = Channel(everyone, may_spin=all(everyone.allgather(threads.share_of_cores())))
    watch = Watch(everyone, channel.meeting)
    # MPI deletes this attribute first thing, should the program finalize it.
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: shutdown()), None)
    if mpi.COMM_WORLD.size > 1:
        endings.take_over_endings(mpi)
    return Job(everyone, machine, across, len(local_sizes) == 1, channel, watch, os.getpid())


@atexit.register
def shutdown() -> None:
    """Waits until the other ranks have finished too. It is called at exit."""
    global _job
    job, _job = _job, None
    if job and job.process == os.getpid():
        if job.communicator.size > 1:
            endings.say_last_words(job.communicator.rank)
        job.watch.stop()
        job.channel.finish()
        job.watch.collect_farewells()
    threads.neighbours.clear()


def current() -> Job:
    if _job is None:
        raise ValueError("Horovod has not been initialized; use hvd.init().")
    return _job


def is_initialized() -> bool:
    return _job is not None


def rank() -> int:
    return int(current().communicator.rank)


def size() -> int:
    return int(current().communicator.size)


def local_rank() -> int:
    """The rank among those on this machine."""
    return int(current().machine.rank)


def local_size() -> int:
    return int(current().machine.size)


def cross_rank() -> int:
    """The rank among those with the same local rank: in effect, the machine's number."""
    return int(current().across.rank)


def cross_size() -> int:
    return int(current().across.size)


def is_homogeneous() -> bool:
    """Whether all machines have equally many ranks."""
    return current().is_homogeneous


def mpi_threads_supported() -> bool:
    return bool(_mpi().Query_thread() == _mpi().THREAD_MULTIPLE)


def _mpi() -> Any:
    """Importing it starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            f'hvd.init() needs mpi4py, from `pip install ".[mpi]"`, and an MPI library, such as '
            f"the one from `pip install mpich`: {error}"
        ) from None
    if MPI.COMM_WORLD.size == 1 < (launched := endings.ranks_launched()):
        raise RuntimeError(
            f"mpiexec started {launched} ranks, but each is alone: mpi4py has loaded "
            f"{MPI.get_vendor()[0]}, and mpiexec must come from the same MPI"
        )
    return MPI
