"""Plans a program for a GPU. Its threads need no blocks of rows, so each kernel stands alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphjit.gpu.kernels.loops import adds_atomically
from graphjit.gpu.kernels.tiles import choose_tile
from graphjit.gpu.libraries import hand_to_libraries
from graphjit.gpu.machine import Gpu
from graphjit.gpu.scans import cut_long_scans
from graphjit.ir import Node, Program, size_of
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.ir.loops import Apply, Branch, Index, Inside, Load, Scalar, Statement, Step
from graphjit.passes.contraction import product_of
from graphjit.passes.expressions import Location
from graphjit.passes.memory import plan_memory
from graphjit.passes.plan import Plan, optimise
from graphjit.passes.schedule import Chain, Task, schedule
from graphjit.passes.simplify import simplify
from graphjit.passes.statements import make_statements
from graphjit.passes.writer import Writer

OWNERS = 64


def make_plan(program: Program, gpu: Gpu) -> Plan:
    program = optimise(program)
    if any(node.primitive is prim.scan or "branches" in node.params for node in program.nodes()):
        program = simplify(cut_long_scans(program))
    tasks: list[Task] = []
    for task in schedule(make_statements(program, GpuWriter(gpu))):
        if isinstance(task, Chain):
            kernels = hand_to_libraries(task.kernels) if gpu.has_libraries else task.kernels
            tasks += [Chain(None, [kernel]) for kernel in kernels]
        else:
            tasks.append(task)
    return Plan(program, tasks, plan_memory(tasks))


class GpuWriter(Writer):
    def __init__(self, gpu: Gpu, is_nested: bool = False) -> None:
        super().__init__()
        self._gpu, self._is_nested = gpu, is_nested

    def nested(self) -> Writer:
        return GpuWriter(self._gpu, is_nested=True)

    def may_end_run(self, step: Step) -> bool:
        """The host takes each decision, and can be interrupted at any."""
        return (isinstance(step, Branch) and not self._is_nested) or super().may_end_run(step)

    def contract(self, node: Node, into: Location, left: Location, right: Location) -> None:
        product = product_of(node, into, left, right)
        self.add(replace(product, tile=choose_tile(product, self._gpu)))

    def fit(self, statement: Statement) -> None:
        in_order = typical(size_of(statement.shape[axis] for axis in statement.ordered))
        scatters = statement.target.index.lookups and not adds_atomically(statement)
        self.add(_among_owners(statement) if scatters and in_order >= OWNERS else statement)


def _among_owners(scatter: Statement) -> Statement:
    """Deals the rows of the target out to threads. Each makes the updates to its own, in order."""
    shared = scatter.reindexed((OWNERS, *scatter.shape), lambda steps: (0, *steps))
    target, value = shared.target, shared.value
    row, _ = target.index.lookups[0]
    int64 = np.dtype(np.int64)
    mask = Scalar(np.int64(OWNERS - 1).tobytes(), int64)
    owner = Apply("and", (Apply("cast", (row,), int64), mask), int64)
    is_mine = Inside(Index(0, (-1, *[0] * len(scatter.shape)), ((owner, 1),)), 1)
    mine = Load(target.buffer, target.index, (*target.when, is_mine))
    if isinstance(value, Apply) and value.operands[0] == target:
        value = replace(value, operands=(mine, *value.operands[1:]))
    ordered = tuple(axis + 1 for axis in scatter.ordered)
    return replace(shared, target=mine, value=value, ordered=ordered)
