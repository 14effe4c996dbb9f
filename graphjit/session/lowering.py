"""Lowers a stage to an IR program, given the shapes of its inputs in one run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from graphjit import ir
from graphjit.errors import OpError
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.context import HiddenState, ValueNeeded
from graphjit.ops.state import uninitialized
from graphjit.session.attempts import ROWS_NEEDED, Again, Attempt, Effects, NotNative
from graphjit.session.branches import outline_branches
from graphjit.session.collectives import checked_collective, checks_first
from graphjit.session.frames import Frame
from graphjit.session.patterns import Arrays, Pattern, Symbols
from graphjit.session.stages import Stage, dtype_of, name_of, set_apart, sizes_of, split
from graphjit.session.tasks import LoopTask, Task, Value, Version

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
    """The stage cannot be lowered whole. These stages do the same, one after the other."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages


def lower(stage: Stage, arrays: Arrays, specialised: set[Value], shape_of: ShapeOf) -> Lowered:
    """Adds to `specialised` the inputs whose values, not just shapes, the program depends on."""
    fixed: set[int] = set()
    while True:
        symbols = Symbols(fixed)
        try:
            lowered = _Lowering(stage, arrays, specialised, symbols, shape_of).finish()
            if not symbols.guards.pinned:
                return lowered
        except Again:
            continue
        except (SplitNeeded, NotNative):
            if not symbols.guards.pinned:  # else an input may yet turn out to be small
                raise
        fixed |= {symbols.guards.sizes[name] for name in symbols.guards.pinned}


