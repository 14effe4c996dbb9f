"""Writes out the trips of a short loop of matrix products, such as an RNN over a fixed time axis.

The compiler can then take a block of the batch through all the trips with no barrier between them.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.ops.axes import move_axes
from graphjit.ops.iteration import LONGEST_UNROLLED
from graphjit.ops.resizing import resized
from graphjit.session.bodies import Body

_MOST_NODES = 8000  # beyond which planning the program takes seconds


def is_worth_unrolling(
    body: Body, trips: ir.Extent | None, roots: Sequence[ir.Node], choices: Container[ir.Node]
) -> bool:
    if not isinstance(trips, int) or not 0 < trips <= LONGEST_UNROLLED:
        return False
    nodes = _nodes_of_a_trip(body, roots)
    kinds = {node.primitive for node in nodes}
    # Only a real loop updates in place, and skips the work of a branch.
    is_plain = kinds.isdisjoint((prim.loop, prim.scatter)) and not any(x in choices for x in nodes)
    return is_plain and prim.contract in kinds and len(nodes) * trips <= _MOST_NODES


def _nodes_of_a_trip(body: Body, roots: Sequence[ir.Node]) -> list[ir.Node]:
    values = (body.buffers.get(old, new) for old, new in body.updates.items())
    return [x for x in body.inside([*roots, *values]) if x.inputs and body.varies(x)]


def unroll(body: Body, trips: Any, checks: Sequence[ir.Node]) -> list[ir.Node]:
    """In place of `body.close`. Gives the checks of all the trips."""
    updates = {old: new for old, new in body.updates.items() if old not in body.buffers}
    nodes = _nodes_of_a_trip(body, checks)
    copies: list[dict[ir.Node, ir.Node]] = []
    state = dict(body.firsts)
    for trip in range(trips):
        copies.append(new := state | {body.trip: ir.constant(trip, body.trip.dtype)})
        for node in nodes:
            new[node] = node.with_inputs([new.get(x, x) for x in node.inputs])
        state |= {old: new.get(x, x) for old, x in updates.items()}
    for buffer, value in body.buffers.items():
        rows = [new.get(value, value) for new in copies][:: 1 if body.row is body.trip else -1]
        axis = min(value.rank, 1)  # the batch stays the leading axis in memory
        state[buffer] = resized(move_axes(ir.stack(rows, axis), axis, 0), buffer.shape)
    body.last = state
    return [new.get(check, check) for new in copies for check in checks]
