"""Turns the stretches of a plan into commands, once every buffer has its address."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphjit import ir
from graphjit.codegen.terms import Address
from graphjit.gpu.device import Command, Copy, Launch, Ordered
from graphjit.gpu.kernels.printer import TICKETS
from graphjit.gpu.kernels.source import copy_kernel, report_kernel
from graphjit.gpu.layout import Layout
from graphjit.gpu.libraries import LibraryCall
from graphjit.gpu.machine import WIDE
from graphjit.gpu.order import Order
from graphjit.gpu.stretches import Stretch
from graphjit.gpu.workspace import Workspace
from graphjit.ir.loops import STATUS, Buffer, Kernel

if TYPE_CHECKING:
    from graphjit.gpu.executable import GpuExecutable

SMALL_RESULTS = 1 << 14  # bytes
WORD = 4  # bytes, to the kernels that copy
PINNED = Buffer(np.dtype(np.uint8), 0)  # stands for the host's side of a copy


class CommandWriter:
    def __init__(
        self,
        executable: GpuExecutable,
        sizes: ir.Sizes,
        layout: Layout,
        workspace: Workspace,
        state: Sequence[int],
        status: int,
    ) -> None:
        """`state` and `status` are addresses."""
        self._executable, self._sizes, self._layout = executable, sizes, layout
        self._state, self._status, self._gpu = state, status, executable.device.gpu
        self._arena, self._pinned = workspace.arena.address, workspace.pinned.ctypes.data
        self._mailbox = workspace.mailbox.ctypes.data
        self.kernels: dict[int, Kernel] = {}  # by the identity of a command

    def commands(self, stretch: Stretch, is_first: bool) -> Ordered:
        """The report comes as soon as the host has what it needs, and the rest runs on after it."""
        order = Order()
        used = dict.fromkeys(x.buffer.storage for each in stretch.kernels for x in each.accesses())
        if is_first:
            self._add_feeds(order, {x.position: x for x in used if x.role == "input"})
        for kernel in stretch.kernels:
            self._add_kernel(order, kernel)
        self._add_report(order, stretch.flag, [x for x in used if x.role == "output"])
        return order.commands

    def _add_feeds(self, order: Order, used: dict[int, Buffer]) -> None:
        layout = self._layout
        if words := layout.small_feed_bytes // WORD:
            blocks = ir.ceil_div(words, WIDE * self._gpu.threads)
            arguments = [self._pinned, self._arena, words]
            launch = Launch(copy_kernel(self._gpu).name, blocks, 1, arguments)
            order.add(launch, [PINNED], [used[n] for n in layout.small_feeds if n in used])
        for n, size in layout.large_feeds.items():
            copy = Copy(self._arena + layout.inputs[n], self._pinned + layout.inputs[n], size)
            order.add(copy, [PINNED], [used[n]] if n in used else [])

    def _add_report(self, order: Order, flag: Buffer | None, outputs: list[Buffer]) -> None:
        start = self._layout.outputs_start
        source, target = self._arena + start, self._pinned + start
        size = 0 if flag else self._layout.pinned_bytes - start
        if size > SMALL_RESULTS:
            order.add(Copy(target, source, size), [PINNED, *outputs])
            size = 0
        flag_at = self._address(flag) if flag else self._status
        words = [source, target, size // WORD, self._status, flag_at, self._mailbox]
        report = Launch(report_kernel(self._gpu).name, 1, 1, words)
        order.add(report, [STATUS, *([flag] if flag else outputs)], [PINNED])

    def _add_kernel(self, order: Order, kernel: Kernel) -> None:
        arguments = self._executable.sources[kernel].arguments
        words = [self._word(kernel, argument) for argument in arguments]
        command: Command
        if isinstance(kernel, LibraryCall):
            command = kernel.bound(self._executable.device, words)
        elif self._layout.launches[kernel][0] > 0:
            name = self._executable.sources[kernel].name
            command = Launch(name, *self._layout.launches[kernel], words)
        else:
            return
        self.kernels[id(command)] = kernel
        pointed_at = [x.buffer for x in arguments if isinstance(x, Address)]
        writes = [each.target.buffer for each in kernel.statements]
        reads = [load.buffer for each in kernel.statements for load in each.loads]
        reads += [STATUS] if STATUS in pointed_at and STATUS not in writes else []
        places = self._layout.places
        order.add(command, reads, writes, [(places[x], x) for x in pointed_at if x in places])

    def _word(self, kernel: Kernel, argument: Address | ir.Extent) -> int:
        if not isinstance(argument, Address):
            return int(ir.resolve(argument, self._sizes))
        if argument.buffer is TICKETS:
            return self._status + self._layout.tickets[kernel]
        offset: int = ir.resolve(argument.offset, self._sizes)
        return self._address(argument.buffer) + offset * argument.buffer.dtype.itemsize

    def _address(self, buffer: Buffer) -> int:
        match (buffer := buffer.storage).role:
            case "input":
                return self._arena + self._layout.inputs[buffer.position]
            case "output":
                return self._arena + self._layout.outputs[buffer.position]
            case "state":
                return self._state[buffer.position]
            case "constant":
                return self._executable.constants[buffer].address
            case "status":
                return self._status
        return self._arena + self._layout.offsets[buffer]
