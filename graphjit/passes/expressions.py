"""Writes the element of a node as an expression over loop variables. Views become indices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from graphjit.ir import Extent, Node, Shape
from graphjit.ir import primitives as prim
from graphjit.ir.extents import strides_of
from graphjit.ir.loops import Apply, Buffer, Expression, Index, Inside, Load, Position, Scalar
from graphjit.ir.primitives import Moves

BOOL = np.dtype(np.bool_)


@dataclass(frozen=True)
class Location:
    """Where the elements of a node lie."""

    buffer: Buffer
    offset: Extent
    strides: Shape

    @classmethod
    def filling(cls, buffer: Buffer, shape: Shape) -> Location:
        return cls(buffer, 0, strides_of(shape))

    def is_dense(self, shape: Shape) -> bool:
        triples = zip(shape, self.strides, strides_of(shape), strict=True)
        return all(extent == 1 or stride == dense for extent, stride, dense in triples)

    def viewed(self, start: Shape, moves: Moves) -> Location:
        offset = sum(first * stride for first, stride in zip(start, self.strides, strict=True))
        strides = tuple(sum(step * self.strides[axis] for axis, step in move) for move in moves)
        return Location(self.buffer, self.offset + offset, strides)


class Space:
    """The loops over a shape. Axes of extent 1 get none."""

    def __init__(self, shape: Shape) -> None:
        self.axes = [axis for axis, extent in enumerate(shape) if extent != 1]
        self.shape = tuple(shape[axis] for axis in self.axes)
        self.zero = Index(0, (0,) * len(self.axes))
        self.point = tuple(
            Index(0, tuple(int(axis == loop) for loop in self.axes)) for axis in range(len(shape))
        )

    def loops(self, axes: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.axes.index(axis) for axis in sorted(axes) if axis in self.axes)

    def at(self, location: Location, point: Sequence[Index], when: tuple[Inside, ...] = ()) -> Load:
        index = self.zero.shifted(location.offset)
        for coordinate, stride in zip(point, location.strides, strict=True):
            index = index.plus(coordinate, stride)
        return Load(location.buffer, index, when)


class Reader:
    """Makes the expressions of one statement, and notes the graph ops that they come from."""

    def __init__(self, shape: Shape, locations: dict[Node, Location]) -> None:
        self.space, self.locations = Space(shape), locations
        self.origins: dict[str, None] = {}

    def element(
        self, node: Node, point: Sequence[Index], when: tuple[Inside, ...] = ()
    ) -> Expression:
        """`node[point]`, touching memory only where all of `when` hold."""
        if node.primitive is prim.constant and node.size == 1:
            return Scalar(node.params["value"].tobytes(), node.dtype)
        if node.primitive is not prim.view and node in self.locations:
            return self.space.at(self.locations[node], point, when)
        return self.computed(node, point, when)

    def computed(
        self, node: Node, point: Sequence[Index], when: tuple[Inside, ...] = ()
    ) -> Expression:
        expression: Expression
        match node.primitive:
            case prim.view:
                moved = [self.space.zero.shifted(first) for first in node.params["start"]]
                for coordinate, move in zip(point, node.params["moves"], strict=True):
                    for axis, step in move:
                        moved[axis] = moved[axis].plus(coordinate, step)
                expression = self.element(node.inputs[0], moved, when)
            case prim.elementwise:
                operands = tuple(self.element(x, point, when) for x in node.inputs)
                expression = Apply(node.params["function"], operands, node.dtype)
            case prim.pad:
                expression = self._padded(node, point, when)
            case prim.gather:
                source, *indices = node.inputs
                picked, inside = self.looked_up(source, indices, point, when)
                expression = self.space.at(self.locations[source], picked, when + inside)
            case prim.iota:
                expression = Position(point[0], node.dtype)
            case prim.extent:
                expression = Position(self.space.zero.shifted(node.params["value"]), node.dtype)
            case _:
                return self.element(node, point, when)
        self.origins[node.origin] = None
        return expression

    def looked_up(
        self,
        source: Node,
        indices: list[Node],
        point: Sequence[Index],
        when: tuple[Inside, ...] = (),
    ) -> tuple[list[Index], tuple[Inside, ...]]:
        """The point of `source` that `indices` select, and the conditions for it to exist."""
        leading = indices[0].rank
        values = (self.element(index, point[:leading], when) for index in indices)
        picked = [Index(0, self.space.zero.steps, ((value, 1),)) for value in values]
        inside = tuple(Inside(at, extent) for at, extent in zip(picked, source.shape, strict=False))
        return [*picked, *point[leading:]], inside

    def _padded(self, node: Node, point: Sequence[Index], when: tuple[Inside, ...]) -> Expression:
        x, fill = node.inputs
        inner = [at.shifted(-low) for at, low in zip(point, node.params["before"], strict=True)]
        triples = zip(inner, x.shape, node.shape, strict=True)
        inside = tuple(
            Inside(at, n) for at, n, padded in triples if n != padded and not self._stays_in(at, n)
        )
        value, filler = self.element(x, inner, when + inside), self.element(fill, (), when)
        loads_zero = isinstance(value, Load) and isinstance(filler, Scalar) and not any(filler.bits)
        if loads_zero or not inside:
            return value
        return Apply("select", (all_of(inside), value, filler), node.dtype)

    def _stays_in(self, index: Index, extent: Extent) -> bool:
        if index.lookups or not all(isinstance(step, int) for step in index.steps):
            return False
        reaches = list(zip(index.steps, self.space.shape, strict=True))
        lowest = index.offset + sum(step * (n - 1) for step, n in reaches if step < 0)
        highest = index.offset + sum(step * (n - 1) for step, n in reaches if step > 0)
        return all(isinstance(room, int) and room >= 0 for room in (lowest, extent - 1 - highest))


def all_of(conditions: Sequence[Expression]) -> Expression:
    return reduce(lambda a, b: Apply("and", (a, b), BOOL), conditions)
