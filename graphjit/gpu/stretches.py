"""Cuts a plan at its decisions. Each stretch between two is one CUDA graph."""

from __future__ import annotations

from dataclasses import dataclass, field

from graphjit.ir.loops import Buffer, Kernel
from graphjit.passes.schedule import Chain, Jump, Label, Task


@dataclass(eq=False)
class Stretch:
    kernels: list[Kernel] = field(default_factory=list)
    flag: Buffer | None = None  # a bool that chooses the next stretch; None at the end of the plan
    following: tuple[int, ...] = ()  # if the flag is false, and if it is true


def stretches_of(tasks: list[Task]) -> dict[int, Stretch]:
    """By the position of their first task. A loop's body runs on into its test."""
    labels = {task: position for position, task in enumerate(tasks) if isinstance(task, Label)}
    stretches: dict[int, Stretch] = {}
    pending = [0]
    while pending:
        position = pending.pop()
        if position in stretches:
            continue
        stretch = stretches[position] = Stretch()
        while position < len(tasks) and not stretch.flag:
            task, position = tasks[position], position + 1
            if isinstance(task, Chain):
                stretch.kernels += task.kernels
            elif isinstance(task, Jump) and task.unless:
                stretch.flag, stretch.following = task.unless, (labels[task.label], position)
                pending += stretch.following
            elif isinstance(task, Jump):
                position = labels[task.label]
    return stretches
