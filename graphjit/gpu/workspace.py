"""The memory that the steps of one session share on one GPU. They run one at a time."""

from __future__ import annotations

import numpy as np

from graphjit.gpu.device import ALIGNMENT, Device, Memory
from graphjit.ir import Array


class Workspace:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.arena: Memory = device.allocate(0)
        self.pinned: Array = device.allocate_pinned(ALIGNMENT)
        self.mailbox: Array = device.allocate_pinned(ALIGNMENT).view(np.int64)
        self.moves = 0  # a step that was recorded before the latest must be recorded again

    def make_room(self, arena: int, pinned: int) -> None:
        """With an eighth to spare, so that slowly growing batches do not allocate on every run."""
        if arena > self.arena.size:
            self.moves += 1
            self.arena = self.device.allocate(0)  # the old one goes first
            try:
                self.arena = self.device.allocate(arena + arena // 8)
            except MemoryError:
                self.arena = self.device.allocate(arena)
        if pinned > len(self.pinned):
            self.moves += 1
            self.pinned = self.device.allocate_pinned(pinned + pinned // 8)


def uploaded(device: Device, array: Array) -> Memory:
    array, memory = np.ascontiguousarray(array), device.allocate(array.nbytes)
    device.copy(memory.address, array.ctypes.data, array.nbytes)
    return memory
