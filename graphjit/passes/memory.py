"""Gives each temporary a slot, shared with others whose lifetimes do not meet its own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from graphjit.ir import Extent
from graphjit.ir.extents import typical
from graphjit.ir.loops import Buffer, Kernel
from graphjit.passes.dependence import loads_of, row_stride
from graphjit.passes.schedule import Chain, Jump, Label, Task

Slots = list[list[Buffer]]  # each as large as its largest buffer


@dataclass
class MemoryPlan:
    arena: Slots
    # A buffer that only one chain uses, row by row, needs just a block of rows in each thread.
    scratch: dict[Chain, Slots] = field(default_factory=dict)
    row_strides: dict[Buffer, Extent] = field(default_factory=dict)  # of those buffers


def plan_memory(tasks: list[Task]) -> MemoryPlan:
    """Also marks, in each kernel, the values that no other reads and that need no memory."""
    users: dict[Buffer, list[tuple[int, Kernel | None]]] = defaultdict(list)
    strides: dict[Buffer, set[Extent | None]] = defaultdict(set)
    for time, task in enumerate(tasks):
        if isinstance(task, Jump) and task.unless:
            users[task.unless.storage].append((time, None))
        for kernel in task.kernels if isinstance(task, Chain) else ():
            for statement in kernel.statements:
                for access in (*loads_of(statement), statement.target):
                    users[access.buffer.storage].append((time, kernel))
                    strides[access.buffer.storage].add(row_stride(statement, access))

    plan = MemoryPlan([])
    in_arena: dict[Buffer, tuple[int, int]] = {}
    in_chain: dict[int, dict[Buffer, list[Kernel | None]]] = defaultdict(dict)
    loops = _loop_spans(tasks)
    for buffer, uses in users.items():
        if buffer.role != "temporary":
            continue
        (first, writer), (last, _) = uses[0], uses[-1]
        stride, *others = strides[buffer] or {None}
        if writer and all(user is writer for _, user in uses) and not writer.leader.ordered:
            writer.unstored.add(buffer)
        elif first == last and stride is not None and not others:
            plan.row_strides[buffer] = stride
            in_chain[first][buffer] = [uses[0][1], uses[-1][1]]
        else:
            # What a loop takes from before it must last through every trip.
            ends = (end for start, end in loops if first < start <= last)
            in_arena[buffer] = first, max([last, *ends])
    plan.arena = _share_slots(in_arena)
    for time, buffers in in_chain.items():
        chain = tasks[time]
        assert isinstance(chain, Chain)
        order: dict[Kernel | None, int] = {kernel: n for n, kernel in enumerate(chain.kernels)}
        plan.scratch[chain] = _share_slots(
            {b: (order[x], order[y]) for b, (x, y) in buffers.items()}
        )
    return plan


def _loop_spans(tasks: list[Task]) -> list[tuple[int, int]]:
    labels = {task: time for time, task in enumerate(tasks) if isinstance(task, Label)}
    jumps = (
        (labels[task.label], time) for time, task in enumerate(tasks) if isinstance(task, Jump)
    )
    return [(target, time) for target, time in jumps if target < time]


def _share_slots(lifetimes: dict[Buffer, tuple[int, int]]) -> Slots:
    """Reuses the latest freed slot of about the right size, which is likeliest to be in cache."""
    slots: Slots = []
    free: dict[int, list[list[Buffer]]] = defaultdict(list)
    held: dict[Buffer, list[Buffer]] = {}
    events = [(first, False, buffer) for buffer, (first, _) in lifetimes.items()]
    events += [(last, True, buffer) for buffer, (_, last) in lifetimes.items()]
    for _, ends, buffer in sorted(events, key=lambda event: event[:2]):
        similar = free[(typical(buffer.size) * buffer.dtype.itemsize).bit_length()]
        if ends:
            similar.append(held[buffer])
            continue
        if not similar:
            slots.append([])
            similar.append(slots[-1])
        held[buffer] = similar.pop()
        held[buffer].append(buffer)
    return slots
