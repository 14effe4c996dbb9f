"""The state of the process's thread pool, and how many threads it may have."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import sys
from functools import cache
from pathlib import Path

from graphjit.runtime import layout

POOL_BYTES = 8 * (layout.POOL_WORDS + layout.LINE)

neighbours: list[set[int]] = []  # the allowed cores of this job's other processes on this machine


@cache
def pool_address() -> int:
    # Never freed: workers may still be spinning on it while the interpreter shuts down.
    allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)
    memory: int = allocate(("PyMem_RawCalloc", ctypes.pythonapi))(POOL_BYTES, 1)
    # A forked child has none of the workers, and starts its own.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(memory, 0, POOL_BYTES))
    return memory + -memory % (8 * layout.LINE)


def usable_threads(requested: int) -> int:
    """`requested`, or with 0 this process's share of the cores."""
    return min(requested if requested > 0 else max(1, share_of_cores()), layout.MOST_THREADS)


def share_of_cores() -> int:
    """The whole cores that affinity, the container's quota and the neighbours leave."""
    cores = allowed_cores()
    rivals = sum(not cores.isdisjoint(each) for each in neighbours)
    return min(len(cores) // (1 + rivals), _quota() // (1 + len(neighbours)))


def allowed_cores() -> set[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


@cache
def _quota() -> int:
    root = Path("/sys/fs/cgroup")
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return sys.maxsize
