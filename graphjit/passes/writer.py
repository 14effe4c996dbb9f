"""Collects statements, choosing for each how it is cut into blocks and tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

from graphjit import ir
from graphjit.ir import Node, Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Apply, Buffer, Expression, Index, Load, Statement, Step, Tile
from graphjit.ir.machine import Machine
from graphjit.passes.contraction import choose_tile, roles_of
from graphjit.passes.dependence import buffers_read, buffers_written
from graphjit.passes.expressions import Location, Reader
from graphjit.passes.rows import choose_row

SMALLEST_TRANSPOSED = 8  # below this extent, gathering single elements is as quick
LARGEST_PARTIAL_PRODUCT = 1 << 14  # in elements, for each step summed within a row
PACKED_FROM = 1 << 17  # bytes of an operand; a smaller one stays in cache whatever its strides
ROWS_THAT_REPAY_PACKING = 48


class Writer:
    def __init__(self, machine: Machine, part_counts: ir.Guards | None = None) -> None:
        self.machine = machine
        self.steps: list[Step] = []
        self.writers: dict[Buffer, list[Step]] = defaultdict(list)
        self._packed: dict[Hashable, Load] = {}
        self._part_counts = part_counts or ir.Guards()  # symbols, given values with the blocks

    def nested(self) -> Writer:
        return Writer(self.machine, self._part_counts)

    def add(self, step: Step) -> None:
        step.after += (each for buffer in buffers_read(step) for each in self.writers[buffer])
        self.steps.append(step)
        for buffer in buffers_written(step):
            self.writers[buffer].append(step)

    def assign(self, reader: Reader, into: Location, value: Expression) -> None:
        self._store(
            reader.space.shape,
            reader.space.at(into, reader.space.point),
            value,
            tuple(reader.origins),
        )

    def update(
        self, reader: Reader, target: Load, value: Expression, ordered: tuple[int, ...]
    ) -> None:
        """Changes part of a buffer, after all that wrote to it so far."""
        shape, earlier = reader.space.shape, list(self.writers[target.buffer])
        row = None if target.index.lookups else choose_row(shape, barred=ordered)
        origins = tuple(reader.origins)
        self.add(Statement(shape, target, value, origins, earlier, ordered=ordered, row=row))

    def fold(
        self,
        reader: Reader,
        into: Location,
        value: Expression,
        function: str,
        axes: Collection[int],
    ) -> None:
        space = reader.space
        target = space.at(into, [at for axis, at in enumerate(space.point) if axis not in axes])
        reduced = space.loops(axes)
        statement = Statement(
            space.shape, target, value, tuple(reader.origins), [], function, reduced
        )
        statement.row = choose_row(space.shape, reduced)
        self._add_fold(statement)

    def contract(self, node: Node, into: Location, left: Location, right: Location) -> None:
        roles = roles_of(node)
        assert roles.row is not None and roles.column is not None
        labels, shape = list(roles.extents), tuple(roles.extents.values())

        def access(location: Location, side: str) -> Load:
            strides = dict(zip(node.params[side], location.strides, strict=True))
            steps = tuple(strides.get(label, 0) for label in labels)
            return Load(location.buffer, Index(location.offset, steps))

        a, b = access(left, "left"), access(right, "right")
        a, b = (b, a) if roles.swapped else (a, b)
        reduced = tuple(map(labels.index, roles.summed))
        rows, columns = labels.index(roles.row), labels.index(roles.column)
        tile = choose_tile(shape, rows, columns, node.dtype, self.machine)
        origins = (node.origin,)

        # Summing over the rows of both operands, as a weight's gradient does, can be done block by
        # block while they are in cache, if the partial results are small.
        first, *others = reduced
        leads = all(x.index.steps[first] * shape[first] == x.buffer.size for x in (a, b))
        within_row = min(typical(ir.size_of(shape[axis] for axis in others)), 16)
        if (
            leads
            and typical(node.size) <= LARGEST_PARTIAL_PRODUCT * within_row
            and choose_row(shape[first:], [0]) == 0
        ):
            row: int | None = first
        else:
            row = choose_row(shape, barred=(*reduced, columns))
        if b.index.steps[columns] != 1 or self._repays_packing(b, shape, tile):
            b = self._pack(b, shape, tile, origins)
        product = Apply("multiply", (a, b), node.dtype)
        target = access(into, "output")
        self._add_fold(
            Statement(shape, target, product, origins, [], "add", reduced, row=row, tile=tile)
        )

    def _repays_packing(self, b: Load, shape: Shape, tile: Tile) -> bool:
        own = ir.size_of(n for n, step in zip(shape, b.index.steps, strict=True) if step != 0)
        reuse = ir.size_of(n for n, step in zip(shape, b.index.steps, strict=True) if step == 0)
        columns = shape[tile.columns]
        wide = isinstance(columns, int) and columns >= 8 * tile.width
        return (
            wide
            and typical(own) * b.buffer.dtype.itemsize >= PACKED_FROM
            and reuse >= ROWS_THAT_REPAY_PACKING
        )

    def _pack(self, b: Load, shape: Shape, tile: Tile, origins: tuple[str, ...]) -> Load:
        """Copies the vector operand into panels, each of which the tile reads from end to end."""
        steps, columns = b.index.steps, shape[tile.columns]
        own = [axis for axis, step in enumerate(steps) if step != 0 and axis != tile.columns]
        key = (b, columns, tile.width, *(shape[axis] for axis in own))
        if key in self._packed:
            return self._packed[key]
        width = min(columns, tile.width) if isinstance(columns, int) else columns
        panels, rest = divmod(columns, tile.width) if width == tile.width else (1, 0)
        outer = [axis for axis in own if axis < tile.columns]
        inner = own[len(outer) :]
        layout = (
            *(shape[n] for n in outer),
            panels + bool(rest),
            *(shape[n] for n in inner),
            width,
        )
        buffer, strides = Buffer(b.buffer.dtype, ir.size_of(layout)), strides_of(layout)
        across = steps[tile.columns]
        source = (*(steps[n] for n in outer), across * width, *(steps[n] for n in inner), across)
        for first, count, length in [(0, panels, width), (panels, 1, rest)][: 1 + bool(rest)]:
            part = (*layout[: len(outer)], count, *layout[len(outer) + 1 : -1], length)
            reader = Reader(part, {})
            reader.origins = dict.fromkeys(origins)
            origin = Location(b.buffer, b.index.offset + first * width * across, source)
            into = Location(buffer, first * strides[len(outer)], strides)
            self.assign(reader, into, reader.space.at(origin, reader.space.point))
        packed = dict(zip([*outer, tile.columns, *inner], strides, strict=False))
        # The tile starts only at the first column of a panel, where this step comes out right.
        packed[tile.columns] = packed[tile.columns] // width if width == tile.width else 1
        index = Index(0, tuple(packed.get(axis, 0) for axis in range(len(shape))))
        self._packed[key] = Load(buffer, index)
        return self._packed[key]

    def _add_fold(self, statement: Statement) -> None:
        if statement.row not in statement.reduced:
            return self.add(statement)
        result, parts = statement.target, self._part_counts.symbol(2, prefix="parts")
        partial = Buffer(result.buffer.dtype, result.buffer.size)
        self.add(replace(statement, target=Load(partial, result.index), parts=parts, after=[]))
        kept = [axis for axis in range(len(statement.shape)) if axis not in statement.reduced]
        shape, steps = (tuple(x[n] for n in kept) for x in (statement.shape, result.index.steps))
        target = Load(result.buffer, Index(0, (0, *steps)))
        value = Load(partial, Index(0, (partial.size, *steps)))
        joining = Statement(
            (parts, *shape), target, value, statement.origins, [], statement.fold, (0,)
        )
        row = choose_row(shape)
        joining.row, joining.joins_parts = None if row is None else row + 1, True
        return self.add(joining)

    def _store(
        self, shape: Shape, target: Load, value: Expression, origins: tuple[str, ...]
    ) -> None:
        row = choose_row(shape)
        if isinstance(value, Load) and (tile := self._transposing_tile(value, shape)):
            return self.add(Statement(shape, target, value, origins, row=row, tile=tile))
        return self.add(
            Statement(
                shape, target, self._transposed_first(value, shape, origins), origins, row=row
            )
        )

    def _transposed_first(self, value: Any, shape: Shape, origins: tuple[str, ...]) -> Expression:
        """Moves loads that run across their rows into statements of their own, which use a tile."""
        if isinstance(value, Apply):
            operands = (self._transposed_first(x, shape, origins) for x in value.operands)
            return Apply(value.function, tuple(operands), value.dtype)
        if not (isinstance(value, Load) and self._transposing_tile(value, shape)):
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
        return Tile(rows, columns, side, side)
