"""Decides which nodes get a buffer. The rest are computed inside the statement that reads them."""

from __future__ import annotations

from enum import IntEnum

from graphjit import ir
from graphjit.ir import Node, Program
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.passes.rewriting import count_readers

# Numba's time grows faster than a function's length, so expressions are cut at this many terms.
LARGEST_EXPRESSION = 24
DEEPEST_NESTING = 4  # of concatenations that share one buffer
LARGE_MASK = 1 << 19  # in elements
INLINABLE = (prim.elementwise, prim.gather, prim.view, prim.pad, prim.iota, prim.extent)


class Demand(IntEnum):
    ONCE = 0  # each element is read at most once
    OFTEN = 1  # by several readers, or through a broadcast
    IN_MEMORY = 2  # through a pointer and strides


def nodes_to_store(program: Program, nodes: list[Node]) -> set[Node]:
    demands = _demands(program, nodes)
    stored: set[Node] = set()
    terms: dict[Node, int] = {}
    from_shapes: set[Node] = set()  # scalars that cost less to compute again than to load
    for node in nodes:
        terms[node] = 1 + sum(terms[x] for x in node.inputs) - (node.primitive is prim.view)
        if node.primitive is prim.gather:  # an index is part of the load and of its condition
            terms[node] *= 2
        if not node.rank and from_shapes.issuperset(node.inputs) and _is_cheap(node):
            from_shapes.add(node)
        computes = node.primitive in (prim.elementwise, prim.gather) and node not in from_shapes
        limit = Demand.OFTEN if computes and not _repeats_rows(node) else Demand.IN_MEMORY
        if node.primitive is not prim.view and (
            node.primitive not in INLINABLE
            or demands[node] >= limit
            or terms[node] > LARGEST_EXPRESSION
        ):
            stored.add(node)
            terms[node] = 1
    return stored


def pieces_stored_in_place(nodes: list[Node], stored: set[Node]) -> dict[Node, tuple[Node, int]]:
    """The stored nodes that can be written straight into a concatenation, and where they go."""
    pieces: dict[Node, tuple[Node, int]] = {}
    depths: dict[Node, int] = {}
    for node in reversed(nodes):
        depth = depths.get(node, 0)
        if node.primitive is prim.concat and depth < DEEPEST_NESTING:
            for position, piece in enumerate(map(without_unit_axes, node.inputs)):
                if piece in stored and piece.primitive in (prim.elementwise, prim.concat):
                    pieces[piece], depths[piece] = (node, position), depth + 1
    return pieces


def matrices_with_free_rows(program: Program, nodes: list[Node]) -> set[Node]:
    """The computed matrices and stacks that contractions read, and nothing needs without gaps."""
    factors = {x for node in nodes if node.primitive is prim.contract for x in node.inputs}
    strided = (prim.contract, prim.elementwise, prim.reduce)
    dense = {x for node in nodes if node.primitive not in strided for x in node.inputs}
    free = factors - dense - {*program.outputs, *program.updates.values()}
    plain = {x for x in free if x.rank == 2 and x.primitive in (prim.contract, prim.elementwise)}
    stacks = {x for x in free if x.rank >= 2 and x.primitive is prim.concat}
    return plain | stacks


def without_unit_axes(node: Node) -> Node:
    """The input of a view that only adds or drops axes of extent 1; otherwise the node itself."""
    if node.primitive is not prim.view:
        return node
    (x,), moves = node.inputs, node.params["moves"]
    whole = [(extent, ((axis, 1),)) for axis, extent in enumerate(x.shape) if extent != 1]
    return (
        x
        if [pair for pair in zip(node.shape, moves, strict=True) if pair[0] != 1] == whole
        else node
    )


def _is_cheap(node: Node) -> bool:
    # A product with two readers must be rounded before either uses it, so it is never copied.
    is_leaf = node.primitive in (prim.constant, prim.extent)
    return is_leaf or (node.primitive is prim.elementwise and node.params["function"] != "multiply")


def _repeats_rows(node: Node) -> bool:
    """A gather of more rows than there are, as in upsampling, is quicker done again than stored."""
    if node.primitive is not prim.gather:
        return False
    source, indices = node.inputs[:2]
    return node.rank > indices.rank and typical(node.size) > typical(source.size)


def _demands(program: Program, nodes: list[Node]) -> dict[Node, Demand]:
    readers = count_readers(program)
    demands = {node: Demand.OFTEN if readers[node] > 1 else Demand.ONCE for node in nodes}
    for node in reversed(nodes):
        for position, x in enumerate(node.inputs):
            demands[x] = max(demands[x], _demand_on_input(node, position, demands[node]))
    return demands


def _demand_on_input(node: Node, position: int, own: Demand) -> Demand:
    match node.primitive:
        case prim.elementwise if _is_large_mask(node):
            return Demand.OFTEN
        case prim.view:
            return max(own, Demand.OFTEN if _repeats(node) else Demand.ONCE)
        case prim.pad if position == 0:
            return Demand.OFTEN if own == Demand.OFTEN else Demand.ONCE
        case prim.pad:
            return Demand.OFTEN
        case prim.gather if position > 0:
            return Demand.OFTEN if node.shape != node.inputs[position].shape else Demand.ONCE
        case prim.scatter:
            # What it adds is worked out beforehand, perhaps from the very rows that it changes.
            return Demand.OFTEN if position and not _is_filled(node.inputs[0]) else Demand.ONCE
        case prim.loop if position >= len(node.params["branches"][0].state):
            return Demand.IN_MEMORY
        case prim.gather | prim.contract | prim.reshape | prim.cond:
            return Demand.IN_MEMORY
    return Demand.ONCE


def _is_large_mask(node: Node) -> bool:
    """A relu's slope is kept as bools, which lets the floats behind it stay in cache and go."""
    from_bools = node.params["function"] == "cast" and node.inputs[0].dtype == bool
    return from_bools and typical(node.size) >= LARGE_MASK


def _is_filled(node: Node) -> bool:
    return node.primitive is prim.view and node.inputs[0].primitive is prim.constant


def _repeats(view: Node) -> bool:
    """Whether the view may read an element twice."""
    return bool(overlapping_axes(view.shape, view.params["moves"]))


def overlapping_axes(shape: ir.Shape, moves: prim.Moves) -> set[int]:
    """The axes of a view along which different steps may reach the same element."""
    overlapping = {axis for axis, move in enumerate(moves) if not move and shape[axis] != 1}
    movers: dict[int, list[tuple[ir.Extent, int]]] = {}
    for axis, move in enumerate(moves):
        for moved, step in move if shape[axis] != 1 else ():
            movers.setdefault(moved, []).append((step, axis))
    for group in movers.values():
        if len(group) > 1 and not _are_digits(group, shape):
            overlapping.update(axis for _, axis in group)
    return overlapping


def _are_digits(movers: list[tuple[ir.Extent, int]], shape: ir.Shape) -> bool:
    """Whether each step is longer than all the shorter ones can reach together."""
    reach: ir.Extent = 0
    for step, axis in sorted(movers, key=lambda pair: abs(ir.first_value(pair[0]))):
        length = abs(step) if isinstance(step, int) else step
        margin = length - reach
        if not isinstance(margin, int) or margin <= 0:
            return False
        reach += length * (shape[axis] - 1)
    return True
