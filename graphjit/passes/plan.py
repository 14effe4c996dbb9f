"""The passes, in order."""

from __future__ import annotations

from dataclasses import dataclass

from graphjit.ir import Program
from graphjit.ir.loops import Kernel
from graphjit.ir.machine import Machine
from graphjit.passes.blocking import BlockWriter
from graphjit.passes.legalise import legalise
from graphjit.passes.memory import MemoryPlan, plan_memory
from graphjit.passes.products import reshape_products
from graphjit.passes.prune import prune_results
from graphjit.passes.schedule import Chain, Task, schedule
from graphjit.passes.simplify import simplify
from graphjit.passes.statements import make_statements
from graphjit.passes.winograd import shorten_convolutions


@dataclass(frozen=True)
class Plan:
    program: Program  # as simplified
    tasks: list[Task]
    memory: MemoryPlan

    @property
    def chains(self) -> list[Chain]:
        return [task for task in self.tasks if isinstance(task, Chain)]

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for chain in self.chains for kernel in chain.kernels]


def optimise(program: Program) -> Program:
    """The passes that serve every device."""
    program = simplify(legalise(prune_results(program)))
    reshaped = reshape_products(program)
    return program if reshaped is program else simplify(reshaped)


def make_plan(program: Program, machine: Machine) -> Plan:
    program = optimise(program)
    if (shortened := shorten_convolutions(program)) is not program:
        program = simplify(shortened)
    tasks = schedule(make_statements(program, BlockWriter(machine)))
    return Plan(program, tasks, plan_memory(tasks))
