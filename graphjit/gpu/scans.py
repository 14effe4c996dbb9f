"""Cuts long scans into pieces. A thread scans a whole line, so a few long ones are slow."""

from __future__ import annotations

from graphjit import ir
from graphjit.ir import Node, views
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.ir.functions import identity_of
from graphjit.passes.rewriting import Rules

PIECE, LONG = 64, 1024  # steps
ENOUGH_LINES = 1 << 14

cut_long_scans = Rules()


@cut_long_scans.on(prim.scan)
def scan_in_pieces(node: Node) -> Node | None:
    """Each piece is scanned alone, and then folded with the total of those before it."""
    (x,), function, axis = node.inputs, node.params["function"], node.params["axis"]
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if typical(ir.size_of(before + after)) >= ENOUGH_LINES or length < LONG:
        return None
    count, none = ir.ceil_div(length, PIECE), (0,) * x.rank
    identity = ir.constant(identity_of(function, x.dtype))
    padded = ir.pad(x, none, views.replace(none, axis, count * PIECE - length), identity)
    pieces = ir.scan(function, ir.reshape(padded, (*before, count, PIECE, *after)), axis + 1)
    totals = ir.narrow(ir.narrow(pieces, axis + 1, PIECE - 1, 1), axis, 0, count - 1)
    shifted = ir.pad(totals, (*views.replace(none, axis, 1), 0), (*none, 0), identity)
    whole = ir.apply(function, ir.scan(function, shifted, axis), pieces)
    return ir.narrow(ir.reshape(whole, padded.shape), axis, 0, length)
