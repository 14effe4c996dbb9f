"""Lowers a stage to an IR program, given the shapes of its inputs in one run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from graphjit import ir
from graphjit.errors import OpError
from graphjit.graph.tensor import Branch, Operation, Tensor, implies
from graphjit.ir import primitives as prim
from graphjit.ops.context import Context, Statics, ValueNeeded
from graphjit.ops.control import Merge
from graphjit.ops.state import uninitialized
from graphjit.session import numerics
from graphjit.session.branches import Choice, outline_branches
from graphjit.session.patterns import SMALL, Arrays, Pattern, Symbols
from graphjit.session.stages import Stage, dtype_of, sizes_of
from graphjit.session.tasks import Task, Value, Version

ShapeOf = Callable[[Operation], tuple[int, ...] | None]  # of a variable; None if it has no value


@dataclass(frozen=True)
class Lowered:
    """A stage's program, and the runs that it serves."""

    program: ir.Program
    guards: ir.Guards
    patterns: list[Pattern | None]  # for each of the stage's inputs; None for an absent one
    variable_shapes: dict[Operation, tuple[int, ...] | None]
    state: list[tuple[Hashable, Callable[[], Any] | None]]  # keys in the store, and initial values
    results: list[int | None]  # for each of the stage's outputs, which of the program's it is
    replaced: list[Operation]  # the variables whose new values are the program's last outputs

    def sizes_for(self, arrays: Arrays, shape_of: ShapeOf) -> ir.Sizes | None:
        """The symbols' values in a run with these inputs, if the program serves it."""
        sizes: dict[str, int] = {}
        for pattern, array in zip(self.patterns, arrays, strict=True):
            if pattern is None or array is None:
                if pattern is not None or array is not None:
                    return None
            elif not pattern.match(array, sizes):
                return None
        same = all(shape_of(op) == shape for op, shape in self.variable_shapes.items())
        return sizes if same and self.guards.hold(sizes) else None


