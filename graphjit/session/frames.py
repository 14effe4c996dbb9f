"""Lowers tasks to IR nodes: those of a stage, or those of one trip of a loop.

The IR is pure and cannot fail, so both sides of a branch are lowered in line, and their results,
effects and checks are made to depend on the predicate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphjit import ir
from graphjit.graph.tensor import Branch, Operation, implies
from graphjit.ops.context import Context, HiddenState, ValueNeeded
from graphjit.ops.control import Merge
from graphjit.ops.state import uninitialized
from graphjit.session import numerics
from graphjit.session.attempts import Attempt, Condition, Effects, TripContext, both
from graphjit.session.branches import Choice
from graphjit.session.native_loops import lower_loop
from graphjit.session.stages import dtype_of, name_of
from graphjit.session.tasks import Flow, LoopTask, Task, Value, Version


class Frame:
    """A value's node is None where it is absent: never assigned, or in a branch not taken."""

    def __init__(
        self,
        attempt: Attempt,
        effects: Effects,
        given: Mapping[Any, ir.Node | None],
        variable: Callable[[Operation], ir.Node | None],
        in_loop: bool = False,
    ) -> None:
        """`variable` gives a variable's value at the start."""
        self.attempt, self.effects = attempt, effects
        self.given = set(given)
        self.values: dict[Value, ir.Node | None] = dict(given)
        self._variable, self._in_loop = variable, in_loop
        self._conditions: dict[Branch | None, Condition] = {None: True}

    def nested(
        self,
        flow: Flow,
        effects: Effects,
        given: Mapping[Any, ir.Node | None],
        variables: dict[Operation, Any],
    ) -> Frame:
        """Lowers the test or the step of a loop. Its writes are made to `variables`."""
        frame = Frame(self.attempt, effects, given, dict(variables).__getitem__, in_loop=True)
        for task in flow.tasks:
            frame.lower(task)
        variables.update((x.variable, frame.node(x)) for x in flow.commits)
        return frame

    def node(self, value: Value) -> ir.Node | None:
        if value not in self.values:
            if isinstance(value, Version):
                self.values[value] = self._variable(value.variable)
            else:  # a constant that an earlier stage, or another loop, holds
                self.values[value] = value.op.definition.lower(None, **value.op.attrs)
        return self.values[value]

    def lower(self, task: Task) -> None:
        op, definition, attempt = task.op, task.op.definition, self.attempt
        attempt.branches[op.name] = op.branch
        with ir.originating_from(op.name):
            if self.condition(op.branch) is False:
                self._define(task, [None] * len(task.outputs), {})
                return
            ctx = (
                TripContext(op, attempt, self.effects)
                if self._in_loop
                else Context(op, attempt.statics)
            )
            nodes: list[Any] = [self._operand(value, ctx) for value in task.inputs]
            try:
                if isinstance(task, LoopTask):
                    outputs = lower_loop(self, ctx, task, nodes)
                else:
                    outputs = definition.listed(definition.lower(ctx, *nodes, **op.attrs))
            except (ir.ShapeError, ZeroDivisionError) as error:
                raise op.error(f"{error}.{self._describe_feeds(task)}") from None
            if attempt.checks_numerics and not (
                isinstance(task, LoopTask) or definition.collective
            ):
                numerics.check_lowered(ctx, nodes, outputs)
            if definition is Merge and outputs[0] not in nodes:
                side = Branch(op.inputs[0], True, op.branch)
                attempt.choices[outputs[0]] = Choice(nodes[0], side)
            self.keep_effects(ctx)
            writes = {n: self.if_taken(op.branch, new, nodes[n]) for n, new in ctx.writes.items()}
        self._define(task, outputs, writes)

    def keep_effects(self, ctx: Context) -> None:
        op, effects = ctx.op, self.effects
        for name, hidden in ctx.states.items():
            unchanged = HiddenState(hidden.initial, hidden.old, hidden.old)
            kept = effects.hidden.setdefault(op, {}).setdefault(name, unchanged)
            if hidden.new is not hidden.old:
                kept.new = self.if_taken(op.branch, hidden.new, hidden.old)
        for check in ctx.checks:
            if isinstance(counts := self.is_live(op.branch), ir.Node):
                ok, *details = check.inputs
                check = check.with_inputs([ir.apply("or", ok, ir.apply("not", counts)), *details])
            effects.checks.append(check)

    def _define(self, task: Task, outputs: Iterable[Any], writes: dict[int, ir.Node]) -> None:
        for tensor, node in zip(task.outputs, outputs, strict=True):
            if node is not None and node.dtype != tensor.dtype.numpy:
                raise TypeError(f"{tensor!r} was lowered to {node!r}")
            if tensor not in self.given:
                self.values[tensor] = node
        for index, version in task.writes.items():
            self.values[version] = writes.get(index) or self.node(task.inputs[index])

    def _operand(self, value: Value, ctx: Context) -> ir.Node | None:
        node, op = self.node(value), ctx.op
        if isinstance(value, Version):
            if node is None and not op.definition.takes_absent:
                raise uninitialized(value.variable)
            return node
        is_astray = not implies(op.branch, value.op.branch) and op.definition is not Merge
        if is_astray or (node is None and not op.definition.takes_absent):
            problem = f"its input '{value.name}' was made in a branch of a cond that did not run"
            if node is None:
                raise op.error(problem)
            if isinstance(taken := self._conditions.get(value.op.branch), ir.Node):
                ctx.check(taken, problem)
        return node

    def _describe_feeds(self, task: Task) -> str:
        fed = [(x, self.values[x]) for x in task.inputs if x in self.given]
        return "".join(
            f"\n  Its input '{name_of(value)}' was given shape {ir.show_shape(node.shape)}."
            for value, node in fed
            if node is not None
        )

    # Branches

    def is_live(self, branch: Branch | None) -> Condition:
        """Whether the values in `branch` are real ones, as against computed in vain."""
        return both(self.condition(branch), self.attempt.has_room(self.effects))

    def condition(self, branch: Branch | None) -> Condition:
        """Whether the branch is taken, or a node that tells."""
        if branch not in self._conditions:
            assert branch is not None
            outer = self.condition(branch.parent)
            self._conditions[branch] = outer and both(outer, self._test(branch))
        return self._conditions[branch]

    def _test(self, branch: Branch) -> Condition:
        predicate, statics = self.node(branch.predicate), self.attempt.statics
        assert predicate is not None
        if statics.has(predicate):
            return bool(statics.of(predicate)) == branch.sense
        flags = self.attempt.small_inputs([predicate])
        if flags and all(dtype_of(flag).is_bool for flag in flags):
            self.attempt.specialise(flags)
        return predicate if branch.sense else ir.apply("not", predicate)

    def if_taken(self, branch: Branch | None, new: ir.Node, old: ir.Node | None) -> ir.Node:
        for side in reversed(branch.chain() if branch else []):
            predicate = self.values.get(side.predicate)
            if predicate is not None and not self.attempt.statics.has(predicate):
                if old is None or not ir.equal_shapes(old.shape, new.shape):
                    raise ValueNeeded(predicate)
                new = ir.apply("select", predicate, *((new, old) if side.sense else (old, new)))
                self.attempt.choices[new] = Choice(predicate, side)
        return new
