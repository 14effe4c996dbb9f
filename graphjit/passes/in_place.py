"""Computes each new value of the state straight into the old one's memory, where that is safe."""

from __future__ import annotations

from collections import defaultdict

from graphjit.ir import postorder
from graphjit.ir.loops import Buffer, Load, Statement, Step
from graphjit.passes.dependence import buffers_read, same_place
from graphjit.passes.expressions import Location, Reader
from graphjit.passes.writer import Writer


def update_in_place(writer: Writer, updates: dict[Buffer, Buffer]) -> list[Step]:
    """Orders each update after the checks and the readers of the old value, which it overwrites."""
    checks = [step for step in writer.steps if writer.may_end_run(step)]
    readers: dict[Buffer, list[Step]] = defaultdict(list)
    followers: dict[Step, list[Step]] = defaultdict(list)
    for step in writer.steps:
        for buffer in buffers_read(step):
            readers[buffer].append(step)
        for earlier in step.after:
            followers[earlier].append(step)

    idle: set[Step] = set()
    for old, new in updates.items():
        writers = writer.writers[new]
        first = [step for step in (*checks, *readers[old]) if step not in writers]
        waiting = set(postorder(writers, followers.__getitem__))
        if waiting.isdisjoint([*first, *checks]) and _can_overwrite(writers, old):
            new.within = old
            if writers and _only_copies(writers[0], old):
                idle.add(writers[0])
        else:
            first += writers
            writers = [_copy_back(writer, new, old)]
        for step in writers:
            step.after += first
            for earlier in first:
                followers[earlier].append(step)

    for step in writer.steps:
        if not idle.isdisjoint(step.after):
            step.after = [
                x for each in step.after for x in (each.after if each in idle else [each])
            ]
    return [step for step in postorder(writer.steps, lambda step: step.after) if step not in idle]


def _can_overwrite(writers: list[Step], old: Buffer) -> bool:
    """Only the first writer may read the old value, and only the element that it replaces."""
    for position, step in enumerate(writers):
        if old not in buffers_read(step):
            continue
        if position or not isinstance(step, Statement) or step.fold or step.ordered or step.tile:
            return False
        if not all(same_place(x, step.target) for x in step.loads if x.buffer is old):
            return False
    return True


def _only_copies(step: Step, old: Buffer) -> bool:
    return isinstance(step, Statement) and isinstance(step.value, Load) and step.value.buffer is old


def _copy_back(writer: Writer, new: Buffer, old: Buffer) -> Step:
    shape = (old.size,)
    reader, replaced = Reader(shape, {}), Buffer(old.dtype, old.size, within=old)
    value = reader.space.at(Location.filling(new, shape), reader.space.point)
    writer.assign(reader, Location.filling(replaced, shape), value)
    return writer.steps[-1]
