"""Lowers a While op to an `ir.loop`, which needs every shape to be the same on every trip."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphjit import ir
from graphjit.graph.shapes import Sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.axes import add_axes, require_same_shape, zeros
from graphjit.ops.backward import is_differentiable
from graphjit.ops.context import Context, HiddenState
from graphjit.ops.loops import Carried, Count, Part, Purpose, Stacked, Summed
from graphjit.ops.resizing import covering, is_blank, resized
from graphjit.session.attempts import Condition, Effects, NotNative, TripContext, both
from graphjit.session.bodies import Body, Later
from graphjit.session.branches import outline_branches
from graphjit.session.stages import runs_apart
from graphjit.session.tasks import LoopTask
from graphjit.session.trips import TripCounter
from graphjit.session.unrolling import is_worth_unrolling, unroll

if TYPE_CHECKING:
    from graphjit.session.frames import Frame

_ROUNDS_OF_GROWTH = 4  # of the buffers in a loop's state, after which they must have settled


def lower_loop(frame: Frame, ctx: Context, task: LoopTask, nodes: Sequence[Any]) -> list[ir.Node]:
    flows = task.test, task.step
    if any(runs_apart(each, flow.used) for flow in flows for each in flow.tasks):
        raise NotNative
    if any(node is not None and node.dtype == object for node in nodes):
        raise NotNative
    return _NativeLoop(frame, ctx, task, nodes).results()


class _NativeLoop:
    def __init__(self, frame: Frame, ctx: Context, task: LoopTask, nodes: Sequence[Any]) -> None:
        self.frame, self.ctx, self.task, self.loop = frame, ctx, task, task.loop
        self.outer: dict[Any, Any] = dict(zip([*task.names, *task.variables], nodes, strict=True))
        self.limit: Any = self.outer.get(self.loop.limit)
        if self.loop.limit is not None:
            _require_values(self.limit)
            require_same_shape(self.outer[self.loop.limit].shape, ())
        variables = {variable: self.outer[variable] for variable in task.variables}
        # By Carried for a loop variable, and by its op for a tf.Variable.
        self.firsts: dict[Any, Any] = {x: self.outer[x.first] for x in task.carried}
        _require_values(*self.firsts.values())
        start = ir.constant(0, np.int64)
        self.first_test = self._test(frame.effects, self.outer, self.firsts, variables)
        self.live = both(frame.effects.go, frame.is_live(task.op.branch))
        self.go = _node(both(self.live, self.first_test, self._is_within_limit(start)))
        self.variables = variables
        self.firsts |= {variable: variables[variable] for variable in task.written}
        _require_values(*self.firsts.values())
        for _ in range(_ROUNDS_OF_GROWTH):
            self._lower_trip()
            if not self._grow():
                return
        raise NotNative

    # One trip

    def _lower_trip(self) -> None:
        task, attempt = self.task, self.frame.attempt
        outer = filter(None, [*self.outer.values(), *self.firsts.values()])
        self.body = body = Body(self.go, outer, attempt)
        self.effects = Effects(body.go)
        if self.loop.reverse:
            body.row = ir.apply("subtract", ir.apply("subtract", self.limit, 1), body.trip)
        self.currents = {
            key: first if isinstance(key, Carried) and key.is_constant else body.carry(first)
            for key, first in self.firsts.items()
        }
        sides = task.op.branch.chain() if task.op.branch else []
        self.inner = self.outer | {side.predicate: ir.constant(side.sense) for side in sides}
        given = self.inner | self._rows_of_trip()
        given |= {part.current: self.currents[part] for part in task.carried}
        self.after = {x: self.currents.get(x, first) for x, first in self.variables.items()}
        self.step = self.frame.nested(task.step, self.effects, given, self.after)
        self.values = dict(zip(task.computed, map(self.step.node, task.step.results), strict=True))  # type: ignore[arg-type]
        _require_values(*(self.values[x] for x in task.computed if not isinstance(x, Stacked)))
        self.nexts: dict[Any, Any] = self.currents | self.values

    def _rows_of_trip(self) -> dict[Tensor, ir.Node | None]:
        sliced = {x: self.loop.sliced[x] for x in self.task.sliced}
        rows = {x: self._row(each.source, x.sizes) for x, each in sliced.items()}
        cropped = ((x, each.shapes) for x, each in sliced.items() if each.shapes is not None)
        shapes = {x: self._row(source, None) for x, source in cropped}
        if vectors := [shape for shape in shapes.values() if shape is not None]:
            self.ctx.static(ir.concat(vectors, 0))  # all at once, since each new need starts over
        for x, shape in shapes.items():
            row, rows[x] = rows[x], None
            if row is not None and shape is not None:
                extents = self.ctx.extents(shape)
                sizes = x.sizes if x.sizes and x.rank == len(extents) else [None] * len(extents)
                pairs = zip(extents, sizes, strict=True)
                rows[x] = resized(row, tuple(n if size is None else size for n, size in pairs))
        return rows

    def _row(self, name: Tensor, sizes: Sizes) -> ir.Node | None:
        """A history is blank if no trip gave it a value, so none will use one."""
        source = self.outer[name]
        if source is None or is_blank(source):
            return zeros((), name.dtype.numpy) if sizes == () else None
        return self.body.row_of(source)

    def _grow(self) -> bool:
        """Gives the buffers from the start the shape that a trip gives them."""
        grown = False
        for part in (part for part in self.task.carried if part.grows):
            first, after = self.firsts[part], self.nexts[part]
            if not ir.equal_shapes(first.shape, after.shape):
                self.firsts[part], grown = resized(first, covering(first, after)), True
        return grown

    def _test(
        self, effects: Effects, outer: Any, state: Any, variables: dict[Operation, Any]
    ) -> Condition:
        given = outer | {part.current: state[part] for part in self.task.carried}
        test = self.frame.nested(self.task.test, effects, given, variables)
        return both(*(test.node(x) or False for x in self.task.test.results if x is not None))

    def _is_within_limit(self, trips: ir.Node) -> Condition:
        return self.limit is None or ir.apply("less", trips, self.limit)

    # The whole loop

    def results(self) -> list[ir.Node]:
        task, body, attempt = self.task, self.body, self.frame.attempt
        test = self._test(self.effects, self.inner, self.nexts, self.after)
        for key, current in self.currents.items():
            new = self.after[key] if isinstance(key, Operation) else self.nexts[key]
            require_same_shape(current.shape, new.shape)
            if current in body.firsts:
                body.updates[current] = ir.reshape(new, current.shape)
        self._carry_hidden_state()

        stacked = [part for part in task.computed if isinstance(part, Stacked)]
        summed = [part for part in task.computed if isinstance(part, Summed)]
        needs_rows = stacked or Count.ROOM in task.parts
        counter = TripCounter(body, self.ctx, attempt, insists=bool(needs_rows or summed))
        trips = self._trips(test, counter)
        rows = self._rows(trips, counter) if needs_rows else 0
        later: dict[Part, Later] = {part: self._stacked(part, rows, trips) for part in stacked}
        terms = [self.nexts[part] for part in summed]
        always_runs = self.live is True and not attempt.capacities
        roots = [*self.effects.checks, *terms]
        unrolls = always_runs and is_worth_unrolling(body, trips, roots, attempt.choices)
        # The compiler joins the products of an unrolled loop itself.
        later |= zip(summed, body.summed(terms, None if unrolls else trips), strict=True)
        within = self._is_within_limit(body.updates[body.trip])
        body.updates[body.go] = _node(both(test, within, attempt.has_room(self.effects)))

        self.frame.effects.checks += (
            unroll(body, trips, self.effects.checks) if unrolls else self._close()
        )
        for op, states in self.effects.hidden.items():
            for name, hidden in states.items():
                self.frame.effects.hidden[op][name].new = body.last[hidden.old]
        for index, version in task.writes.items():
            self.ctx.write(index, body.last[self.currents[version.variable]])

        def result(part: Part) -> ir.Node:
            if isinstance(part, Carried):
                return body.last.get(self.currents[part], self.firsts[part])
            if isinstance(part, Summed):
                require_same_shape(self.outer[part.first].shape, self.nexts[part].shape)
                return ir.apply("add", self.outer[part.first], later[part]())
            if isinstance(part, Stacked):
                return later[part]()
            count = rows if part is Count.ROOM else trips
            return body.last[body.trip] if count is None else ir.constant(count, np.int64)

        return [result(self.loop.parts[y.value_index]) for y in task.outputs]

    def _close(self) -> list[ir.Node]:
        """Gives the checks that the program around it has to make."""
        attempt, checks = self.frame.attempt, self.effects.checks

        def outlined(body: ir.Program) -> ir.Program:
            return outline_branches(body, attempt.choices, attempt.branches, self.task.op.branch)

        loop = self.body.close(checks, outlined)
        return [loop] if checks else []

    def _carry_hidden_state(self) -> None:
        for op, states in self.effects.hidden.items():
            outside = self.frame.effects.hidden.setdefault(op, {})
            for name, hidden in states.items():
                if name not in outside:
                    old = ir.parameter(f"{op.name}/{name}", hidden.old.shape, hidden.old.dtype)
                    outside[name] = HiddenState(hidden.initial, old, old)
                self.body.updates[self.body.carry(outside[name].new, hidden.old)] = hidden.new

    def _stacked(self, part: Stacked, rows: ir.Extent, trips: ir.Extent | None) -> Later:
        value = self.values[part]
        if value is None:
            return lambda: zeros((0,), part.value.dtype.numpy)
        is_history = part.purpose is Purpose.HISTORY
        if not self.body.varies(value) and (is_history or rows == trips):
            if is_history and not is_differentiable(part.value):
                return lambda: add_axes(value, [0])
            return lambda: ir.expand(value, (rows, *value.shape), [0])
        # A value of a branch is needed only if that is taken, so its work can still be skipped.
        idle = zeros(value.shape, value.dtype)
        return self.body.stacked(self.step.if_taken(part.value.op.branch, value, idle), rows)

    # Counting

    def _rows(self, trips: ir.Extent | None, counter: TripCounter) -> ir.Extent:
        if trips is not None and (self.loop.predicate is None or self.loop.room is None):
            return trips
        if (room := counter.extent(self.outer.get(self.loop.room))) is not None:
            return room
        ctx = TripContext(self.task.op, self.frame.attempt, self.effects)
        capacity = ctx.bound(self.body.updates[self.body.trip])
        self.step.keep_effects(ctx)
        self._carry_hidden_state()
        return capacity

    def _trips(self, test: Condition, counter: TripCounter) -> ir.Extent | None:
        bounds = [] if self.limit is None else [counter.extent(self.limit)]
        if self.loop.predicate is not None:
            bounds.append(counter.until_false(self.first_test, test))
        known = [bound for bound in bounds if bound is not None]
        return max(min(known), 0) if len(known) == len(bounds) else None


def _node(condition: Condition) -> ir.Node:
    return condition if isinstance(condition, ir.Node) else ir.constant(condition)


def _require_values(*nodes: ir.Node | None) -> None:
    """Whether a missing value matters depends on the trips, so it is left to Python to find."""
    if None in nodes:
        raise NotNative
