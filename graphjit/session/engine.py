"""Chooses between the compiler and the interpreter, and runs programs on the latter.

The choice follows from the graph alone, never from timing or from what is cached, so a script
gives the same bits every time.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.session.tasks import Flow

_COPYING = (prim.parameter, prim.constant, prim.extent, prim.reshape)
# Up to these sizes, hundreds of interpreted runs take less time than compiling does.
_SMALL_NODES, _SMALL_ELEMENTS = 400, 200_000
_INITIAL_ELEMENTS = 100_000_000  # an initializer runs once, so it may be far larger


def interpreter_budget(flow: Flow, fed: Sequence[Any]) -> tuple[float, int]:
    """The most nodes and elements in a program of this run that is not worth compiling."""
    writers = [task for task in flow.tasks if task.writes]
    if writers and all(
        task.op.name == task.writes[0].variable.name + "/Assign" for task in writers
    ):
        return float("inf"), _INITIAL_ELEMENTS
    return (0, 0) if fed or writers else (_SMALL_NODES, _SMALL_ELEMENTS)


def is_interpreted(program: ir.Program, budget: tuple[float, int]) -> bool:
    nodes = program.nodes()
    if _is_set("GRAPHJIT_INTERPRET"):
        return True
    if any(node.dtype == object for node in (*nodes, *program.inputs, *program.state)):
        return True
    if _is_set("GRAPHJIT_ALWAYS_COMPILE"):
        return False
    working = [node for node in nodes if node.primitive not in _COPYING]
    return len(working) <= budget[0] and sum(map(_work, working)) <= budget[1]


def _work(node: ir.Node) -> int:
    return max(ir.first_value(x.size) for x in (node, *node.inputs))


def _is_set(name: str) -> bool:
    return os.environ.get(name, "0") not in ("", "0")
