"""Picks the axis along which a statement is cut into blocks.

The leading axis is best: it is usually the batch, and statements that share it can run block by
block while their data is in cache. The choice never looks at the value of a symbolic extent.
"""

from __future__ import annotations

from collections.abc import Collection

from graphjit import ir
from graphjit.ir import Shape
from graphjit.ir.extents import typical

ENOUGH_ROWS = 8
WORTH_SPLITTING = 1 << 14  # in loop steps


def choose_row(
    shape: Shape, reduced: Collection[int] = (), barred: Collection[int] = ()
) -> int | None:
    """A reduced axis is chosen only where partial results repay the pass that joins them."""
    size = ir.size_of(shape)
    large = isinstance(size, ir.Symbolic) or size >= WORTH_SPLITTING
    allowed = [n for n in range(len(shape)) if n not in barred and (large or n not in reduced)]
    for axis in allowed:
        enough = ENOUGH_ROWS * (8 if axis in reduced else 1)
        if not large or typical(shape[axis]) >= enough:
            return axis
    return max(allowed, key=lambda axis: typical(shape[axis]), default=None)
