"""Chooses between the compiler and the interpreter.

The choice follows from the graph alone, never from timing or from what is cached, so a script
gives the same bits every time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from graphjit import ir
from graphjit.graph.dtypes import resource, variant
from graphjit.graph.tensor import Tensor
from graphjit.ir import primitives as prim
from graphjit.ir.functions import FUNCTIONS
from graphjit.ops.state import is_initializer
from graphjit.session.tasks import Flow, Task
from graphjit.switches import is_on

Budget: TypeAlias = tuple[float, int]  # the most nodes, and work, not worth compiling

_COPYING = (prim.parameter, prim.constant, prim.extent, prim.reshape)
NOTHING = (0, 0)
_SMALL = (400, 1_000_000)  # a hundred such runs take less time than compiling one
_ONCE = (math.inf, 1_000_000_000)
_MOST_AXES = 16  # a kernel has a loop for each and a few more, and Python nests at most 20


def interpreter_budget(flow: Flow, fed: Sequence[Tensor], asks_for_gpu: bool = False) -> Budget:
    writers = [task for task in flow.tasks if task.writes]
    if writers and all(is_initializer(task.op) for task in writers):
        return _ONCE
    return (
        NOTHING if asks_for_gpu or fed or writers or any(map(_brings_data, flow.tasks)) else _SMALL
    )


def _brings_data(task: Task) -> bool:
    """An iterator, a reader or a Python function is as good as a feed."""
    definition = task.op.definition
    is_source = definition.host is not None and definition.stateful
    return is_source and any(y.dtype not in (resource, variant) for y in task.op.outputs)


def is_interpreted(program: ir.Program, budget: Budget) -> bool:
    if is_on("GRAPHJIT_INTERPRET") or holds_text(program):
        return True
    if any(map(_has_too_many_axes, program.nodes())):
        return True
    if is_on("GRAPHJIT_ALWAYS_COMPILE"):
        return False
    if budget == _SMALL and program.updates:  # random draws, which are made to be repeated
        return False
    working = [node for node in program.nodes() if node.primitive not in _COPYING]
    return len(working) <= budget[0] and sum(map(work_of, working)) <= budget[1]


def _has_too_many_axes(node: ir.Node) -> bool:
    if node.primitive is prim.contract:
        return len({*node.params["left"], *node.params["right"]}) > _MOST_AXES
    return node.rank > _MOST_AXES and sum(extent != 1 for extent in node.shape) > _MOST_AXES


def holds_text(program: ir.Program) -> bool:
    return any(node.dtype.hasobject for node in (*program.nodes(), *program.inputs, *program.state))


def work_of(node: ir.Node) -> int:
    """Roughly, how many simple operations on one element it takes to compute `node`."""
    if node.primitive in (*_COPYING, prim.view):
        return 0
    if node.primitive is prim.loop:
        return _ONCE[1] + 1  # there is no telling
    size = ir.first_value(node.size)
    if node.primitive is prim.elementwise:
        return size * FUNCTIONS[node.params["function"]].cost
    return size + sum(ir.first_value(x.size) for x in node.inputs)
