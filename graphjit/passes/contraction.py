"""Fits a contraction to the register tile."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.ir import Extent, Node
from graphjit.ir.extents import typical
from graphjit.ir.loops import Apply, Index, Load, Statement, Tile
from graphjit.ir.machine import CACHE_LINE, Machine
from graphjit.passes.expressions import Location
from graphjit.passes.packing import pack
from graphjit.passes.rows import choose_row
from graphjit.passes.tile_sizes import choose_sizes
from graphjit.passes.writer import factors_of

if TYPE_CHECKING:
    from graphjit.passes.blocking import BlockWriter

TILED_DTYPES = (np.float32, np.float64, np.int32, np.int64)
LARGEST_PARTIAL_PRODUCT = 1 << 14  # in elements, for each step summed within a row
PAGE = 1 << 12  # in bytes
USES_THAT_REPAY_PACKING, USES_THAT_REPAY_ALIGNING = 96, 1024
LARGE_OPERAND = 1 << 19  # in elements
FEWEST_TO_TRANSPOSE, FEWEST_TO_SHARE = 4, 12  # in rows


class Tolerance(NamedTuple):
    """In bytes: what a tile puts up with in an operand that is not packed."""

    stride: int
    crowding: int
    span: int


WIDE_TILE = Tolerance(1 << 10, 1 << 20, 1 << 21)
NARROW_TILE = Tolerance(1 << 9, 1 << 18, 1 << 18)  # it uses less of each line that it fetches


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
    row = summed[0] if in_parts else choose_row(shape, barred=(*summed, columns))
    height = _joined_rows(plain, rows, row)
    roles, packs = roles_of(node), b.index.steps[columns] != 1
    if not packs and not in_parts:
        products = writer.products_of[factors_of(node)[0 if roles.swapped else 1]]
        if _has_few_rows(node, roles, FEWEST_TO_SHARE):
            row = columns
        elif _repays_aligning(b, plain, machine) or _repays_packing(b, plain, machine, products):
            packs = True
    is_masked = row == columns or not isinstance(shape[columns], int)
    terms = ir.size_of(shape[axis] for axis in summed)
    sizes = choose_sizes(height, shape[columns], terms, node.dtype, machine, is_masked)
    tile = Tile(rows, columns, *sizes)
    if packs:
        b = pack(writer, b, shape, columns, tile.width, node.origin)
    if not in_parts and _repays_packing(a, plain, machine):
        a = pack(writer, a, shape, summed[-1], None, node.origin)
    if row != columns and _gains_by_overlapping(shape[columns], tile, node, machine):
        tile = replace(tile, overlaps=True)
    product = Apply("multiply", (a, b), node.dtype)
    writer.add_fold(replace(plain, value=product, row=row, tile=tile))


def _gains_by_overlapping(columns: Extent, tile: Tile, node: Node, machine: Machine) -> bool:
    """Before AVX-512, masked loads are slow, and their masks take registers from the sums."""
    if machine.has("avx512bw") or not isinstance(columns, int):
        return False
    return columns >= machine.lanes(node.dtype) and columns % tile.width != 0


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


def _repays_packing(operand: Load, product: Statement, machine: Machine, products: int = 1) -> bool:
    """Long strides along the sum crowd into a few cache sets, and defeat the prefetcher."""
    shape, summed = product.shape, product.reduced
    limit = NARROW_TILE if machine.vector_bytes < CACHE_LINE else WIDE_TILE
    steps, item = operand.index.steps, operand.buffer.dtype.itemsize
    stride = typical(steps[summed[-1]]) * item
    if stride < limit.stride:
        return False
    uses = products * _uses(operand, product)
    length = typical(ir.size_of(shape[summed[0] :]))
    crowds = length * math.gcd(stride, PAGE) >= limit.crowding
    return (crowds or length * stride >= limit.span) and uses >= USES_THAT_REPAY_PACKING


def _repays_aligning(operand: Load, product: Statement, machine: Machine) -> bool:
    """A narrow tile is bound by its loads, and one that straddles two cache lines counts twice."""
    stride = typical(operand.index.steps[product.reduced[-1]]) * operand.buffer.dtype.itemsize
    straddles = stride > 2 * CACHE_LINE and stride % machine.vector_bytes != 0
    is_hot = typical(_uses(operand, product)) >= USES_THAT_REPAY_ALIGNING
    return machine.vector_bytes < CACHE_LINE and straddles and is_hot


def _uses(operand: Load, product: Statement) -> Extent:
    """Of each of its elements."""
    pairs = zip(product.shape, operand.index.steps, strict=True)
    return ir.size_of(extent for extent, step in pairs if step == 0)
