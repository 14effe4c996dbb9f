"""A GPU made of Numba's CUDA simulator, which runs each thread of a kernel as Python."""

from __future__ import annotations

import ctypes
import inspect
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import cuda

from graphjit.codegen.source import Source, define
from graphjit.gpu.device import Command, Copy, Memory, Ordered, aligned
from graphjit.gpu.machine import Gpu
from graphjit.gpu.simulated_builtins import Pointer, language
from graphjit.ir import Array
from graphjit.runtime.arrays import allocate

_launching = threading.Lock()  # the simulator runs one kernel at a time
_blocks: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()  # by address
POISON = 0xFF  # in memory that nothing has written: NaN, or -1


class SimulatedGpu:
    """It is tiny, so that small tensors reach the code that large ones reach on hardware."""

    name, memory_bytes = "Numba's CUDA simulator", 1 << 30
    gpu = Gpu((0, 0), multiprocessors=2, threads=16, has_libraries=False, toolchain="simulated")

    def __init__(self, number: int) -> None:
        self.number = number
        self._kernels: dict[str, Any] = {}

    def load(self, sources: Iterable[Source]) -> tuple[int, int]:
        new = {each.name: each.text for each in sources if each.name not in self._kernels}
        self._kernels |= {name: define(text, name, language(cuda)) for name, text in new.items()}
        return len(new), 0

    def allocate(self, size: int) -> Memory:
        if size > self.memory_bytes:
            asked = f"GPU {self.number} was asked for {size:,} bytes"
            raise MemoryError(f"{asked}, and has {self.memory_bytes:,} in all")
        block = self.allocate_pinned(size)
        return Memory(block.ctypes.data, size, block)

    def allocate_pinned(self, size: int) -> Array:
        memory = allocate((aligned(max(size, 1)),), np.uint8)
        memory[:] = POISON
        block = _blocks[memory.ctypes.data] = np.frombuffer(memory.data, np.uint8)
        return block

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def record(self, commands: Ordered) -> Callable[[], None]:
        """Takes the latest command that may run first, which brings out a missing edge."""
        waiting, order = {n: set(earlier) for n, (_, earlier) in enumerate(commands)}, list[int]()
        while waiting:
            order.append(max(n for n, earlier in waiting.items() if earlier.isdisjoint(waiting)))
            del waiting[order[-1]]

        def replay() -> None:
            for position in order:
                self.time(commands[position][0])

        return replay

    def time(self, command: Command) -> float:
        began = time.perf_counter()
        if isinstance(command, Copy):
            self.copy(command.target, command.source, command.size)
        elif callable(command):
            command(0)
        else:
            kernel = self._kernels[command.kernel]
            kinds = (each.annotation for each in inspect.signature(kernel.fn).parameters.values())
            arguments = list(map(_argument, kinds, command.words))
            with _launching:
                kernel[(command.blocks, command.parts), self.gpu.threads](*arguments)
        return time.perf_counter() - began

    def is_idle(self) -> bool:
        return True

    def wait(self) -> None:
        pass


def _argument(annotation: Any, word: int) -> Any:
    if not isinstance(annotation, str):
        return word
    if not annotation.endswith("*"):
        return np.array([word], np.int64).view(annotation)[0]
    return Pointer(word, np.dtype(annotation[:-1]), dict(_blocks))
