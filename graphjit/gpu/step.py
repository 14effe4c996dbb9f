"""Runs a GPU executable: feeds go to pinned memory, graphs are replayed, and results come back."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from graphjit import ir
from graphjit.errors import InternalError
from graphjit.gpu.commands import CommandWriter
from graphjit.gpu.device import Ordered
from graphjit.gpu.kernels.source import FAILED, FLAG_IS_TRUE
from graphjit.gpu.layout import Layout
from graphjit.gpu.workspace import Workspace, uploaded
from graphjit.ir.loops import Kernel
from graphjit.runtime.calling import Signature
from graphjit.runtime.resources import Resources
from graphjit.runtime.staging import giving_results, taking_feeds

if TYPE_CHECKING:
    from graphjit.gpu.executable import GpuExecutable

SPINS = range(2000)  # between looks at the driver: about 40 microseconds
LONGEST_SPIN, NAP = 0.005, 0.0001  # seconds


class GpuStep:
    def __init__(
        self,
        executable: GpuExecutable,
        sizes: ir.Sizes,
        state: list[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool,
    ) -> None:
        self._executable, self._sizes, self._state = executable, sizes, state
        assert shared.residence
        self._signature, self._shared, self._residence = signature, shared, shared.residence
        self._device, self._written = executable.device, executable.program.updated(state)
        self._fail = partial(executable.fail, sizes, state, signature, shared, explains)
        self._layout, workspaces = Layout(executable, sizes), self._residence.workspaces
        if self._device not in workspaces:
            workspaces[self._device] = Workspace(self._device)
        self._workspace: Workspace = workspaces[self._device]
        self._mailbox = memoryview(self._workspace.mailbox)
        self._recorded_at: int | None = None

    def run(self, feed_dict: Any) -> Any:
        with self._residence.lock:
            if self._residence.claimant is not self:
                self._prepare()
            if self._take_feeds(feed_dict) is NotImplemented:
                return NotImplemented
            try:
                news = self._replay()
            except BaseException:
                self._start_afresh()
                raise
            if not news & FAILED:
                return self._give_results(None)
            self._start_afresh()
            return self._fail(feed_dict)

    def _replay(self) -> int:
        """Goes from stretch to stretch. Gives the last report."""
        mailbox, (replay, following) = self._mailbox, self._stretches[0]
        while True:
            mailbox[0] = 0
            replay()
            for _ in SPINS:
                if news := mailbox[0]:
                    break
            else:
                news = self._wait_for_report()
            if not following or news & FAILED:
                return news
            replay, following = self._stretches[following[bool(news & FLAG_IS_TRUE)]]
            self._shared.poll()

    def _wait_for_report(self) -> int:
        mailbox, began = self._mailbox, time.perf_counter()
        while not self._device.is_idle():  # which raises if the device has failed
            for _ in SPINS:
                if news := mailbox[0]:
                    return news
            if time.perf_counter() > began + LONGEST_SPIN:
                time.sleep(NAP)
        if not mailbox[0]:
            message = f"GPU {self._device.number} ended a step with no report"
            raise InternalError(None, None, message)
        return mailbox[0]

    def _start_afresh(self) -> None:
        """After a failed check or an interruption."""
        self._residence.claimant = None
        zero = np.zeros(1, np.int64)
        self._device.copy(self._status.address, zero.ctypes.data, zero.nbytes)

    def _prepare(self) -> None:
        """Other work has come since this step's last run, and may have moved what it uses."""
        self._residence.claimant = None
        self._workspace.make_room(self._layout.end, self._layout.pinned_bytes)
        state = self._residence.bring(self._device, self._state, self._written)
        if self._recorded_at != self._workspace.moves:
            self._record(state)
            self._recorded_at = self._workspace.moves
        self._residence.claimant = self

    def _record(self, state: list[int]) -> None:
        executable, layout, sizes = self._executable, self._layout, self._sizes
        program, signature = executable.program, self._signature

        def pinned(nodes: tuple[ir.Node, ...], starts: list[int]) -> list[ir.Array]:
            return [
                np.ndarray(ir.resolve(node.shape, sizes), node.dtype, self._workspace.pinned, start)
                for node, start in zip(nodes, starts, strict=True)
            ]

        self._take_feeds = taking_feeds(
            signature, pinned(program.inputs, layout.inputs), self._shared
        )
        self._give_results = giving_results(
            signature, pinned(program.outputs, layout.outputs), self._shared
        )
        self._status = uploaded(self._device, np.zeros(layout.status_bytes, np.uint8))
        writer = CommandWriter(
            executable, sizes, layout, self._workspace, state, self._status.address
        )
        self._stretches: dict[int, tuple[Callable[[], None], tuple[int, ...]]] = {}
        for position, stretch in executable.stretches.items():
            commands = writer.commands(stretch, is_first=position == 0)
            replay: Callable[[], None]
            if executable.stopwatch:
                replay = partial(self._time_each, commands, writer.kernels)
            else:
                replay = self._device.record(commands)
            self._stretches[position] = replay, stretch.following

    def _time_each(self, commands: Ordered, kernels: dict[int, Kernel]) -> None:
        assert self._executable.stopwatch
        for command, _ in commands:
            seconds = self._device.time(command)
            if id(command) in kernels:
                self._executable.stopwatch(kernels[id(command)], self._sizes, seconds)
