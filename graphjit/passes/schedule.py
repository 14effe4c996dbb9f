"""Orders steps into chains: kernels that take a block of rows through all their work at once.

A barrier falls wherever a step needs more than its own rows of an earlier one. The steps between
two barriers that share their rows are a chain.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from graphjit.ir import Extent
from graphjit.ir.loops import Branch, Buffer, Exchange, Index, Kernel, Load, Loop, Statement, Step
from graphjit.passes.dependence import is_check, is_row_local
from graphjit.passes.fuse import fuse


@dataclass(eq=False)
class Chain:
    rows: Extent | None  # None if its kernels are not cut into blocks
    kernels: list[Kernel]


@dataclass(eq=False)
class Jump:
    """Goes on at `label`: always, or if the bool in `unless` is false."""

    label: Label
    unless: Buffer | None = None


class Label:
    pass


Task = Chain | Jump | Label | Exchange


def schedule(steps: list[Step]) -> list[Task]:
    barriers_left = _levels(steps)
    groups: dict[tuple[int, object], list[Step]] = defaultdict(list)
    for step in steps:
        groups[barriers_left[step], step.rows if isinstance(step, Statement) else step].append(step)
    tasks: list[Task] = []
    for _, group in sorted(groups.items(), key=lambda item: -item[0][0]):
        match first := group[0]:
            case Statement():
                statements = [step for step in group if isinstance(step, Statement)]
                tasks.append(Chain(first.rows, fuse(statements)))
            case Branch(predicate, (if_true, if_false)):
                otherwise, end = Label(), Label()
                tasks += [Jump(otherwise, predicate), *schedule(if_true), Jump(end)]
                tasks += [otherwise, *schedule(if_false), end]
            case Loop(predicate, (body,)):
                start, end = Label(), Label()
                tasks += [start, Jump(end, predicate), *_trip(body, predicate), Jump(start), end]
            case Exchange():
                tasks.append(first)
    return tasks


def _levels(steps: list[Step]) -> dict[Step, int]:
    """The number of barriers after each step."""
    local = {
        step: {each: is_row_local(each, step) for each in dict.fromkeys(step.after)}
        for step in steps
    }
    levels = dict.fromkeys(steps, 0)
    for step in reversed(steps):
        for earlier, is_local in local[step].items():
            levels[earlier] = max(levels[earlier], levels[step] + (not is_local))
    # A step that can join the chain of a producer does, and so finds its rows still in cache.
    for step in steps:
        soonest = min(
            (levels[each] - (not is_local) for each, is_local in local[step].items()), default=0
        )
        if any(is_local and levels[each] == soonest for each, is_local in local[step].items()):
            levels[step] = soonest
    return levels


def _trip(body: list[Step], predicate: Buffer) -> list[Task]:
    """A body that is one kernel over scalars makes many trips in a call, all in registers."""
    tasks = schedule(body)
    match tasks:
        case [Chain(kernels=[kernel])] if not kernel.leader.shape:
            if not any(map(is_check, kernel.statements)):
                kernel.repeats_while = Load(predicate, Index(0, ()))
    return tasks
