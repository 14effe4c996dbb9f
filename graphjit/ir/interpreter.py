"""Runs IR in NumPy: the constant folder, the engine of one-off runs, and the tests' reference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphjit.ir import primitives as prim
from graphjit.ir.extents import Sizes, resolve
from graphjit.ir.node import Array, Node, Program

# Called before each trip of a loop, with its body, state and operands. It may raise to stop the
# run, and gives that state or the one that some more trips lead to.
BeforeTrip: TypeAlias = Callable[[Program, list[Any], Sequence[Any]], list[Any]]


def evaluate(
    node: Node, inputs: Sequence[Any], sizes: Sizes, before_trip: BeforeTrip | None = None
) -> Any:
    """The value of one node. Call it with NumPy's floating-point warnings off."""
    if node.primitive is prim.cond:
        branch = node.params["branches"][not inputs[0]]
        return interpret(branch, inputs[1:], (), sizes, before_trip)[0]
    if node.primitive is prim.loop:
        (body,) = node.params["branches"]
        state, operands = list(inputs[: len(body.state)]), inputs[len(body.state) :]
        while (state := before_trip(body, state, operands) if before_trip else state)[0]:
            updates = interpret(body, operands, state, sizes, before_trip)[1]
            state = [updates.get(x, old) for x, old in zip(body.state, state, strict=True)]
        return state
    shape, params = node.shape, node.params
    if sizes:
        shape = resolve(shape, sizes)
        params = {name: resolve(value, sizes) for name, value in params.items()}
    value = node.primitive.meaning(shape, node.dtype, *inputs, **params)
    return value if node.primitive is prim.collective else np.asarray(value, node.dtype)


@np.errstate(all="ignore")
def interpret(
    program: Program,
    inputs: Sequence[Array],
    state: Sequence[Array],
    sizes: Sizes,
    before_trip: BeforeTrip | None = None,
) -> tuple[list[Array], dict[Node, Array]]:
    """The outputs and the updates. Both may be read-only views of the arguments or constants."""
    values = dict(zip(program.inputs + program.state, [*inputs, *state], strict=True))
    nodes = program.nodes()
    readers = Counter(x for node in nodes for x in node.inputs)
    readers.update([*program.outputs, *program.updates.values()])
    for node in nodes:
        if node not in values:
            values[node] = evaluate(node, [values[x] for x in node.inputs], sizes, before_trip)
        for x in node.inputs:
            readers[x] -= 1
            if not readers[x]:
                del values[x]
    updates = {old: values[new] for old, new in program.updates.items()}
    return [values[node] for node in program.outputs], updates
