"""Places the buffers of a plan in a GPU's arena, for the sizes of one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

from graphjit import ir
from graphjit.gpu.device import aligned
from graphjit.gpu.kernels.printer import TICKETS, Grid
from graphjit.gpu.libraries import LibraryCall
from graphjit.gpu.machine import Gpu
from graphjit.ir.loops import Buffer, Kernel

if TYPE_CHECKING:
    from graphjit.gpu.executable import GpuExecutable

# Kernels that use one place in turn cannot overlap, so smaller buffers each have their own.
SHARED_FROM = 1 << 20  # bytes
SMALL_FEED = 1 << 19
SCRATCH_PLACES = 4
MOST_PARTS_OF_A_TILE = 64
STATUS_BYTES = 16


class Layout:
    """The arena starts with the feeds and the results, laid out as they are in pinned memory."""

    def __init__(self, executable: GpuExecutable, sizes: ir.Sizes) -> None:
        self._sizes, self.end, program = sizes, 0, executable.program
        feeds = [self.bytes_of(node) for node in program.inputs]
        self.small_feeds = [n for n, size in enumerate(feeds) if size < SMALL_FEED]
        starts = {n: self._take(feeds[n]) for n in self.small_feeds}
        self.small_feed_bytes = self.end
        self.large_feeds = {n: size for n, size in enumerate(feeds) if n not in starts}
        starts |= {n: self._take(size) for n, size in self.large_feeds.items()}
        self.inputs, self.outputs_start = [starts[n] for n in range(len(feeds))], self.end
        self.outputs = [self._take(self.bytes_of(node)) for node in program.outputs]
        self.pinned_bytes = self.end

        self.offsets: dict[Buffer, int] = {}
        self.places: dict[Buffer, Hashable] = {}  # of those that take turns
        for number, slot in enumerate(executable.plan.memory.arena):
            self._place(number, {buffer: self.bytes_of(buffer) for buffer in slot})
        self.launches: dict[Kernel, tuple[int, int]] = {}  # blocks and parts
        self.tickets: dict[Kernel, int] = {}  # offsets in the memory that starts with the status
        self.status_bytes = STATUS_BYTES
        self._place_scratch(executable)

    def bytes_of(self, holder: Buffer | ir.Node) -> int:
        size: int = ir.resolve(holder.size, self._sizes)
        return size * holder.dtype.itemsize

    def _take(self, size: int) -> int:
        start, self.end = self.end, self.end + aligned(size)
        return start

    def _place(self, place: Hashable, sizes: dict[Buffer, int]) -> None:
        large = {buffer: size for buffer, size in sizes.items() if size >= SHARED_FROM}
        self.offsets |= dict.fromkeys(large, self._take(max(large.values(), default=0)))
        self.offsets |= {x: self._take(size) for x, size in sizes.items() if x not in large}
        self.places |= dict.fromkeys(large, place)

    def _place_scratch(self, executable: GpuExecutable) -> None:
        """Buffers that last for one kernel. Those of neighbouring kernels get different places."""
        places: dict[Hashable, dict[Buffer, int]] = defaultdict(dict)
        users = 0
        for kernel in executable.sources:
            if isinstance(kernel, LibraryCall):
                scratch, copies = [kernel.workspace], 1
            else:
                grid = executable.grids[kernel]
                parts = self._choose_parts(kernel, grid, executable.device.gpu)
                scratch, copies = grid.partials, parts if parts > 1 else 0
            sizes = {buffer: self.bytes_of(buffer) * copies for buffer in scratch}
            for position, (buffer, size) in enumerate(sizes.items()):
                places[users % SCRATCH_PLACES, position][buffer] = size
            users += any(size >= SHARED_FROM for size in sizes.values())
        for place, sizes in places.items():
            self._place(place, sizes)

    def _choose_parts(self, kernel: Kernel, grid: Grid, gpu: Gpu) -> int:
        blocks, most_parts = ir.resolve((grid.blocks, grid.most_parts), self._sizes)
        room = gpu.multiprocessors * grid.blocks_that_fit // max(blocks, 1)
        if kernel.leader.tile:
            room = min(room, MOST_PARTS_OF_A_TILE)
        parts: int = max(1, min(most_parts, room))
        self.launches[kernel], self.tickets[kernel] = (blocks, parts), self.status_bytes
        self.status_bytes += TICKETS.dtype.itemsize * blocks * (parts > 1)
        return parts
