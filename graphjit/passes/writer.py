"""Collects statements, choosing for each how it is cut into blocks and tiles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import replace

from graphjit import ir
from graphjit.ir import Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import (
    STATUS,
    Apply,
    Branch,
    Buffer,
    Expression,
    Index,
    Load,
    Statement,
    Step,
    Tile,
)
from graphjit.ir.machine import Machine
from graphjit.passes.dependence import buffers_read, buffers_written
from graphjit.passes.expressions import Location, Reader
from graphjit.passes.rows import choose_row

MOST_EDGES = 4096
SMALLEST_TRANSPOSED = 8  # below this extent, gathering single elements is as quick


class Writer:
    def __init__(self, machine: Machine, part_counts: ir.Guards | None = None) -> None:
        self.machine = machine
        self.steps: list[Step] = []
        self.writers: dict[Buffer, list[Step]] = defaultdict(list)
        self._latest: dict[Buffer, list[Step]] = defaultdict(list)  # these stand for the rest
        self._edges: Counter[Buffer] = Counter()
        self.copies: dict[Hashable, Buffer] = {}  # of operands, in the layouts that tiles want
        self._part_counts = part_counts or ir.Guards()  # symbols, given values with the blocks

    def nested(self) -> Writer:
        return Writer(self.machine, self._part_counts)

    def add(self, step: Step) -> None:
        step.after += (each for buffer in buffers_read(step) for each in self._to_follow(buffer))
        self.steps.append(step)
        for written in buffers_written(step):
            for buffer in written.and_wholes():
                self.writers[buffer].append(step)
                self._latest[buffer].append(step)

    def _to_follow(self, buffer: Buffer) -> list[Step]:
        """Many readers of a buffer with many writers follow one barrier, not each writer."""
        latest = self._latest[buffer]
        self._edges[buffer] += len(latest) - 1
        if self._edges[buffer] > MOST_EDGES and len(latest) > 1:
            barrier = Branch(STATUS, ([], []), [], after=latest)
            self.steps.append(barrier)
            self._latest[buffer] = [barrier]
        return self._latest[buffer]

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
        shape, earlier = reader.space.shape, list(self._to_follow(target.buffer))
        scatters = bool(target.index.lookups)
        row = None if scatters and ordered else choose_row(shape, barred=ordered)
        origins = tuple(reader.origins)
        value = self._transposed_first(value, shape, origins, besides=target.buffer)
        self.add(Statement(shape, target, value, origins, earlier, ordered=ordered, row=row))
        if scatters:  # whatever follows it waits for all of it, and so for the earlier writers too
            self._latest[target.buffer] = [self.steps[-1]]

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
        self.add_fold(statement)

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
