"""Turns a small program of fixed shapes into a flat Python function of NumPy calls.

The interpreter decides at every node, in every run, what this decides once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.ir.functions import FUNCTIONS, is_half
from graphjit.ir.interpreter import evaluate
from graphjit.ops.context import Statics

Replay = Callable[..., Sequence[ir.Array]]


def replay_of(program: ir.Program, statics: Statics) -> Replay:
    """A function from the inputs to the outputs. Call it with NumPy's warnings off."""

    def operands(node: ir.Node) -> Sequence[ir.Node]:
        return () if statics.has(node) else _operands(node)

    names = {node: f"x{number}" for number, node in enumerate(program.inputs)}
    lines = [f"def replay({', '.join(names.values())}):"]
    scope: dict[str, Any] = {"asarray": np.asarray}
    for node in ir.postorder([*program.checks, *program.outputs], operands):
        if node in names:
            continue
        name = names[node] = f"x{len(names)}"
        if statics.has(node):
            scope[name] = statics.of(node)
            continue
        scope[f"make_{name}"] = function = _function_for(node)
        call = f"make_{name}({', '.join(names[x] for x in operands(node))})"
        gives_scalar = isinstance(function, np.ufunc) and not node.rank
        lines.append(f"{name} = asarray({call})" if gives_scalar else f"{name} = {call}")
    lines.append(f"return [{', '.join(names[x] for x in program.outputs)}]")
    exec(compile("\n    ".join(lines), f"{__file__}:replay", "exec"), scope)
    replay: Replay = scope["replay"]
    return replay


def _is_plain(node: ir.Node) -> bool:
    """Whether NumPy computes in the dtypes of this node as the IR does."""
    return all(x.dtype.kind in "biufc" and not is_half(x.dtype) for x in (node, *node.inputs))


def _operands(node: ir.Node) -> Sequence[ir.Node]:
    """The inputs, without the broadcasts that NumPy makes by itself."""
    if not isinstance(_ufunc(node), np.ufunc):
        return node.inputs
    bare = [x.inputs[0] if _is_broadcast(x) else x for x in node.inputs]
    return bare if ir.broadcast_shapes(*(x.shape for x in bare)) == node.shape else node.inputs


def _is_broadcast(node: ir.Node) -> bool:
    if node.primitive is not prim.view or any(node.params["start"]):
        return False
    source = node.inputs[0].shape
    own = tuple(((axis, 1),) if extent != 1 else () for axis, extent in enumerate(source))
    fits = all(n in (1, m) for n, m in zip(source[::-1], node.shape[::-1], strict=False))
    return fits and node.params["moves"] == ((),) * (node.rank - len(source)) + own


def _ufunc(node: ir.Node) -> Any:
    elementwise = node.primitive is prim.elementwise and _is_plain(node)
    return FUNCTIONS[node.params["function"]].numpy if elementwise else None


def _function_for(node: ir.Node) -> Callable[..., Any]:
    def meaning(*inputs: Any) -> Any:
        return evaluate(node, inputs, {})

    if isinstance(ufunc := _ufunc(node), np.ufunc):
        return ufunc
    if _is_plain(node) and node.size:
        if node.primitive is prim.view:
            return _view(node, meaning)
        if node.primitive is prim.contract:
            return _product(node) or meaning
    return meaning


def _view(node: ir.Node, meaning: Callable[..., Any]) -> Callable[..., Any]:
    source: Any = node.inputs[0].shape
    shape: Any = node.shape
    dtype = node.dtype
    steps = [math.prod(source[axis + 1 :]) * dtype.itemsize for axis in range(len(source))]
    offset = sum(first * step for first, step in zip(node.params["start"], steps, strict=True))
    strides = [sum(steps[axis] * n for axis, n in move) for move in node.params["moves"]]

    def view(x: ir.Array) -> Any:
        return np.ndarray(shape, dtype, x, offset, strides) if x.flags.c_contiguous else meaning(x)

    return view


def _product(node: ir.Node) -> Callable[..., Any] | None:
    """A contraction as one `matmul`, unless it sums over an axis that only one side has."""
    left, right, output = (node.params[side] for side in ("left", "right", "output"))
    if not set(left) ^ set(right) <= set(output):
        return None
    extents: Any = dict(zip(left + right, node.inputs[0].shape + node.inputs[1].shape, strict=True))
    batch = [label for label in output if label in left and label in right]
    rows, columns = ([x for x in output if x not in side] for side in (right, left))
    summed = [label for label in left if label not in output]

    def layout(labels: Sequence[int], *groups: list[int]) -> tuple[list[int], list[int]]:
        order = [labels.index(label) for group in groups for label in group]
        return order, [math.prod(extents[label] for label in group) for group in groups]

    a_order, a_shape = layout(left, batch, rows, summed)
    b_order, b_shape = layout(right, batch, summed, columns)
    made = batch + rows + columns
    shape, order = [extents[label] for label in made], [made.index(label) for label in output]

    def product(a: ir.Array, b: ir.Array) -> Any:
        a, b = a.transpose(a_order).reshape(a_shape), b.transpose(b_order).reshape(b_shape)
        return (a @ b).reshape(shape).transpose(order)

    return product
