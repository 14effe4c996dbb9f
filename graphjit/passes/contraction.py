"""Fits a contraction to the register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphjit import ir
from graphjit.ir import Extent, Node
from graphjit.ir.extents import typical
from graphjit.ir.functions import identity_of
from graphjit.ir.loops import Apply, Expression, Index, Load, Scalar, Statement, Tile
from graphjit.passes.expressions import Location
from graphjit.passes.packing import pack, repays_aligning, repays_packing
from graphjit.passes.rows import choose_row
from graphjit.passes.tile_sizes import choose_sizes
from graphjit.passes.writer import factors_of

if TYPE_CHECKING:
    from graphjit.passes.blocking import BlockWriter

TILED_DTYPES = (np.float32, np.float64, np.int32, np.int64)
LARGEST_PARTIAL_PRODUCT = 1 << 14  # in elements, for each step summed within a row
HEAVY_EXAMPLE = 1 << 22  # multiply-adds
LONG_ROW, LARGE_OPERAND, UNCACHED_OPERAND = 1 << 8, 1 << 19, 1 << 22  # in elements
FEWEST_TO_TRANSPOSE, FEWEST_TO_SHARE = 4, 12  # in rows
IDLE_LANES_TOLERATED = 1 / 6  # for each one in use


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
    if not complete or node.dtype not in TILED_DTYPES or 0 in roles.extents.values():
        return False
    # A few rows are done sooner as dot products than by first transposing a large operand.
    labels = node.params["left" if roles.swapped else "right"]
    return labels[-1] == roles.column or not _has_few_rows(node, roles, FEWEST_TO_TRANSPOSE)


def _has_few_rows(node: Node, roles: Roles, fewest: int) -> bool:
    """Only beside a large vector operand, where it is worth a guard."""
    labels = node.params["left" if roles.swapped else "right"]
    rows = ir.size_of(extent for label, extent in roles.extents.items() if label not in labels)
    own = [
        roles.extents[label]
        for label in labels
        if label in roles.extents and label >= node.rank - 1
    ]
    return typical(ir.size_of(own)) >= LARGE_OPERAND and rows < fewest


def product_of(node: Node, into: Location, left: Location, right: Location) -> Statement:
    """A sum of products, whose second factor is the one that runs along the tile's columns."""
    roles = roles_of(node)
    assert roles.row is not None and roles.column is not None
    labels, shape = list(roles.extents), tuple(roles.extents.values())

    def access(location: Location, side: str) -> Load:
        strides = dict(zip(node.params[side], location.strides, strict=True))
        steps = tuple(strides.get(label, 0) for label in labels)
        return Load(location.buffer, Index(location.offset, steps))

    a, b = access(left, "left"), access(right, "right")
    product = Apply("multiply", (b, a) if roles.swapped else (a, b), node.dtype)
    summed = tuple(map(labels.index, roles.summed))
    tile = Tile(labels.index(roles.row), labels.index(roles.column), (), ())
    target = access(into, "output")
    return Statement(shape, target, product, (node.origin,), [], "add", summed, tile=tile)


def write_contraction(
    writer: BlockWriter, node: Node, into: Location, left: Location, right: Location
) -> None:
    plain, machine = product_of(node, into, left, right), writer.machine
    assert plain.tile
    shape, summed, (a, b) = plain.shape, plain.reduced, plain.loads
    rows, columns = plain.tile.rows, plain.tile.columns
    in_parts = _sums_block_by_block(a, b, shape, summed)
    row = summed[0] if in_parts else _row_to_share(shape, (*summed, columns))
    height = _joined_rows(plain, rows, row)
    terms = ir.size_of(shape[axis] for axis in summed)
    roles, packs = roles_of(node), b.index.steps[columns] != 1
    if not packs and not in_parts:
        uses = writer.products_of[factors_of(node)[0 if roles.swapped else 1]]
        if not _has_few_rows(node, roles, FEWEST_TO_SHARE):
            packs = any(test(b, plain, machine, uses) for test in (repays_aligning, repays_packing))
        elif not _has_few_rows(node, roles, 2):
            row = columns
        elif not _repays_streaming(shape[columns], terms):
            row, height = columns, 1
        else:
            return _add_row_by_row(writer, plain)
    is_masked = row == columns or not isinstance(shape[columns], int)
    sizes = choose_sizes(height, shape[columns], terms, node.dtype, machine, is_masked)
    lanes = machine.lanes(node.dtype)
    tile = Tile(rows, columns, *sizes, has_idle_lanes=_leaves_lanes_idle(shape[columns], lanes))
    if packs:
        b = pack(writer, b, shape, columns, tile.width, node.origin)
    if not in_parts and repays_packing(a, plain, machine):
        a = pack(writer, a, shape, summed[-1], None, node.origin)
    if row != columns and _gains_by_overlapping(shape[columns], tile, lanes):
        tile = replace(tile, overlaps=True)
    product = Apply("multiply", (a, b), node.dtype)
    return writer.add_fold(replace(plain, value=product, row=row, tile=tile))


