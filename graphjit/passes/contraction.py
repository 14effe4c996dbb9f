"""Fits a contraction to the register tile."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphjit import ir
from graphjit.ir import Extent, Node
from graphjit.ir.loops import Tile
from graphjit.ir.machine import Machine
from graphjit.ir.node import DType

TILED_DTYPES = (np.float32, np.float64, np.int32, np.int64)
TALLEST_TILE = 8  # enough sums in flight to hide the latency of the multiply-add


@dataclass(frozen=True)
class Roles:
    """The loops of a contraction, by label. Outputs come first, and no extent is 1."""

    extents: dict[int, Extent]
    summed: list[int]
    row: int | None  # of the tile: the last output that only the broadcast operand has
    column: int | None  # the last output, along which vectors run
    swapped: bool  # whether the left operand is the one read in vectors


def roles_of(node: Node) -> Roles:
    left, right = node.params["left"], node.params["right"]
    pairs = zip(left + right, node.inputs[0].shape + node.inputs[1].shape, strict=True)
    extents = {label: extent for label, extent in sorted(dict(pairs).items()) if extent != 1}
    outputs = [label for label in extents if label < node.rank]
    column = outputs[-1] if outputs and (outputs[-1] in left) != (outputs[-1] in right) else None
    swapped = column in left
    rows = [label for label in outputs if label not in (left if swapped else right)]
    summed = [label for label in extents if label >= node.rank]
    return Roles(extents, summed, rows[-1] if rows else None, column, swapped)


def suits_tile(node: Node) -> bool:
    roles = roles_of(node)
    complete = roles.row is not None and roles.column is not None and bool(roles.summed)
    return complete and node.dtype in TILED_DTYPES and 0 not in roles.extents.values()


def choose_tile(shape: ir.Shape, rows: int, columns: int, dtype: DType, machine: Machine) -> Tile:
    """The tile that wastes least at the edges, and then has the most sums per load."""
    lanes = machine.lanes(dtype)

    def cycles(height: int, vectors: int) -> float:
        per_step = max(height * vectors, height + vectors + 1, TALLEST_TILE)
        # Each tile also costs a little to start, which decides between near equals.
        return (
            _blocks(shape[rows], height) * _blocks(shape[columns], vectors * lanes) * (per_step + 1)
        )

    fitting = [
        (height, vectors)
        for vectors in range(1, 5)
        for height in range(3, TALLEST_TILE + 1)
        if (height + 1) * vectors + 2 <= machine.registers
    ]
    height, vectors = min(fitting, key=lambda size: cycles(*size))
    return Tile(rows, columns, height, vectors * lanes)


def _blocks(extent: Extent, block: int) -> float:
    many = isinstance(extent, ir.Symbolic) or extent > 64 * block
    return (
        (extent if isinstance(extent, int) else 1000) / block if many else -(-int(extent) // block)
    )
