"""Rewrites that leave less to do. They may reorder a sum, or change the sign of a zero."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.ir import Extent, Node, Shape
from graphjit.ir import primitives as prim
from graphjit.ir.extents import strides_of
from graphjit.ir.interpreter import evaluate
from graphjit.ir.primitives import Moves
from graphjit.passes.contraction import suits_tile
from graphjit.passes.rewriting import Rules

simplify = Rules()

LARGEST_FOLDED = 1 << 16  # in elements
COMPUTING = (prim.elementwise, prim.reduce, prim.scan, prim.contract, prim.gather, prim.scatter)
MOVING = (prim.reshape, prim.pad, prim.concat, prim.spread)
THIN, TALL = 16, 256


def constant_value(node: Node) -> Any:
    """The value of a constant or of a fixed view of one; otherwise None."""
    if node.primitive is prim.constant:
        return node.params["value"]
    if node.primitive is prim.view and node.inputs[0].primitive is prim.constant and _fixed(node):
        return evaluate(node, [node.inputs[0].params["value"]], {})
    return None


def uniform_value(node: Node) -> Any:
    """The number that a scalar constant, or a broadcast of one, holds; otherwise None."""
    source = node.inputs[0] if node.primitive is prim.view else node
    is_scalar = source.primitive is prim.constant and source.size == 1
    return source.params["value"].reshape(())[()] if is_scalar else None


def _fixed(node: Node) -> bool:
    values = [*node.shape, *node.params.values()]
    for value in values:
        if type(value) is tuple:
            values.extend(value)
    return not any(isinstance(value, ir.Symbolic) for value in values)


@simplify.on(*COMPUTING, *MOVING, prim.view, prim.iota)
def drop_empty_work(node: Node) -> Node | None:
    if 0 not in node.shape or (node.primitive is prim.view and uniform_value(node) is not None):
        return None
    return ir.full(node.shape, 0, node.dtype)


# Views


@simplify.on(prim.view)
def merge_views(node: Node) -> Node | None:
    """A view of a view is one view."""
    inner = node.inputs[0]
    if inner.primitive is not prim.view:
        return None
    through = inner.params["moves"]
    start = list(inner.params["start"])
    for first, move in zip(node.params["start"], through, strict=True):
        for axis, step in move:
            start[axis] += first * step
    moves = tuple(
        _summed([(axis, outer * step) for middle, outer in move for axis, step in through[middle]])
        for move in node.params["moves"]
    )
    return ir.view(inner.inputs[0], node.shape, moves, tuple(start))


def _summed(move: list[tuple[int, Extent]]) -> tuple[tuple[int, Extent], ...]:
    total: dict[int, Extent] = {}
    for axis, step in sorted(move, key=lambda pair: pair[0]):
        total[axis] = total.get(axis, 0) + step
    return tuple((axis, step) for axis, step in total.items() if step != 0)


@simplify.on(prim.view)
def still_unit_axes(node: Node) -> Node | None:
    """An axis of extent 1 goes nowhere, so that equal views look equal."""
    x, start = node.inputs[0], node.params["start"]
    pairs = list(zip(node.shape, node.params["moves"], strict=True))
    straight = all(n == 1 or move == ((axis, 1),) for axis, (n, move) in enumerate(pairs))
    if straight and node.shape == x.shape and start == (0,) * x.rank:
        return x
    moves = tuple(() if n == 1 else move for n, move in pairs)
    return None if moves == node.params["moves"] else ir.view(x, node.shape, moves, start)


@simplify.on(prim.view)
def pick_from_constant(node: Node) -> Node | None:
    """A view that never moves is a scalar, broadcast."""
    x, start = node.inputs[0], node.params["start"]
    if x.primitive is not prim.constant or not x.rank or any(node.params["moves"]):
        return None
    fixed = all(isinstance(first, int) for first in start)
    return ir.full(node.shape, x.params["value"][start], x.dtype) if fixed else None


@simplify.on(prim.view)
def pick_from_concat(node: Node) -> Node | None:
    """A view that stays inside one piece of a concatenation is a view of that piece."""
    joined, start = node.inputs[0], node.params["start"]
    if joined.primitive is not prim.concat:
        return None
    along = joined.params["axis"]
    pairs = zip(node.shape, node.params["moves"], strict=True)
    spans = [(n - 1) * step for n, move in pairs for axis, step in move if axis == along]
    first = start[along]
    if not all(isinstance(n, int) for n in (first, *spans, joined.shape[along])):
        return None
    low, high = (first + sum(bound(span, 0) for span in spans) for bound in (min, max))
    position = bisect_right(joined.params["starts"], low) - 1
    piece, before = joined.inputs[position], joined.params["starts"][position]
    if high - before >= piece.shape[along]:
        return None
    corner = (*start[:along], first - before, *start[along + 1 :])
    return ir.view(piece, node.shape, node.params["moves"], corner)


@simplify.on(prim.reshape)
def merge_reshapes(node: Node) -> Node | None:
    inner = node.inputs[0]
    if inner.shape == node.shape:
        return inner
    if inner.primitive is prim.reshape:
        return prim.reshape(node.shape, node.dtype, inner.inputs[0])
    if inner.primitive is prim.view and not any(inner.params["moves"]):
        return ir.view(inner.inputs[0], node.shape, ((),) * node.rank, inner.params["start"])
    return None


@simplify.on(prim.reshape)
def split_axes_by_view(node: Node) -> Node | None:
    """A reshape that joins no axes is affine, so its input need not be in memory."""
    moves = _splitting_moves(node.inputs[0].shape, node.shape)
    return None if moves is None else ir.view(node.inputs[0], node.shape, moves)


def _splitting_moves(old: Shape, new: Shape) -> Moves | None:
    moves: list[tuple[tuple[int, Extent], ...]] = []
    for axis, extent in enumerate(old):
        group: Shape = ()
        while ir.size_of(group) != extent:
            if len(moves) + len(group) == len(new):
                return None
            group += (new[len(moves) + len(group)],)
        moves += [((axis, step),) for step in strides_of(group)]
    rest = new[len(moves) :]
    return (*moves, *((),) * len(rest)) if ir.size_of(rest) == 1 else None


@simplify.on(prim.concat)
def drop_empty_pieces(node: Node) -> Node | None:
    axis, starts = node.params["axis"], node.params["starts"]
    kept = [n for n, piece in enumerate(node.inputs) if piece.shape[axis] != 0]
    if len(kept) == len(starts):
        return None
    pieces, starts = ([items[n] for n in kept] for items in (node.inputs, starts))
    if len(kept) == 1:
        return ir.view(pieces[0], node.shape, tuple(((n, 1),) for n in range(node.rank)))
    return prim.concat(node.shape, node.dtype, *pieces, axis=axis, starts=tuple(starts))


@simplify.on(prim.pad)
def pad_nothing(node: Node) -> Node | None:
    x, fill = node.inputs
    return ir.broadcast_to(fill, node.shape) if 0 in x.shape else None


@simplify.on(prim.gather)
def gather_fixed_row(node: Node) -> Node | None:
    x, *indices = node.inputs
    corner: list[Any] = [None if index.rank else uniform_value(index) for index in indices]
    bounds = zip(corner, x.shape, strict=False)
    if not all(at is not None and isinstance(n, int) and 0 <= at < n for at, n in bounds):
        return None
    moves = tuple(((axis, 1),) for axis in range(len(indices), x.rank))
    return ir.view(x, node.shape, moves, (*map(int, corner), *(0,) * node.rank))


# Arithmetic


@simplify.on(prim.elementwise)
def broadcast_last(node: Node) -> Node | None:
    """Along an axis where no operand changes, compute once and repeat the result."""
    if any(x.primitive is not prim.view for x in node.inputs):
        return None
    moving = [n for n in range(node.rank) if any(x.params["moves"][n] for x in node.inputs)]
    still = [axis for axis in range(node.rank) if axis not in moving]
    if not still or (moving and all(node.shape[axis] == 1 for axis in still)):
        return None
    shape = tuple(node.shape[axis] for axis in moving)
    operands = (
        ir.view(x.inputs[0], shape, tuple(x.params["moves"][n] for n in moving), x.params["start"])
        for x in node.inputs
    )
    return ir.expand(
        prim.elementwise(shape, node.dtype, *operands, **node.params), node.shape, still
    )


@simplify.on(prim.elementwise)
def drop_neutral_operand(node: Node) -> Node | None:
    function = node.params["function"]
    if function == "select" and (choice := uniform_value(node.inputs[0])) is not None:
        return node.inputs[1 if choice else 2]
    neutral = {"multiply": 1, "divide": 1, "add": 0, "subtract": 0}.get(function)
    if node.dtype == np.bool_:
        neutral = {"and": True, "or": False}.get(function)
    if neutral is None or node.dtype.kind == "c":
        return None
    left, right = node.inputs
    if uniform_value(right) == neutral:
        return left
    return (
        right if function not in ("divide", "subtract") and uniform_value(left) == neutral else None
    )


@simplify.on(prim.reduce)
def reduce_nothing(node: Node) -> Node | None:
    x = node.inputs[0]
    return ir.reshape(x, node.shape) if all(x.shape[n] == 1 for n in node.params["axes"]) else None


@simplify.on(prim.scan)
def scan_nothing(node: Node) -> Node | None:
    return node.inputs[0] if node.shape[node.params["axis"]] == 1 else None


@simplify.on(prim.check)
def drop_passing_check(node: Node) -> Node | None:
    ok = node.inputs[0]
    if 0 in ok.shape or uniform_value(ok):
        return ir.constant(True)
    return node.with_inputs([ok])  # only the interpreter, which runs the original, needs details


@simplify.on(*COMPUTING, *MOVING)
def fold_constants(node: Node) -> Node | None:
    if not _fixed(node) or any(constant_value(x) is None for x in node.inputs):
        return None
    if node.primitive is not prim.reshape and any(
        x.size > LARGEST_FOLDED for x in (node, *node.inputs)
    ):
        return None
    with np.errstate(all="ignore"):
        return ir.constant(evaluate(node, [constant_value(x) for x in node.inputs], {}))


@simplify.on(prim.contract)
def multiply_and_sum(node: Node) -> Node | None:
    """A contraction that cannot fill a tile is better as a plain loop, where its operands fuse."""
    if suits_tile(node):
        return None
    labelled = list(zip(node.inputs, (node.params["left"], node.params["right"]), strict=True))
    extents = {
        n: extent for x, labels in labelled for n, extent in zip(labels, x.shape, strict=True)
    }
    order = [n for _, labels in sorted(labelled, key=lambda pair: _bulk(pair[0])) for n in labels]
    order, outputs = list(dict.fromkeys(order)), iter(node.params["output"])
    # The larger operand sets the order of the loops, but the results keep theirs.
    order = [next(outputs) if label < node.rank else label for label in order]
    shape = tuple(extents[label] for label in order)
    factors = (
        ir.view(
            _long_axis_last(x),
            shape,
            tuple(((labels.index(n), 1),) if n in labels else () for n in order),
        )
        for x, labels in labelled
    )
    summed = [axis for axis, label in enumerate(order) if label >= node.rank]
    return ir.reduce("add", ir.apply("multiply", *factors), summed)


def _bulk(x: Node) -> tuple[bool, int]:
    return (False, 0) if isinstance(x.size, ir.Symbolic) else (True, -x.size)


def _long_axis_last(x: Node) -> Node:
    """Stores a tall, thin constant by columns, so that vectors run along its long axis."""
    source = x.inputs[0] if x.primitive is prim.view else x
    if source.primitive is not prim.constant or source.rank != 2:
        return x
    rows, columns = source.shape
    if not (rows >= TALL and 1 < columns < THIN):
        return x
    by_columns = ir.transpose(ir.constant(source.params["value"].T), (1, 0))
    return by_columns if x is source else x.with_inputs([by_columns])
