"""Moves out of a loop the steps that give the same result on every trip, such as packing."""

from __future__ import annotations

from graphjit.ir.loops import Buffer, Step
from graphjit.passes.dependence import buffers_read, buffers_written, is_check
from graphjit.passes.writer import Writer


def hoist_invariants(steps: list[Step], carried: list[Buffer], outside: Writer) -> list[Step]:
    """Gives the steps that stay. A hoisted step cannot fail, so it may run before no trips."""
    changing, staying = set(carried), set[Step]()
    settled = False
    while not settled:  # a buffer with several writers can change after its first one was passed
        settled = True
        for step in steps:
            touched = (buffer.storage for buffer in (*buffers_read(step), *buffers_written(step)))
            held_back = is_check(step) or not staying.isdisjoint(step.after)
            if step not in staying and (held_back or not changing.isdisjoint(touched)):
                staying.add(step)
                changing.update(buffer.storage for buffer in buffers_written(step))
                settled = False
    for step in steps:
        step.after = [each for each in step.after if (each in staying) == (step in staying)]
        if step not in staying:
            outside.add(step)
    return [step for step in steps if step in staying]