def _repays_streaming(columns: Extent, terms: Extent) -> bool:
    """A short row would wait for its own sums to be stored."""
    return typical(columns) >= LONG_ROW and typical(columns * terms) >= UNCACHED_OPERAND


def _add_row_by_row(writer: BlockWriter, product: Statement) -> None:
    """Reads a large operand in the order of memory, and keeps the sums in cache instead."""
    kept, dtype = product.kept, product.target.buffer.dtype

    def over(axes: list[int], value: Expression) -> Statement:
        def pick(values: ir.Shape) -> ir.Shape:
            return tuple(values[axis] for axis in axes)

        whole = Statement(product.shape, product.target, value, product.origins, row=len(axes) - 1)
        return whole.reindexed(pick(product.shape), pick)

    writer.add(over(kept, Scalar(identity_of("add", dtype).tobytes(), dtype)))
    # It reads its target, and so follows the zeros.
    adding = over([*product.reduced, *kept], Apply("add", (product.target, product.value), dtype))
    writer.add(replace(adding, ordered=tuple(range(len(product.reduced))), updates=True))


def _row_to_share(shape: ir.Shape, barred: tuple[int, ...]) -> int | None:
    """The batch, unless it is one example that is worth sharing among threads."""
    row = choose_row(shape, barred=barred)
    if row is None or len(shape) == len(barred) + 1:
        return row
    is_heavy = typical(ir.size_of(shape[row + 1 :])) >= HEAVY_EXAMPLE
    return choose_row(shape, barred=(*barred, row)) if is_heavy and shape[row] < 2 else row


def _leaves_lanes_idle(columns: Extent, lanes: int) -> bool:
    return isinstance(columns, int) and -columns % lanes > columns * IDLE_LANES_TOLERATED


def _gains_by_overlapping(columns: Extent, tile: Tile, lanes: int) -> bool:
    """A masked load is slow before AVX-512, and on Intel's takes a turn from the multiply-adds."""
    return isinstance(columns, int) and columns >= lanes and columns % tile.width != 0


def _joined_rows(product: Statement, rows: int, cut: int | None) -> Extent | None:
    """The rows that run on in memory. None if they are cut into blocks, which may end anywhere."""
    first, shape = rows, product.shape
    indices = [access.index for access in (product.target, *product.loads)]
    while first not in (0, cut) and all(
        index.steps[first - 1] == index.steps[first] * shape[first] for index in indices
    ):
        first -= 1
    return None if first == cut else ir.size_of(shape[first : rows + 1])


def _sums_block_by_block(a: Load, b: Load, shape: ir.Shape, summed: tuple[int, ...]) -> bool:
    """A sum over the rows of both operands, as a weight's gradient is, can join their chain.

    That is worth it if the partial results are small.
    """
    first = summed[0]
    if any(x.index.steps[first] * shape[first] != x.buffer.size for x in (a, b)):
        return False
    within_row = min(typical(ir.size_of(shape[first + 1 :])), 16)
    small = typical(ir.size_of(shape[:first])) <= LARGEST_PARTIAL_PRODUCT * within_row
    return small and choose_row(shape, summed, barred=range(first)) == first
