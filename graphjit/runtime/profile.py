"""Times kernels where they really run, on every thread, and counts the work that they do."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from graphjit import ir
from graphjit.codegen.source import Source
from graphjit.ir.functions import CONVERSIONS
from graphjit.ir.loops import Apply, Buffer, Kernel, Statement, subexpressions
from graphjit.runtime.arrays import allocate
from graphjit.runtime.blocks import Blocks
from graphjit.runtime.explanation import ops_of
from graphjit.runtime.loader import load_extra
from graphjit.runtime.tasks import Detour

TICKS, ROWS = range(2)  # the words of a counter
PlacesOf = Callable[[Iterable[str]], list[str]]  # the user's lines behind the ops of these names


@dataclass
class KernelTimes:
    """The kernels that have one source and come from the same lines."""

    name: str
    places: tuple[str, ...]
    ops: dict[str, None] = field(default_factory=dict)
    threads: int = 1  # the most that shared it
    seconds: float = 0  # summed over threads
    runs: int = 0
    flops: int = 0
    bytes: int = 0

    def add(self, runs: int, seconds: float, flops: int, moved: int) -> None:
        """The operations and the bytes are those of one run."""
        self.seconds += seconds
        self.runs += runs
        self.flops += runs * flops
        self.bytes += runs * moved


class Profile:
    def __init__(self) -> None:
        self.compile_seconds = 0.0
        self._stopwatch = load_extra("time_kernel", "instruments")
        self._read_ticks = ctypes.CFUNCTYPE(ctypes.c_int64)(load_extra("read_ticks", "instruments"))
        self._began = time.perf_counter(), self._read_ticks()
        self._kernels: dict[tuple[str, tuple[str, ...]], KernelTimes] = {}
        # By the kernel's key, and the rows, operations and bytes of one run of it.
        self._counters: dict[tuple[tuple[str, tuple[str, ...]], int, int, int], ir.Array] = {}

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began[0]

    def detour(self, sources: Mapping[Kernel, Source], places_of: PlacesOf) -> Detour:
        """Sends each call of a plan's kernels through the stopwatch."""

        kernels = list(sources.items())

        def detour(
            number: int, function: int, blocks: Blocks, sizes: ir.Sizes
        ) -> tuple[int, list[int]]:
            kernel, source = kernels[number]
            times = self._times_of(kernel, source, places_of)
            key = times.name, times.places
            times.threads = max(times.threads, blocks.threads)
            work = (0, 0) if kernel.repeats_while else work_of(kernel, sizes)  # trips are unknown
            fresh = allocate((2,), np.int64)  # in a cache line of its own
            fresh[:] = 0
            counter = self._counters.setdefault((key, blocks.rows, *work), fresh)
            return self._stopwatch, [function, counter.ctypes.data]

        return detour

    def stopwatch(
        self, sources: Mapping[Kernel, Source], places_of: PlacesOf
    ) -> Callable[[Kernel, ir.Sizes, float], None]:
        """For a GPU, which times its kernels itself."""

        def add_run(kernel: Kernel, sizes: ir.Sizes, seconds: float) -> None:
            times = self._times_of(kernel, sources[kernel], places_of)
            times.add(1, seconds, *((0, 0) if kernel.repeats_while else work_of(kernel, sizes)))

        return add_run

    def _times_of(self, kernel: Kernel, source: Source, places_of: PlacesOf) -> KernelTimes:
        key = source.name, tuple(places_of(kernel_ops := ops_of(kernel)))
        times = self._kernels.setdefault(key, KernelTimes(*key))
        times.ops |= dict.fromkeys(kernel_ops)
        return times

    def finish(self) -> list[KernelTimes]:
        """The kernels that ran, the slowest first. Call it once."""
        tick = self.seconds / (self._read_ticks() - self._began[1])
        for (key, rows, flops, moved), counter in list(self._counters.items()):
            runs = int(counter[ROWS]) // max(rows, 1)
            self._kernels[key].add(runs, int(counter[TICKS]) * tick, flops, moved)
        ran = (times for times in self._kernels.values() if times.runs)
        return sorted(ran, key=lambda times: -times.seconds)


def work_of(kernel: Kernel, sizes: ir.Sizes) -> tuple[int, int]:
    """The floating-point operations of one run, and the bytes that it must read and write."""
    flops = 0
    touched: dict[tuple[Buffer, bool], int] = {}
    for statement in kernel.statements:
        shape = list(ir.resolve(statement.shape, sizes))
        if statement in kernel.epilogue:
            shape = [1 if axis in kernel.leader.reduced else n for axis, n in enumerate(shape)]
        flops += math.prod(shape) * _operations(statement)
        for access in (*statement.loads, statement.target):
            if access.buffer not in kernel.unstored:
                index, key = access.index, (access.buffer, access is statement.target)
                moving = [n for n, step in zip(shape, index.steps, strict=True) if step != 0]
                elements = math.prod(shape if index.lookups else moving)
                touched[key] = touched.get(key, 0) + elements
    return flops, sum(
        min(elements, ir.resolve(buffer.size, sizes)) * buffer.dtype.itemsize
        for (buffer, _), elements in touched.items()
    )


def _operations(statement: Statement) -> int:
    """For one point. A function such as `exp` counts as one."""
    applied = {x for x in subexpressions(statement.value) if isinstance(x, Apply)}
    folds = statement.fold is not None and statement.target.buffer.dtype.kind == "f"
    free = ("select", *CONVERSIONS)
    return folds + sum(x.dtype.kind == "f" and x.function not in free for x in applied)
