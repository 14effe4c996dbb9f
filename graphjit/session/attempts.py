"""What is shared within one attempt at lowering a stage, and what can cut the attempt short."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NoReturn, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Branch, Operation
from graphjit.ir import primitives as prim
from graphjit.ops.context import Context, HiddenState, Statics
from graphjit.session import numerics
from graphjit.session.branches import Choice
from graphjit.session.patterns import SMALL
from graphjit.session.tasks import Value

Condition: TypeAlias = ir.Node | bool
ROWS_NEEDED = "rows needed"  # the hidden state of an op that has a capacity


class Again(Exception):
    """More inputs are specialised now, so lowering starts over."""


class NotNative(Exception):
    """A loop cannot be lowered as it is. It may be, once the op `growing` has a capacity."""

    def __init__(self, growing: Operation | None = None) -> None:
        self.growing = growing


@dataclass
class Effects:
    """What a program, or the body of a loop, does beside computing values."""

    go: Condition = True  # holds whenever it runs, and keeps an inner loop from being moved out
    checks: list[ir.Node] = field(default_factory=list)
    hidden: dict[Operation, dict[str, HiddenState]] = field(default_factory=dict)


@dataclass
class Attempt:
    specialised: set[Value]
    inputs: dict[ir.Node, Value] = field(default_factory=dict)
    # The rows of the buffers whose length depends on data. These are guesses: where one falls
    # short, the loops stop and nothing is changed, and the session tries again with a larger one.
    capacities: dict[Operation, ir.Node] = field(default_factory=dict)
    checks_numerics: bool = field(default_factory=numerics.is_enabled)
    statics: Statics = field(default_factory=Statics)
    choices: dict[ir.Node, Choice] = field(default_factory=dict)  # the selects between branches
    branches: dict[str, Branch | None] = field(default_factory=dict)  # of each op, by its name
    _sources: dict[ir.Node, frozenset[Value] | None] = field(default_factory=dict)

    def small_inputs(
        self, roots: Sequence[ir.Node], for_now: bool = False
    ) -> frozenset[Value] | None:
        """The inputs that `roots` depend on, if they depend on small discrete ones alone.

        With `for_now`, it is enough that they are small in this run.
        """
        found = {} if for_now else self._sources
        for node in ir.postorder(roots, lambda node: () if node in found else node.inputs):
            if node.primitive is prim.parameter:
                small = (for_now or isinstance(node.size, int)) and ir.first_value(
                    node.size
                ) <= SMALL
                suits = node in self.inputs and small and node.dtype.kind in "biu"
                found[node] = frozenset([self.inputs[node]]) if suits else None
            elif node.primitive in prim.DYNAMIC:
                found[node] = None
            elif node not in found:
                found[node] = _union(found[x] for x in node.inputs)
        return _union(found[root] for root in roots)

    def specialise(self, inputs: Collection[Value]) -> NoReturn:
        assert not self.specialised.issuperset(inputs), "an op needs the value of its own state"
        self.specialised.update(inputs)
        raise Again

    def has_room(self, effects: Effects) -> Condition:
        """Whether every capacity has been enough so far."""
        fits: list[Condition] = [
            ir.apply("less_equal", effects.hidden[op][ROWS_NEEDED].new, capacity)
            for op, capacity in self.capacities.items()
            if ROWS_NEEDED in effects.hidden.get(op, ())
        ]
        return both(*fits)


class TripContext(Context):
    """The context of an op in a native loop, where it may be lowered more than once."""

    def __init__(self, op: Operation, attempt: Attempt, effects: Effects) -> None:
        super().__init__(op, attempt.statics)
        self._capacities = attempt.capacities
        for name, hidden in effects.hidden.get(op, {}).items():
            self.states[name] = HiddenState(hidden.initial, hidden.new, hidden.new)

    def bound(self, node: ir.Node) -> ir.Extent:
        if self.known(node) is not None:
            return self.extent(node)
        if self.op not in self._capacities:
            raise NotNative(self.op)
        most = self.state(ROWS_NEEDED, lambda: np.int64(0))
        self.set_state(ROWS_NEEDED, ir.apply("maximum", most, ir.cast(node, np.int64)))
        return self.extent(self._capacities[self.op])


def both(*conditions: Condition) -> Condition:
    nodes = [x for x in conditions if isinstance(x, ir.Node)]
    return all(conditions) and (not nodes or reduce(lambda a, b: ir.apply("and", a, b), nodes))


def _union(sets: Iterable[frozenset[Value] | None]) -> frozenset[Value] | None:
    union: frozenset[Value] = frozenset()
    for each in sets:
        if each is None:
            return None
        union |= each
    return union
