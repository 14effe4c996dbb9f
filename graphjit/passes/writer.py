"""Collects statements, each with the steps that it must follow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import TypeAlias

from graphjit.ir import Node, postorder
from graphjit.ir import primitives as prim
from graphjit.ir.loops import STATUS, Branch, Buffer, Exchange, Expression, Load, Statement, Step
from graphjit.passes.dependence import buffers_read, buffers_written, is_check
from graphjit.passes.expressions import Location, Reader

MOST_EDGES = 4096

Factor: TypeAlias = tuple[Node, tuple[int, ...]]  # an operand of a contraction, with its labels


class Writer(ABC):
    """Each kind of device has its own, which fits the statements to that device."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.writers: dict[Buffer, list[Step]] = defaultdict(list)
        self._latest: dict[Buffer, list[Step]] = defaultdict(list)  # these stand for the rest
        self._edges: Counter[Buffer] = Counter()
        self.products_of: Counter[Factor] = Counter()  # that read a factor alike

    @abstractmethod
    def nested(self) -> Writer:
        """A writer for the body of a branch or a loop."""

    @abstractmethod
    def contract(self, node: Node, into: Location, left: Location, right: Location) -> None: ...

    def matrix(self, node: Node) -> Location:
        """A place for a matrix that a contraction reads. Its rows need not lie end to end."""
        return Location.filling(Buffer(node.dtype, node.size), node.shape)

    def may_end_run(self, step: Step) -> bool:
        """If so, the state must not change before it."""
        return is_check(step)

    def fit(self, statement: Statement) -> None:
        """Adds the statement, or others that do the same."""
        self.add(statement)

    def add(self, step: Step) -> None:
        step.after += (each for buffer in buffers_read(step) for each in self._to_follow(buffer))
        self.steps.append(step)
        for written in buffers_written(step):
            for buffer in written.and_wholes():
                self.writers[buffer].append(step)
                self._latest[buffer].append(step)

    def exchange(self, exchange: Exchange) -> None:
        """Adds it after all that can end the run. In the background, it starts before the rest."""
        for step in filter(is_check, reversed(self.steps)):
            exchange.after.append(step)
            if isinstance(step, Exchange):  # which follows all the earlier ones
                break
        self.add(exchange)
        if not exchange.results:
            needed = {exchange, *postorder(exchange.after, lambda step: step.after)}
            for step in (step for step in self.steps if step not in needed):
                step.after.append(exchange)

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
        space = reader.space
        self.fit(Statement(space.shape, space.at(into, space.point), value, tuple(reader.origins)))

    def update(
        self, reader: Reader, target: Load, value: Expression, ordered: tuple[int, ...]
    ) -> None:
        """Changes part of a buffer, after all that wrote to it so far."""
        shape, origins = reader.space.shape, tuple(reader.origins)
        earlier = list(self._to_follow(target.buffer))
        self.fit(Statement(shape, target, value, origins, earlier, ordered=ordered, updates=True))
        # Whatever follows a scatter waits for all of it, and so for the earlier writers too.
        if target.index.lookups:
            self._latest[target.buffer] = [self.steps[-1]]

    def fold(
        self,
        reader: Reader,
        into: Location,
        value: Expression,
        function: str,
        axes: Collection[int],
    ) -> None:
        space, origins = reader.space, tuple(reader.origins)
        target = space.at(into, [at for axis, at in enumerate(space.point) if axis not in axes])
        self.fit(Statement(space.shape, target, value, origins, [], function, space.loops(axes)))


def factors_of(node: Node) -> list[Factor]:
    """The operands of a contraction. Any other node has none."""
    if node.primitive is not prim.contract:
        return []
    return [*zip(node.inputs, (node.params["left"], node.params["right"]), strict=True)]
