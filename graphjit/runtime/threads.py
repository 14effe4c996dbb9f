"""The state of the process's thread pool, and how many threads it may have."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from functools import cache
from pathlib import Path

from graphjit.runtime import layout

POOL_BYTES = 8 * (layout.POOL_WORDS + layout.LINE)


@cache
def pool_address() -> int:
    # Never freed: workers may still be spinning on it while the interpreter shuts down.
    allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)
    memory: int = allocate(("PyMem_RawCalloc", ctypes.pythonapi))(POOL_BYTES, 1)
    # A forked child has none of the workers, and starts its own.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(memory, 0, POOL_BYTES))
    return memory + -memory % (8 * layout.LINE)


def usable_threads(requested: int) -> int:
    """`requested`, or with 0 the cores that affinity and the container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(requested if requested > 0 else min(cores or 1, _quota()), layout.MOST_THREADS)


@cache
def _quota() -> int:
    root = Path("/sys/fs/cgroup")
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return layout.MOST_THREADS
