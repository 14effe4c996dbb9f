"""Groups the statements of a chain into kernels."""

from __future__ import annotations

from dataclasses import replace

from graphjit.ir import Shape
from graphjit.ir.extents import strides_of
from graphjit.ir.loops import Buffer, Kernel, Statement, subexpressions
from graphjit.passes.dependence import conflicts, same_place

LARGEST_KERNEL = 72  # in terms of its expressions
SIBLINGS_TRIED = 4


def fuse(statements: list[Statement]) -> list[Kernel]:
    """Each statement joins the kernel of its last producer, or of a sibling, or starts one."""
    kernels: list[Kernel] = []
    terms: list[int] = []
    homes: dict[object, tuple[int, Statement]] = {}  # each statement's kernel, and its form there
    readers: dict[Buffer | None, list[int]] = {}
    for statement in statements:
        earlier = [homes[step] for step in statement.after if step in homes]
        last = max((number for number, _ in earlier), default=0)
        shared = _worth_sharing(statement)
        siblings = (
            n for key in shared for n in readers.get(key, ())[-SIBLINGS_TRIED:] if n >= last
        )
        size = len(subexpressions(statement.value))
        for number in dict.fromkeys([last, *siblings] if earlier else siblings):
            inside = [each for n, each in earlier if n == number]
            if terms[number] + size <= LARGEST_KERNEL and (
                form := _join(kernels[number], statement, inside)
            ):
                break
        else:
            number, form = len(kernels), statement
            kernels.append(Kernel([statement]))
            terms.append(0)
        terms[number] += size
        homes[statement] = number, form
        for key in shared:
            readers.setdefault(key, []).append(number)
    return kernels


def _worth_sharing(statement: Statement) -> list[Buffer | None]:
    """The buffers that it streams through. Scalar statements are all siblings, under None."""
    if not statement.shape:
        return [None]
    loads = statement.loads
    return list(dict.fromkeys(load.buffer for load in loads if 0 not in load.index.steps))


def _join(kernel: Kernel, statement: Statement, earlier: list[Statement]) -> Statement | None:
    """Adds the statement to the kernel if it fits, and gives its form there."""
    leader = kernel.leader
    if statement.tile or statement.ordered or leader.ordered:
        return None
    if _fits_body(kernel, statement) and all(not x.fold and x in kernel.body for x in earlier):
        form, part = statement, kernel.body
    elif _fits_epilogue(leader, statement):
        form, part = _beside(leader, statement), kernel.epilogue
    else:
        return None
    if not all(same_place(*pair) for each in earlier for pair in conflicts(each, form)):
        return None
    part.append(form)
    return form


def _fits_body(kernel: Kernel, statement: Statement) -> bool:
    leader = kernel.leader
    same_folds = not (statement.fold and leader.fold) or statement.reduced == leader.reduced
    same_loops = (statement.shape, statement.row) == (leader.shape, leader.row)
    return same_loops and same_folds and not leader.tile


def _fits_epilogue(leader: Statement, statement: Statement) -> bool:
    if statement.fold or not (leader.fold or leader.tile) or leader.parts is not None:
        return False
    if leader.tile and leader.tile.has_idle_lanes and _is_flat(statement):
        return False
    kept = leader.kept
    row = None if statement.row is None or statement.row >= len(kept) else kept[statement.row]
    return statement.shape == tuple(leader.shape[axis] for axis in kept) and row == leader.row


def _is_flat(statement: Statement) -> bool:
    """Whether it goes straight through its buffers, so that it could fill every vector."""
    flat = (strides_of(statement.shape), (0,) * len(statement.shape))
    return all(access.index.steps in flat for access in (statement.target, *statement.loads))


def _beside(leader: Statement, statement: Statement) -> Statement:
    """The statement over the leader's loops, standing still along those that it folds."""

    def widen(steps: Shape) -> Shape:
        by_axis = dict(zip(leader.kept, steps, strict=True))
        return tuple(by_axis.get(axis, 0) for axis in range(len(leader.shape)))

    return replace(statement.reindexed(leader.shape, widen), row=leader.row)
