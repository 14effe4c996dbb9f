"""Finds the GPUs, without importing anything of CUDA unless there is one."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import threading
from functools import cache

from graphjit.gpu.device import Device

_opening = threading.Lock()


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


@cache
def count_gpus() -> int:
    """Asking starts the driver, which takes a moment and does not survive a fork."""
    if importlib.util.find_spec("numba_cuda") is None:
        return 0
    if is_simulated():
        return int(os.environ.get("GRAPHJIT_SIMULATED_GPUS", "1"))
    return count_present() or 0


def count_present() -> int | None:
    """None if there is no driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def open_gpu(number: int) -> Device:
    with _opening:
        return _opened(number)


@cache
def _opened(number: int) -> Device:
    if is_simulated():
        from graphjit.gpu.simulator import SimulatedGpu

        return SimulatedGpu(number)
    from graphjit.gpu.driver import CudaGpu

    return CudaGpu(number)


# A child of a process that has started the driver cannot use it, and asking again tells it so.
os.register_at_fork(after_in_child=count_gpus.cache_clear)
