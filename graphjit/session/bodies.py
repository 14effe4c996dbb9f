"""Builds the body of an `ir.loop` from nodes that use outer ones freely.

What does not depend on the loop's state stays outside, and comes in as an operand. No trip pays
for a whole buffer to change one row of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeAlias

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.ops.axes import drop_axes, zeros
from graphjit.session.attempts import Attempt
from graphjit.session.branches import Choice

Later: TypeAlias = Callable[[], ir.Node]  # gives a node after the loop, once the body is closed
Masks: TypeAlias = tuple[tuple[ir.Node, bool], ...]  # selects, and the side that each must take

_LITERALS = (prim.constant, prim.extent, prim.iota)
_MOVES = (prim.view, prim.reshape)


class Body:
    """The state of a loop, and how a trip changes it. The first piece says whether to go on."""

    def __init__(self, go: ir.Node, outer: Iterable[ir.Node], attempt: Attempt) -> None:
        self.firsts: dict[ir.Node, ir.Node] = {}
        self.updates: dict[ir.Node, ir.Node] = {}
        self.buffers: dict[ir.Node, ir.Node] = {}  # the state that stacks a value of each trip
        self.last: dict[ir.Node, ir.Node] = {}
        self._choices, self._is_static = attempt.choices, attempt.statics.has
        self._varies = dict.fromkeys(outer, False)
        self._stacks: dict[ir.Node, Later] = {}
        self._sources: dict[ir.Node, ir.Node] = {}
        self.go = self.carry(go)
        self.trip = self.carry(ir.constant(0, "int64"))
        self.updates[self.trip] = ir.apply("add", self.trip, 1)
        self.row = self.trip

    def carry(self, first: ir.Node, current: ir.Node | None = None) -> ir.Node:
        current = current or ir.parameter("carried", first.shape, first.dtype)
        self.firsts[current] = first
        return current

    def varies(self, root: ir.Node) -> bool:
        known = self._varies
        for node in ir.postorder([root], lambda node: () if node in known else node.inputs):
            if node not in known:
                known[node] = node in self.firsts or any(known[x] for x in node.inputs)
        return known[root]

    def row_of(self, source: ir.Node) -> ir.Node:
        """This trip's row. A single row, or a repeated one, serves every trip."""
        if source.primitive is prim.view and not source.params["moves"][0]:
            moves, start = source.params["moves"][1:], source.params["start"]
            return ir.view(source.inputs[0], source.shape[1:], moves, start)
        if ir.equal(source.shape[0], 1):
            return drop_axes(source, [0])
        row = ir.gather(source, self.row)
        self._sources[row] = source
        return row

    def stacked(self, value: ir.Node, rows: ir.Extent) -> Later:
        if value not in self._stacks:
            buffer = self.carry(zeros((rows, *value.shape), value.dtype))
            self.updates[buffer] = ir.scatter(None, buffer, value, self.row)
            self.buffers[buffer], self._stacks[value] = value, lambda: self.last[buffer]
        return self._stacks[value]

    # Sums over the trips

    def summed(self, terms: Sequence[ir.Node], trips: ir.Extent | None) -> list[Later]:
        """A sum commutes with what is linear, so each is taken where that is cheapest."""
        nodes = self.inside([*terms, *self.updates.values()])
        readers = Counter([*terms, *(x for node in nodes for x in node.inputs)])
        factors = {x for node in nodes if self._is_thin_product(node) for x in node.inputs}
        cheaper: set[ir.Node] = set()  # than to add the whole node on each trip
        for node in nodes:
            below = not cheaper.isdisjoint(self._linear_inputs(node))
            special = _is_sparse(node) or (trips is not None and self._is_thin(node, factors))
            if readers[node] == 1 and (below or special):
                cheaper.add(node)
        return [self._total(term, cheaper, trips) for term in terms]

    def _linear_inputs(self, node: ir.Node) -> Sequence[ir.Node]:
        if node in self._choices:
            return node.inputs[1:]
        is_padding = node.primitive is prim.pad and _is_zero(node.inputs[1])
        if is_padding or node.primitive in _MOVES:
            return node.inputs[:1]
        return node.inputs if ir.applies(node, "add") else ()

    def _is_thin(self, node: ir.Node, factors: Container[ir.Node]) -> bool:
        """A sum over a factor that is kept anyway, as a bias's gradient is, comes for nothing."""
        adds = node.primitive is prim.reduce and node.params["function"] == "add"
        return self._is_thin_product(node) or (adds and node.inputs[0] in factors)

    def _is_thin_product(self, node: ir.Node) -> bool:
        """Whether its factors take less room than twice itself, so that to keep them is cheaper."""
        if node.primitive is not prim.contract or not all(map(self.varies, node.inputs)):
            return False
        kept = sum(typical(x.size) for x in node.inputs if x not in self._sources)
        return kept <= 2 * typical(node.size)

    def _total(self, term: ir.Node, cheaper: set[ir.Node], trips: ir.Extent | None) -> Later:
        def below(place: tuple[ir.Node, Masks]) -> list[tuple[ir.Node, Masks]]:
            node, masks = place
            inputs = self._linear_inputs(node) if node in cheaper else ()
            if node not in self._choices:
                return [(x, masks) for x in inputs]
            return [(x, (*masks, (node, not side))) for side, x in enumerate(inputs)]

        top: tuple[ir.Node, Masks] = term, ()
        places = ir.postorder([top], below)
        leaves = {}
        for place in (place for place in places if not below(place)):
            node, masks = place
            if node in cheaper and not _is_sparse(node) and not masks:
                assert trips is not None
                leaves[place] = self._at_once(node, trips)
            else:
                leaves[place] = self._running_sum(node, masks)

        def total() -> ir.Node:
            sums = {place: later() for place, later in leaves.items()}
            for place in (place for place in places if place not in leaves):
                node, inputs = place[0], [sums[x] for x in below(place)]
                if len(inputs) == 2:
                    sums[place] = ir.apply("add", *inputs)
                else:
                    sums[place] = node.with_inputs([*inputs, *node.inputs[1:]])
            return sums[top]

        return total

    def _running_sum(self, term: ir.Node, masks: Masks) -> Later:
        zero = zeros(term.shape, term.dtype)
        if _is_zero(term):
            return lambda: zero
        for select, sense in reversed(masks):
            choice = self._choices[select]
            term = ir.apply("select", choice.predicate, *((term, zero) if sense else (zero, term)))
            self._choices[term] = choice
        total = self.carry(zero)
        self.updates[total] = ir.apply("add", total, term)
        return lambda: self.last[total]

    def _at_once(self, term: ir.Node, trips: ir.Extent) -> Later:
        """A sum of products, or of sums, is one such over the operands of all the trips."""

        def history(x: ir.Node) -> Later:
            if x in self._sources and trips <= self._sources[x].shape[0]:
                return lambda: ir.narrow(self._sources[x], 0, 0, trips)
            return self.stacked(x, trips)

        histories, params = [history(x) for x in term.inputs], term.params

        def total() -> ir.Node:
            a, *others = (later() for later in histories)
            with ir.originating_from(term.origin):
                if not others:
                    return ir.reduce("add", a, [0, *(axis + 1 for axis in params["axes"])])
                left, right = ("trip", *params["left"]), ("trip", *params["right"])
                return ir.contract(a, left, others[0], right, params["output"])

        return total

    # Closing

    def inside(self, roots: Iterable[ir.Node]) -> list[ir.Node]:
        """The nodes that each trip computes, and the outer ones that they read."""
        return ir.postorder(roots, lambda node: node.inputs if self._stays(node) else ())

    def _stays(self, node: ir.Node) -> bool:
        """A check must not fail before the first trip, and the compiler likes to see constants."""
        if self.varies(node) or node.primitive is prim.check:
            return True
        source = _source(node)
        return source.primitive in _LITERALS or (source.size == 1 and self._is_static(source))

    def close(
        self, checks: Sequence[ir.Node], finish: Callable[[ir.Program], ir.Program]
    ) -> ir.Node:
        """The loop, whose body is what `finish` makes of it. Its results go in `last`."""
        new: dict[ir.Node, ir.Node] = {}
        operands: list[ir.Node] = []
        for node in self.inside([*checks, *self.updates.values()]):
            if not self._stays(node):
                operands.append(node)
                new[node] = ir.parameter("operand", node.shape, node.dtype)
                continue
            rebuilt = node.with_inputs([new[x] for x in node.inputs])
            choice = self._choices.get(node)
            if choice and choice.predicate in new:
                self._choices[rebuilt] = Choice(new[choice.predicate], choice.side)
            with ir.originating_from(node.origin):
                new[node] = self._by_rows(rebuilt) or rebuilt
        body = ir.Program(
            inputs=tuple(new[x] for x in operands),
            outputs=(),
            checks=tuple(new[x] for x in checks),
            state=tuple(self.firsts),
            updates={old: new[x] for old, x in self.updates.items() if x is not old},
        )
        loop, results = ir.loop(finish(body), list(self.firsts.values()), operands)
        self.last = dict(zip(self.firsts, results, strict=True))
        return loop

    def _by_rows(self, node: ir.Node) -> ir.Node | None:
        """A sum or a choice that changes only some rows, as scatters."""
        if ir.applies(node, "add"):
            for base, other in (node.inputs, node.inputs[::-1]):
                if _is_sparse(other):
                    for scatter in _scatters(other)[::-1]:
                        base = scatter.with_inputs([base, *scatter.inputs[1:]])
                    return base
        return self._choice_by_rows(node) if node in self._choices else None

    def _choice_by_rows(self, select: ir.Node) -> ir.Node | None:
        """Makes the scatters of both sides, with the indices of the idle one out of range."""
        choice, sides = self._choices[select], [_scatters(x) for x in select.inputs[1:]]
        while all(sides) and sides[0][-1] is sides[1][-1]:
            sides = [side[:-1] for side in sides]
        pairs = zip(sides, select.inputs[1:], strict=True)
        base, other = (side[-1].inputs[0] if side else x for side, x in pairs)
        if not (base is other or (_is_zero(base) and _is_zero(other))):
            return None
        for order, side in zip((1, -1), sides, strict=True):
            for scatter in side[::-1]:
                _, updates, index, *rest = scatter.inputs
                idle = zeros(updates.shape, updates.dtype)
                updates = ir.apply("select", choice.predicate, *(updates, idle)[::order])
                self._choices[updates] = choice
                indices = (ir.cast(index, "int64"), -1)[::order]
                index = ir.apply("select", choice.predicate, *indices)
                base = scatter.with_inputs([base, updates, index, *rest])
        return base


def _source(node: ir.Node) -> ir.Node:
    while node.primitive in _MOVES:
        node = node.inputs[0]
    return node


def _is_zero(node: ir.Node) -> bool:
    source = _source(node)
    return source.primitive is prim.constant and not source.params["value"].any()


def _scatters(node: ir.Node) -> list[ir.Node]:
    """The chain of scatters that ends in `node`, last first."""
    chain = []
    while node.primitive is prim.scatter:
        chain.append(node)
        node = node.inputs[0]
    return chain


def _is_sparse(node: ir.Node) -> bool:
    """Whether it is zeros, with some rows added."""
    chain = _scatters(node)
    adds = all(scatter.params["function"] == "add" for scatter in chain)
    return bool(chain) and adds and _is_zero(chain[-1].inputs[0])