class _Lowering:
    """One attempt."""

    def __init__(
        self,
        stage: Stage,
        arrays: Arrays,
        specialised: set[Value],
        symbols: Symbols,
        shape_of: ShapeOf,
    ) -> None:
        self.stage, self.shape_of, self.guards = stage, shape_of, symbols.guards
        self.attempt, self.effects = Attempt(specialised), Effects()
        self.symbols, self.arrays = symbols, dict(zip(stage.inputs, arrays, strict=True))
        self.is_scouting = False  # it must be made again, but goes on to find what else is needed
        self.patterns: list[Pattern | None] = []
        self.state: dict[ir.Node, tuple[Hashable, Callable[[], Any] | None]] = {}
        self.variables: dict[Operation, ir.Node | None] = {}
        self.updates: dict[ir.Node, ir.Node] = {}
        given: dict[Value, Any] = dict.fromkeys(stage.inputs)
        for value, array in zip(stage.inputs, arrays, strict=True):
            if array is None:
                self.patterns.append(None)
                continue
            pattern = symbols.pattern(array, sizes_of(value), value in specialised)
            parameter = ir.parameter(name_of(value), pattern.shape, dtype_of(value).numpy)
            self.patterns.append(pattern)
            self.attempt.inputs[parameter] = value
            given[value] = pattern.value(parameter)
        for x in stage.capacities:
            self.attempt.capacities[x.op], none = given[x], ir.constant(0, "int64")
            self.effects.hidden[x.op] = {ROWS_NEEDED: HiddenState(int, none, none)}
        self.frame = Frame(self.attempt, self.effects, given, self._variable)

    def finish(self) -> Lowered:
        for task in self.stage.tasks:
            self._lower_task(task)
        if self.is_scouting:
            raise Again
        if collective := checked_collective(self.effects.checks):
            op = next(task.op for task in self.stage.tasks if task.op.name == collective.origin)
            raise SplitNeeded(split(self.stage, op.outputs))
        self._keep_hidden_state()
        outputs: list[ir.Node] = []
        results: list[int | None] = []
        for value in self.stage.outputs:
            node = None if value is None else self.frame.node(value)
            if node is None and isinstance(value, Version) and value.writer is None:
                raise uninitialized(value.variable)
            results.append(None if node is None else len(outputs))
            outputs += [] if node is None else [node]
        replaced = self._commit()
        program = ir.Program(
            inputs=tuple(self.attempt.inputs),
            outputs=(*outputs, *replaced.values()),
            checks=checks_first(self.effects.checks),
            state=tuple(self.state),
            updates=self.updates,
        )
        program = outline_branches(program, self.attempt.choices, self.attempt.branches, None)
        shapes: Any = {op: node and node.shape for op, node in self.variables.items()}
        state = list(self.state.values())
        return Lowered(program, self.guards, self.patterns, shapes, state, results, [*replaced])

    def _keep_hidden_state(self) -> None:
        """A run whose buffers were too short changes nothing, since it is to be made again."""
        counts = self.attempt.has_room(self.effects)
        for x in self.stage.capacities:
            self.frame.values[x] = self.effects.hidden[x.op].pop(ROWS_NEEDED).new
        for op, states in self.effects.hidden.items():
            for name, hidden in states.items():
                self.state[hidden.old] = ((op, name), hidden.initial)
                if hidden.new is not hidden.old:
                    kept = (
                        hidden.new
                        if counts is True
                        else ir.apply("select", counts, hidden.new, hidden.old)
                    )
                    self.updates[hidden.old] = kept

    def _commit(self) -> dict[Operation, ir.Node]:
        """Updates the variables in place, unless one needs new storage: then gives all values."""
        final = {x.variable: node for x in self.stage.commits if (node := self.frame.node(x))}
        updates = {}
        for variable, new in final.items():
            old = self._variable(variable)
            if old is None or not ir.equal_shapes(old.shape, new.shape):
                return final
            if new is not old:
                updates[old] = ir.reshape(new, old.shape)
        self.updates.update(updates)
        return {}

    def _variable(self, variable: Operation) -> ir.Node | None:
        if variable not in self.variables:
            shape, node = self.shape_of(variable), None
            if shape is not None:
                node = ir.parameter(variable.name, shape, variable.outputs[0].dtype.numpy)
                self.state[node] = (variable, None)
            self.variables[variable] = node
        return self.variables[variable]

    # What stands in the way of a task

    def _lower_task(self, task: Task) -> None:
        try:
            self.frame.lower(task)
        except (OpError, ValueNeeded, NotNative) as obstacle:
            if isinstance(obstacle, ValueNeeded) and self._scout_past(task, obstacle.node):
                return self._lower_task(task)
            if self.is_scouting:
                raise Again from None
            if isinstance(task, LoopTask):
                self._set_apart(task, obstacle)
            if self.frame.condition(task.op.branch) is not True:  # it matters only if that holds
                self._decide(task.predicates)
            if not isinstance(obstacle, ValueNeeded):
                raise
            self._obtain(self._inputs_behind(obstacle.node, task))

    def _scout_past(self, task: Task, needed: ir.Node) -> bool:
        """Specialises on the integer inputs behind `needed`, if there is nothing else behind it.

        Earlier stages may hand on hundreds of shapes. A new attempt for each takes quadratic time.
        """
        frame, specialised = self.frame, self.attempt.specialised
        if isinstance(task, LoopTask) or task.op.branch is not None:
            return False
        inputs = self._inputs_behind(needed, task)
        suit = (
            x in frame.given and x not in specialised and dtype_of(x).is_integer for x in inputs
        )
        if not inputs or not all(suit):
            return False
        for x in inputs:
            array, parameter = self.arrays[x], frame.values[x]
            assert array is not None and parameter is not None
            frame.values[x] = self.symbols.pattern(array, sizes_of(x), True).value(parameter)
        specialised.update(inputs)
        self.is_scouting = True
        return True

    def _set_apart(self, loop: LoopTask, obstacle: Exception) -> NoReturn:
        """An error in a loop's body counts only if a trip reaches it, which running will tell."""
        needed = [obstacle.node] if isinstance(obstacle, ValueNeeded) else []
        if inputs := self.attempt.small_inputs(needed, for_now=self.stage.is_loop):
            self.attempt.specialise(inputs)
        if not self.stage.is_loop:
            raise SplitNeeded(set_apart(self.stage, loop))
        raise obstacle if isinstance(obstacle, NotNative) else NotNative()

    def _decide(self, predicates: Iterable[Tensor]) -> NoReturn:
        """Leaves the outermost open choice to Python."""
        nodes = ((x, self.frame.values[x]) for x in predicates)
        self._obtain([next(x for x, node in nodes if node and not self.attempt.statics.has(node))])

    def _inputs_behind(self, needed: ir.Node, task: Task) -> list[Value]:
        """The inputs of `task` that `needed` is computed from."""
        inputs, is_static = {self.frame.values[x]: x for x in task.inputs}, self.attempt.statics.has
        reached = ir.postorder([needed], lambda node: () if node in inputs else node.inputs)
        return [inputs[node] for node in reached if node in inputs and not is_static(node)]

    def _obtain(self, values: Sequence[Value]) -> NoReturn:
        """Makes `values` static: by specialising on inputs, or else by computing them first."""
        frame = self.frame
        computed = [value for value in values if value not in frame.given]
        sources = self.attempt.small_inputs([node for x in computed if (node := frame.values[x])])
        if sources is None:
            raise SplitNeeded(split(self.stage, computed))
        self.attempt.specialise([*sources, *(value for value in values if value in frame.given)])
