"""Gives each temporary a slot, shared with others whose lifetimes do not meet its own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from graphjit.ir import Extent
from graphjit.ir.extents import typical
from graphjit.ir.loops import Buffer, Exchange
from graphjit.passes.dependence import row_stride
from graphjit.passes.schedule import Chain, Jump, Label, Task

Slots = list[list[Buffer]]  # each as large as its largest buffer
Lifetimes = dict[Buffer, tuple[int, int]]


@dataclass
class MemoryPlan:
    arena: Slots
    # A buffer that only one chain uses, row by row, needs just a block of rows in each thread.
    scratch: dict[Chain, Slots]
    row_strides: dict[Buffer, Extent]  # of those buffers
    wholes: dict[Exchange, Buffer]  # in the arena, each in the place of that exchange's pieces


class Use(NamedTuple):
    task: int
    kernel: int  # within the task
    row_stride: Extent | None


def plan_memory(tasks: list[Task]) -> MemoryPlan:
    """Also marks, in each kernel, the values that no other reads and that need no memory."""
    row_strides: dict[Buffer, Extent] = {}
    in_arena: Lifetimes = {}
    in_scratch: dict[Chain, Lifetimes] = defaultdict(dict)
    loops = _loop_spans(tasks)
    for buffer, uses in _uses_of_temporaries(tasks).items():
        first, last, chain = uses[0], uses[-1], tasks[uses[0].task]
        if isinstance(chain, Chain) and first.task == last.task:
            kernel = chain.kernels[first.kernel]
            if first.kernel == last.kernel and not kernel.leader.ordered:
                kernel.unstored.add(buffer)
                continue
            if first.row_stride is not None and all(x.row_stride == first.row_stride for x in uses):
                row_strides[buffer] = first.row_stride
                in_scratch[chain][buffer] = first.kernel, last.kernel
                continue
        # What a loop takes from before it must last through every trip.
        ends = (end for start, end in loops if first.task < start <= last.task)
        in_arena[buffer] = first.task, max([last.task, *ends])
    wholes = {task: _joined(task.pieces, in_arena) for task in tasks if isinstance(task, Exchange)}
    scratch = {chain: _share_slots(lifetimes) for chain, lifetimes in in_scratch.items()}
    return MemoryPlan(_share_slots(in_arena), scratch, row_strides, wholes)


def _joined(pieces: list[Buffer], lifetimes: Lifetimes) -> Buffer:
    """Replaces `pieces` in `lifetimes` by one buffer that holds them all."""
    whole = Buffer(pieces[0].dtype, sum(piece.size for piece in pieces))
    firsts, lasts = zip(*map(lifetimes.pop, pieces), strict=True)
    lifetimes[whole] = min(firsts), max(lasts)
    return whole


def _uses_of_temporaries(tasks: list[Task]) -> dict[Buffer, list[Use]]:
    uses: dict[Buffer, list[Use]] = defaultdict(list)
    for time, task in enumerate(tasks):
        if isinstance(task, Jump) and task.unless:
            uses[task.unless.storage].append(Use(time, 0, None))
        for piece in task.pieces + task.results if isinstance(task, Exchange) else ():
            uses[piece.storage].append(Use(time, 0, None))
        for turn, kernel in enumerate(task.kernels if isinstance(task, Chain) else ()):
            for each in kernel.statements:
                for access in (*each.loads, each.target):
                    uses[access.buffer.storage].append(Use(time, turn, row_stride(each, access)))
    return {buffer: found for buffer, found in uses.items() if buffer.role == "temporary"}


def _loop_spans(tasks: list[Task]) -> list[tuple[int, int]]:
    labels = {task: time for time, task in enumerate(tasks) if isinstance(task, Label)}
    jumps = (
        (labels[task.label], time) for time, task in enumerate(tasks) if isinstance(task, Jump)
    )
    return [(target, time) for target, time in jumps if target < time]


def _share_slots(lifetimes: Lifetimes) -> Slots:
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
