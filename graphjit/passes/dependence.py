"""What two steps have in common, and how closely that lets them run."""

from __future__ import annotations

from collections.abc import Iterator

from graphjit.ir import Extent
from graphjit.ir.loops import Branch, Buffer, Exchange, Load, Loop, Statement, Step


def buffers_read(step: Step) -> list[Buffer]:
    if isinstance(step, Statement):
        return list(dict.fromkeys(load.buffer for load in step.loads))
    if isinstance(step, Exchange):
        return step.pieces
    inside = (buffer for body in step.bodies for each in body for buffer in buffers_read(each))
    carried = step.results if isinstance(step, Loop) else ()
    return list(dict.fromkeys([step.predicate, *carried, *inside]))


def buffers_written(step: Step) -> list[Buffer]:
    return [step.target.buffer] if isinstance(step, Statement) else step.results


def is_check(step: Step) -> bool:
    """Whether the run may end at this step. A loop can be interrupted, and an exchange fail."""
    if isinstance(step, Branch):
        return any(is_check(each) for body in step.bodies for each in body)
    return isinstance(step, Loop | Exchange) or step.target.buffer.role == "status"


def conflicts(earlier: Statement, later: Statement) -> Iterator[tuple[Load, Load]]:
    """The pairs of accesses, one from each, to the same memory, of which one is a store."""
    pairs = [(earlier.target, access) for access in (later.target, *later.loads)]
    pairs += [(load, later.target) for load in earlier.loads]
    return ((a, b) for a, b in pairs if a.buffer.lies_in(b.buffer) or b.buffer.lies_in(a.buffer))


def row_stride(statement: Statement, access: Load) -> Extent | None:
    """If each row of the statement keeps to its own row of the buffer, the length of that."""
    if statement.row is None or (statement.parts is not None and access is statement.target):
        return None
    stride = access.index.steps[statement.row]
    if stride * statement.shape[statement.row] != access.buffer.size:
        return None
    # Without conditions, every row is in bounds, which leaves none of them room to stray.
    strays = any(inside.index.steps[statement.row] != 0 for inside in access.when)
    moves_rows = any(
        scale != 1 and not _is_shorter(scale, stride) for _, scale in access.index.lookups
    )
    return None if strays or moves_rows or (access.index.lookups and stride == 1) else stride


def _is_shorter(a: Extent, b: Extent) -> bool:
    return isinstance(a, int) and isinstance(b, int) and 0 <= a < b


def is_row_local(earlier: Step, later: Step) -> bool:
    """Whether `later` can do a block of rows as soon as `earlier` has done that block."""
    if not (isinstance(earlier, Statement) and isinstance(later, Statement)):
        return False
    if earlier.rows != later.rows or earlier.parts is not None or is_check(earlier):
        return False
    if earlier.row is None:
        return True
    for first, second in conflicts(earlier, later):
        stride = row_stride(earlier, first)
        if stride is not None and stride == row_stride(later, second):
            continue
        walk = _walk(earlier, first)
        if walk is None or walk != _walk(later, second):
            return False
    return True


def _walk(statement: Statement, access: Load) -> object:
    """Equal for accesses that visit the same elements, row for row; None if that is unclear."""
    index = access.index
    if access.when or index.lookups or statement.ordered or index.steps[statement.row or 0] == 0:
        return None
    loops = enumerate(zip(statement.shape, index.steps, strict=True))
    return index.offset, [(axis == statement.row, loop) for axis, loop in loops if loop[1] != 0]


def same_place(first: Load, second: Load) -> bool:
    return first.index == second.index and not (first.when or second.when or first.index.lookups)
