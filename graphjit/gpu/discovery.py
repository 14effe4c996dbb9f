"""Finds the GPUs, without importing anything of CUDA unless there is one."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import threading
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib import NumpyVersion

from graphjit.runtime.loader import numba_version
from graphjit.switches import is_on

if TYPE_CHECKING:
    from graphjit.gpu.device import Device

NUMBA_CUDA, OLDEST_DRIVER = "0.30.", 13000  # as the extra `gpu` needs

_opening = threading.Lock()


def is_simulated() -> bool:
    return is_on("NUMBA_ENABLE_CUDASIM")


@cache
def has_numba_cuda() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


@cache
def count_gpus() -> int:
    """Asking starts the driver, which takes a moment and does not survive a fork."""
    if not has_numba_cuda():
        return 0
    if is_simulated():
        return int(os.environ.get("GRAPHJIT_SIMULATED_GPUS", "1"))
    # Another program may have brought numba-cuda along, in a form that would fail here.
    is_supported = numba_version("numba_cuda").startswith(NUMBA_CUDA)
    return (count_present() or 0) if is_supported and NumpyVersion(np.__version__) < "2.5.0" else 0


def count_present() -> int | None:
    """None if there is no driver, or only one that is too old."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuDriverGetVersion(ctypes.byref(version)) or version.value < OLDEST_DRIVER:
        return None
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
