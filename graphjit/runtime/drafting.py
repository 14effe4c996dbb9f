"""Draws up the blueprint of a plan."""

from __future__ import annotations

from collections.abc import Mapping

from graphjit import ir
from graphjit.codegen.source import Source
from graphjit.codegen.terms import Address
from graphjit.ir.loops import Buffer, Exchange, Kernel
from graphjit.passes import memory
from graphjit.passes.plan import Plan
from graphjit.passes.schedule import Chain, Jump, Label, Task
from graphjit.runtime.blocks import demands_of
from graphjit.runtime.blueprint import (
    Argument,
    Blueprint,
    Calls,
    GoTo,
    Mark,
    Memory,
    Size,
    Slots,
    Swap,
)


def draft(plan: Plan, sources: Mapping[Kernel, Source]) -> Blueprint:
    return _Drafter(plan, sources).blueprint


class _Drafter:
    def __init__(self, plan: Plan, sources: Mapping[Kernel, Source]) -> None:
        self._memory, self._sources = plan.memory, sources
        self._labels = {task: n for n, task in enumerate(plan.tasks) if isinstance(task, Label)}
        folds = (each for kernel in plan.kernels for each in kernel.body)
        self._parts = {x.target.buffer: str(x.parts) for x in folds if x.parts is not None}
        self._numbers: dict[Buffer, int] = {}
        self.blueprint = Blueprint([], [], [], [])
        self.blueprint.arena.extend(self._slots(plan.memory.arena))
        self.blueprint.tasks.extend(map(self._task, plan.tasks))

    def _task(self, task: Task) -> Mark | GoTo | Calls | Swap:
        match task:
            case Jump(label, unless):
                return GoTo(self._labels[label], self._number(unless) if unless else None)
            case Exchange():
                pieces, whole = list(map(self._number, task.pieces)), self._memory.wholes[task]
                places = pieces, self._number(whole)
                return Swap(task.prepare, task.part, task.shapes, *places, not task.results)
            case Chain():
                demands = list(map(_size, demands_of(task, self._memory)))
                scratch = self._slots(self._memory.scratch.get(task, []))
                return Calls(demands, scratch, list(map(self._call, task.kernels)))
        return Mark(self._labels[task])

    def _call(self, kernel: Kernel) -> tuple[str, list[Argument], list[int]]:
        source = self._sources[kernel]
        arguments: list[Argument] = [
            [self._number(x.buffer), _size(x.offset)] if isinstance(x, Address) else _size(x)
            for x in source.arguments
        ]
        partial = (each.target.buffer for each in kernel.body if each.parts is not None)
        return source.name, arguments, list(map(self._number, partial))

    def _slots(self, slots: memory.Slots) -> Slots:
        return [list(map(self._number, slot)) for slot in slots]

    def _number(self, buffer: Buffer) -> int:
        buffer, (buffers, _, _, constants) = buffer.storage, self.blueprint
        if buffer not in self._numbers:
            self._numbers[buffer], position = len(buffers), buffer.position
            if buffer.value is not None:
                position = len(constants)
                constants.append(buffer.value)
            stride = self._memory.row_strides.get(buffer)
            sizes = (
                buffer.dtype.itemsize,
                _size(buffer.size),
                None if stride is None else _size(stride),
            )
            buffers.append(Memory(buffer.role, position, *sizes, self._parts.get(buffer)))
        return self._numbers[buffer]


def _size(extent: ir.Extent) -> Size:
    return extent.source if isinstance(extent, ir.Symbolic) else int(extent)
