"""Memory for state and for large results."""

from __future__ import annotations

import math
import sys
import threading
from typing import Any

import numpy as np

from graphjit.ir import Array
from graphjit.runtime.layout import ALIGNMENT

RECYCLED_FROM = 128 << 10  # bytes
MOST_KEPT_BYTES, MOST_KEPT_BLOCKS = 256 << 20, 16


def allocate(shape: tuple[int, ...], dtype: Any) -> Array:
    """An uninitialised array, aligned for the widest vectors."""
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        return np.empty(shape, dtype)
    memory, offset = _block(math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, memory, offset)


class Recycler:
    """Gives large results the memory of earlier ones that the user has dropped.

    Fresh pages from the operating system cost several times more than filling them does.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[Array, int]] = []  # the latest last
        self.lock = threading.RLock()

    def take(self, shape: tuple[int, ...], dtype: Any) -> Array:
        size = math.prod(shape) * dtype.itemsize
        with self.lock:
            for position in reversed(range(len(self._blocks))):
                block = self._blocks[position]
                if len(block[0]) == size + ALIGNMENT and _references(block) == _UNUSED:
                    self._blocks.append(self._blocks.pop(position))
                    break
            else:
                block = _block(size)
                self._keep(block)
            return np.ndarray(shape, dtype, *block)

    def _keep(self, block: tuple[Array, int]) -> None:
        self._blocks.append(block)
        del self._blocks[:-MOST_KEPT_BLOCKS]
        while sum(len(memory) for memory, _ in self._blocks) > MOST_KEPT_BYTES:
            del self._blocks[0]


def require_addressable(size: int) -> None:
    """Past this, sizes would overflow before any allocation had the chance to fail."""
    if size >= 1 << 62:
        raise MemoryError(f"no machine has {size:,} bytes")


def _block(size: int) -> tuple[Array, int]:
    require_addressable(size)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory, -memory.ctypes.data % ALIGNMENT


def _references(block: tuple[Array, int]) -> int:
    """Every array that shows some of the block, however indirectly, holds one."""
    return sys.getrefcount(block[0])


_UNUSED = _references(_block(0))
