"""Fits statements to the CPU, choosing for each how it is cut into blocks and tiles."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from graphjit import ir
from graphjit.ir import Node, Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Apply, Buffer, Expression, Index, Load, Statement, Tile
from graphjit.ir.machine import CACHE_LINE, Machine
from graphjit.passes.contraction import write_contraction
from graphjit.passes.expressions import Location
from graphjit.passes.rows import choose_row
from graphjit.passes.writer import Writer

SMALLEST_TRANSPOSED = 8  # below this extent, gathering single elements is as quick
SHORTEST_SPACED_ROW = 12  # in cache lines


class BlockWriter(Writer):
    def __init__(self, machine: Machine, part_counts: ir.Guards | None = None) -> None:
        super().__init__()
        self.machine = machine
        self.copies: dict[Hashable, Buffer] = {}  # of operands, in the layouts that tiles want
        self._part_counts = part_counts or ir.Guards()  # symbols, given values with the blocks

    def nested(self) -> Writer:
        return BlockWriter(self.machine, self._part_counts)

    def contract(self, node: Node, into: Location, left: Location, right: Location) -> None:
        write_contraction(self, node, into, left, right)

    def matrix(self, node: Node) -> Location:
        """Rows that are an odd number of lines apart are aligned, and use every cache set."""
        (*rows, columns), line = node.shape, CACHE_LINE // node.dtype.itemsize
        if not isinstance(columns, int) or columns < SHORTEST_SPACED_ROW * line:
            return super().matrix(node)
        spaced = (*rows, (ir.ceil_div(columns, line) | 1) * line)
        return Location.filling(Buffer(node.dtype, ir.size_of(spaced)), spaced)

    def fit(self, statement: Statement) -> None:
        shape, target, origins = statement.shape, statement.target, statement.origins
        if statement.fold:
            statement.row = choose_row(shape, statement.reduced)
            self.add_fold(statement)
        elif statement.updates:
            if not (target.index.lookups and statement.ordered):
                statement.row = choose_row(shape, barred=statement.ordered)
            statement.value = self._transposed_first(statement.value, shape, origins, target.buffer)
            self.add(statement)
        else:
            self._store(shape, target, statement.value, origins)

    def add_fold(self, statement: Statement) -> None:
        """A fold that is cut along a reduced axis takes a second statement to join the parts."""
        if statement.row in statement.reduced:
            parts, result = self._part_counts.symbol(2, prefix="parts"), statement.target
            partial = Load(Buffer(result.buffer.dtype, result.buffer.size), result.index)
            self.add(replace(statement, target=partial, parts=parts, after=[]))
            statement = _joining(statement, partial.buffer, parts)
        self.add(statement)

    def _store(
        self, shape: Shape, target: Load, value: Expression, origins: tuple[str, ...]
    ) -> None:
        tile = self._transposing_tile(value, shape) if isinstance(value, Load) else None
        value = value if tile else self._transposed_first(value, shape, origins)
        self.add(Statement(shape, target, value, origins, row=choose_row(shape), tile=tile))

    def _transposed_first(
        self,
        value: Expression,
        shape: Shape,
        origins: tuple[str, ...],
        besides: Buffer | None = None,
    ) -> Expression:
        """Moves loads that run across their rows into statements of their own, which use a tile."""
        if isinstance(value, Apply):
            moved = {
                x: self._transposed_first(x, shape, origins, besides)
                for x in dict.fromkeys(value.operands)
            }
            return Apply(value.function, tuple(moved[x] for x in value.operands), value.dtype)
        if (
            not isinstance(value, Load)
            or value.buffer is besides
            or not self._transposing_tile(value, shape)
        ):
            return value
        copy = Load(Buffer(value.buffer.dtype, ir.size_of(shape)), Index(0, strides_of(shape)))
        self._store(shape, copy, value, origins)
        return copy

    def _transposing_tile(self, load: Load, shape: Shape) -> Tile | None:
        steps = load.index.steps
        if load.when or load.index.lookups or 1 not in steps or steps[-1] in (0, 1, -1):
            return None
        rows, columns = steps.index(1), len(shape) - 1
        if min(typical(shape[rows]), typical(shape[columns])) < SMALLEST_TRANSPOSED:
            return None
        side = self.machine.lanes(load.buffer.dtype)
        return Tile(rows, columns, (side,), (side,))


def _joining(whole: Statement, partial: Buffer, parts: ir.Extent) -> Statement:
    shape = tuple(whole.shape[axis] for axis in whole.kept)
    steps = tuple(whole.target.index.steps[axis] for axis in whole.kept)
    target = Load(whole.target.buffer, Index(0, (0, *steps)))
    value, row = Load(partial, Index(0, (partial.size, *steps))), choose_row(shape)
    joining = Statement((parts, *shape), target, value, whole.origins, [], whole.fold, (0,))
    return replace(joining, row=None if row is None else row + 1, joins_parts=True)