class SplitNeeded(Exception):
    """The stage cannot be lowered until these values, which it computes, are known."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values


class _Again(Exception):
    """More inputs are specialised now, so lowering starts over."""


def lower(stage: Stage, arrays: Arrays, specialised: set[Value], shape_of: ShapeOf) -> Lowered:
    """Adds to `specialised` the inputs whose values, not just shapes, the program depends on."""
    fixed: set[int] = set()
    while True:
        symbols = Symbols(fixed)
        try:
            lowered = _Lowering(stage, arrays, specialised, symbols, shape_of).finish()
        except _Again:
            continue
        if not symbols.guards.pinned:
            return lowered
        fixed |= {symbols.guards.sizes[name] for name in symbols.guards.pinned}


class _Lowering:
    """One attempt. A value is None where it is absent: never assigned, or in a branch not taken."""

    def __init__(
        self,
        stage: Stage,
        arrays: Arrays,
        specialised: set[Value],
        symbols: Symbols,
        shape_of: ShapeOf,
    ) -> None:
        self.stage, self.specialised, self.shape_of = stage, specialised, shape_of
        self.guards, self.statics = symbols.guards, Statics()
        self.values: dict[Value, ir.Node | None] = dict.fromkeys(stage.inputs)
        self.patterns: list[Pattern | None] = []
        self.inputs: dict[ir.Node, Value] = {}
        self.state: dict[ir.Node, tuple[Hashable, Callable[[], Any] | None]] = {}
        self.variables: dict[Operation, ir.Node | None] = {}
        self.updates: dict[ir.Node, ir.Node] = {}
        self.checks: list[ir.Node] = []
        self.conditions: dict[Branch | None, ir.Node | bool] = {None: True}
        self.choices: dict[ir.Node, Choice] = {}  # the selects between two branches
        self.sources: dict[ir.Node, frozenset[Value] | None] = {}  # kept by `_small_inputs`
        for value, array in zip(stage.inputs, arrays, strict=True):
            if array is None:
                self.patterns.append(None)
                continue
            pattern = symbols.pattern(array, sizes_of(value), value in specialised)
            parameter = ir.parameter(_name_of(value), pattern.shape, dtype_of(value).numpy)
            self.patterns.append(pattern)
            self.inputs[parameter] = value
            self.values[value] = pattern.value(parameter)
        self.given = set(stage.inputs)

    def finish(self) -> Lowered:
        for task in self.stage.tasks:
            with ir.originating_from(task.op.name):
                self._lower_task(task)
        outputs: list[ir.Node] = []
        results: list[int | None] = []
        for value in self.stage.outputs:
            node = None if value is None else self._node(value)
            if node is None and isinstance(value, Version) and value.writer is None:
                raise uninitialized(value.variable)
            results.append(None if node is None else len(outputs))
            outputs += [] if node is None else [node]
        replaced = self._commit()
        program = ir.Program(
            inputs=tuple(self.inputs),
            outputs=(*outputs, *replaced.values()),
            checks=tuple(self.checks),
            state=tuple(self.state),
            updates=self.updates,
        )
        if self.choices:
            branches = {task.op.name: task.op.branch for task in self.stage.tasks}
            program = outline_branches(program, self.choices, branches)
        shapes: Any = {op: node and node.shape for op, node in self.variables.items()}
        state = list(self.state.values())
        return Lowered(program, self.guards, self.patterns, shapes, state, results, [*replaced])

    def _commit(self) -> dict[Operation, ir.Node]:
        """Updates the variables in place, unless one needs new storage: then gives all values."""
        final = {x.variable: node for x in self.stage.commits if (node := self._node(x))}
        updates = {}
        for variable, new in final.items():
            old = self._variable(variable)
            if old is None or not ir.equal_shapes(old.shape, new.shape):
                return final
            if new is not old:
                updates[old] = ir.reshape(new, old.shape)
        self.updates.update(updates)
        return {}

    def _node(self, value: Value) -> ir.Node | None:
        if value not in self.values:
            if isinstance(value, Version):
                self.values[value] = self._variable(value.variable)
            else:  # a constant that an earlier stage holds
                self._lower_op(Task(value.op, [], [], []), True)
        return self.values[value]

    def _variable(self, variable: Operation) -> ir.Node | None:
        if variable not in self.variables:
            shape, node = self.shape_of(variable), None
            if shape is not None:
                node = ir.parameter(variable.name, shape, variable.outputs[0].dtype.numpy)
                self.state[node] = (variable, None)
            self.variables[variable] = node
        return self.variables[variable]

    def _lower_task(self, task: Task) -> None:
        condition = self._condition(task.op.branch)
        if condition is False:
            self._define(task, [None] * len(task.op.outputs), {})
            return
        try:
            self._lower_op(task, condition)
        except (OpError, ValueNeeded) as obstacle:
            if condition is not True:  # it matters only if the branch is taken
                self._decide(task.predicates)
            if isinstance(obstacle, OpError):
                raise
            self._obtain(self._inputs_behind(obstacle.node, task))

    def _lower_op(self, task: Task, condition: ir.Node | bool) -> None:
        op, definition = task.op, task.op.definition
        ctx = Context(op, self.statics)
        nodes: list[Any] = [self._operand(value, ctx) for value in task.inputs]
        try:
            outputs = definition.listed(definition.lower(ctx, *nodes, **op.attrs))
        except (ir.ShapeError, ZeroDivisionError) as error:
            raise op.error(f"{error}.{self._describe_feeds(task)}") from None
        if numerics.is_enabled():
            numerics.check_lowered(ctx, nodes, outputs)
        if definition is Merge and outputs[0] not in nodes:
            self.choices[outputs[0]] = Choice(nodes[0], Branch(op.inputs[0], True, op.branch))
        for name, hidden in ctx.states.items():
            self.state[hidden.old] = ((op, name), hidden.initial)
            if hidden.new is not hidden.old:
                self.updates[hidden.old] = self._if_taken(op.branch, hidden.new, hidden.old)
        for check in ctx.checks:
            if isinstance(condition, ir.Node):
                ok, *details = check.inputs
                excused = ir.apply("or", ok, ir.apply("not", condition))
                check = check.with_inputs([excused, *details])
            self.checks.append(check)
        writes = {i: self._if_taken(op.branch, new, nodes[i]) for i, new in ctx.writes.items()}
        self._define(task, outputs, writes)

    def _define(self, task: Task, outputs: Iterable[Any], writes: dict[int, ir.Node]) -> None:
        for tensor, node in zip(task.op.outputs, outputs, strict=True):
            if node is not None and node.dtype != tensor.dtype.numpy:
                raise TypeError(f"{tensor!r} was lowered to {node!r}")
            if tensor not in self.given:
                self.values[tensor] = node
        for index, version in task.writes.items():
            self.values[version] = writes.get(index) or self._node(task.inputs[index])

    def _operand(self, value: Value, ctx: Context) -> ir.Node | None:
        node, op = self._node(value), ctx.op
        if isinstance(value, Version):
            if node is None and not op.definition.takes_absent:
                raise uninitialized(value.variable)
        elif not implies(op.branch, value.op.branch) and op.definition is not Merge:
            problem = f"its input '{value.name}' was made in a branch of a cond that did not run"
            if node is None:
                raise op.error(problem)
            taken = self.conditions.get(value.op.branch)
            if isinstance(taken, ir.Node):
                ctx.check(taken, problem)
        return node

    def _describe_feeds(self, task: Task) -> str:
        fed = [(x, self.values[x]) for x in task.inputs if x in self.given]
        return "".join(
            f"\n  Its input '{_name_of(value)}' was given shape {ir.show_shape(node.shape)}."
            for value, node in fed
            if node is not None
        )

    # Branches. The IR is pure and cannot fail, so both sides are lowered in line, and their
    # results, effects and checks are made to depend on the predicate.

    def _condition(self, branch: Branch | None) -> ir.Node | bool:
        """Whether the branch is taken, or a node that tells."""
        if branch not in self.conditions:
            assert branch is not None
            outer = self._condition(branch.parent)
            own = outer and self._test(branch)
            both = isinstance(outer, ir.Node) and isinstance(own, ir.Node)
            self.conditions[branch] = (
                ir.apply("and", outer, own) if both else outer if own is True else own
            )
        return self.conditions[branch]

    def _test(self, branch: Branch) -> ir.Node | bool:
        predicate = self._node(branch.predicate)
        assert predicate is not None
        if self.statics.has(predicate):
            return bool(self.statics.of(predicate)) == branch.sense
        flags = self._small_inputs([predicate])
        if flags and all(dtype_of(flag).is_bool for flag in flags):
            self._specialise(flags)
        return predicate if branch.sense else ir.apply("not", predicate)

    def _if_taken(self, branch: Branch | None, new: ir.Node, old: ir.Node | None) -> ir.Node:
        for side in reversed(branch.chain() if branch else []):
            predicate = self.values[side.predicate]
            if predicate is not None and not self.statics.has(predicate):
                if old is None or not ir.equal_shapes(old.shape, new.shape):
                    raise ValueNeeded(predicate)
                new = ir.apply("select", predicate, *((new, old) if side.sense else (old, new)))
                self.choices[new] = Choice(predicate, side)
        return new

    def _decide(self, predicates: Iterable[Tensor]) -> NoReturn:
        """Leaves the outermost open choice to Python."""
        nodes = ((x, self.values[x]) for x in predicates)
        self._obtain([next(x for x, node in nodes if node and not self.statics.has(node))])

    # Values that set shapes

    def _inputs_behind(self, needed: ir.Node, task: Task) -> list[Value]:
        """The inputs of `task` that `needed` is computed from."""
        inputs = {self.values[x]: x for x in task.inputs}
        reached = ir.postorder([needed], lambda node: () if node in inputs else node.inputs)
        return [inputs[node] for node in reached if node in inputs and not self.statics.has(node)]

    def _obtain(self, values: Sequence[Value]) -> NoReturn:
        """Makes `values` static: by specialising on inputs, or else by computing them first."""
        computed = [value for value in values if value not in self.given]
        sources = self._small_inputs([node for x in computed if (node := self.values[x])])
        if sources is None or any(not _is_discrete(source) for source in sources):
            raise SplitNeeded(computed)
        self._specialise([*sources, *(value for value in values if value in self.given)])

    def _small_inputs(self, roots: Sequence[ir.Node]) -> frozenset[Value] | None:
        """The inputs that `roots` depend on, unless they depend on state or on a large input."""
        found = self.sources
        for node in ir.postorder(roots, lambda node: () if node in found else node.inputs):
            if node.primitive is prim.parameter:
                small = node in self.inputs and isinstance(node.size, int) and node.size <= SMALL
                found[node] = frozenset([self.inputs[node]]) if small else None
            elif node not in found:
                found[node] = _union(found[x] for x in node.inputs)
        return _union(found[root] for root in roots)

    def _specialise(self, inputs: Collection[Value]) -> NoReturn:
        assert not self.specialised.issuperset(inputs), "an op needs the value of its own state"
        self.specialised.update(inputs)
        raise _Again


def _union(sets: Iterable[frozenset[Value] | None]) -> frozenset[Value] | None:
    union: frozenset[Value] = frozenset()
    for each in sets:
        if each is None:
            return None
        union |= each
    return union


def _is_discrete(value: Value) -> bool:
    return dtype_of(value).numpy.kind in "biu"


def _name_of(value: Value) -> str:
    return value.name if isinstance(value, Tensor) else value.variable.name
