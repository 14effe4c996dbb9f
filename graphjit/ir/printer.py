"""Prints a program as text, one node a line."""

from __future__ import annotations

from textwrap import indent
from typing import Any

import numpy as np

from graphjit.ir import primitives as prim
from graphjit.ir.node import Node, Program, walk

SHOWN_ELEMENTS = 6
NOT_SHOWN = ("error", "branches", "prepare")


def show(program: Program) -> str:
    nodes = walk([*program.inputs, *program.state, *program.nodes()])
    names = {node: f"%{number}" for number, node in enumerate(nodes)}
    lines = []
    for node in nodes:
        origin = f"  # {node.origin!r}" if node.origin else ""
        kind = f"{node.dtype.name}{list(node.shape)}"
        lines.append(f"{names[node]}: {kind} = {_call(node, names)}{origin}")
        lines += [indent(show(branch), "    | ") for branch in node.params.get("branches", ())]
    lines += [f"update {names[old]} = {names[new]}" for old, new in program.updates.items()]
    lines.append(f"return {', '.join(names[node] for node in program.outputs)}".rstrip())
    return "\n".join(lines)


def _call(node: Node, names: dict[Node, str]) -> str:
    params = dict(node.params)
    name = params.pop("function") if node.primitive is prim.elementwise else node.primitive.name
    shown = [f"{k}={_value(v)}" for k, v in params.items() if k not in NOT_SHOWN]
    return f"{name}({', '.join([*(names[x] for x in node.inputs), *shown])})"


def _value(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size > SHOWN_ELEMENTS:
        return "..."
    return np.array2string(value, separator=", ").replace("\n", "")
