"""Prunes a graph to what one run needs, and turns its variables into versioned values.

The result is pure dataflow. A write takes a variable's latest version and makes the next. A read
takes the last version that it is ordered after, by data or control edges.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, cast

from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.basic import Placeholder, PlaceholderWithDefault
from graphjit.ops.definition import Const
from graphjit.ops.loops import Carried, Count, Loop, Part, Stacked, Summed, While, variable_read_by
from graphjit.ops.state import VariableV2, is_snapshot, variable_behind
from graphjit.session.corrections import order_corrections


@dataclass(eq=False, slots=True)
class Version:
    """The value of a variable after one write, or at the start of the run."""

    variable: Operation
    writer: Task | None = None


Value: TypeAlias = Tensor | Version


@dataclass(eq=False, slots=True)
class Task:
    """One op of a run."""

    op: Operation
    inputs: list[Value]
    outputs: Sequence[Tensor]
    predicates: list[Tensor]  # of the branches around the op, outermost first
    after: list[Task]  # the tasks that must come first
    writes: dict[int, Version] = field(default_factory=dict)  # by the position of the input

    @property
    def is_collective(self) -> bool:
        return bool(self.op.definition.collective)


@dataclass(frozen=True)
class Flow:
    """All that one run does, or the test or the step of one loop."""

    tasks: list[Task]  # each after those that it depends on
    results: list[Value | None]  # one for each fetch; None for an Operation
    commits: list[Version]  # the final version of each variable that is written
    initial: dict[Operation, Version]  # the first version of each that is read or written
    used: dict[Tensor, None]  # the fed tensors that matter, as an ordered set


@dataclass(eq=False, slots=True, kw_only=True)
class LoopTask(Task):
    """A While op, pruned to the outputs that the run needs. Its inputs are `names + variables`."""

    loop: Loop
    names: list[Tensor]  # the outer tensors, as the body knows them
    variables: list[Operation]
    parts: list[Part]
    computed: list[Carried | Summed | Stacked]  # the parts whose values are the step's results
    test: Flow
    step: Flow

    @property
    def is_collective(self) -> bool:
        return any(task.is_collective for task in self.test.tasks + self.step.tasks)

    @property
    def carried(self) -> list[Carried]:
        return [part for part in self.parts if isinstance(part, Carried)]

    @property
    def sliced(self) -> list[Tensor]:
        return [x for x in self.loop.sliced if x in self.step.used]

    @property
    def written(self) -> list[Operation]:
        return list(dict.fromkeys(x.variable for x in self.test.commits + self.step.commits))


def tasks_inside(task: Task) -> list[Task]:
    return task.test.tasks + task.step.tasks if isinstance(task, LoopTask) else []


def flow_of(
    fetches: Sequence[Tensor | Operation], fed: Collection[Tensor], loop: Loop | None = None
) -> Flow:
    """With `loop`, the fetches are in its body, and `fed` is what the body is given."""
    needs, builder = _Needs(fetches, fed, loop), _Builder(fed)
    order_corrections(needs.sources)
    for op, sources in reversed(needs.sources.items()):
        if not (op.definition is VariableV2 or is_snapshot(op)):
            builder.add(needs.loops.get(op) or Task(op, [*op.inputs], op.outputs, [], []), sources)
    seen = _EVERY_WRITE if loop is None else 0
    results = [builder.read(x, seen) if isinstance(x, Tensor) else None for x in fetches]
    commits = builder.commits()
    return Flow(list(builder.tasks.values()), results, commits, builder.initial, needs.used)


class _Needs:
    """Finds the ops that are needed, last first, so that a loop is met after all its readers."""

    def __init__(
        self, fetches: Iterable[Tensor | Operation], fed: Collection[Tensor], loop: Loop | None
    ) -> None:
        self.sources: dict[Operation, list[Operation]] = {}
        self.loops: dict[Operation, LoopTask] = {}
        self.used: dict[Tensor, None] = {}
        self._fed, self._loop = fed, loop
        self._wanted: dict[Operation, list[Tensor | Operation]] = {}
        self._pending: list[tuple[int, Operation]] = []
        self._need(fetches, None)
        while self._pending:
            op = heapq.heappop(self._pending)[1]
            inputs: Any = op.inputs
            if op.definition is While:
                self.loops[op] = _pruned_loop(op, set(self._wanted[op]), fed)
                inputs = self.loops[op].inputs
            sources = self.sources[op] = self._need(inputs, op)
            # The ops of one `control_dependencies` block need not each repeat its many edges.
            if op.controls and not any(maker.controls is op.controls for maker in sources):
                # Those that lead out of a loop are edges of its While op.
                sources += self._need((x for x in op.controls if not loop or x.loop is loop), op)
            if op.branch is not None:
                sources += self._need((side.predicate for side in op.branch.chain()), op)

    def _need(self, items: Iterable[Any], reader: Operation | None) -> list[Operation]:
        """The ops that have to run for `items`."""
        ops = []
        for item in items:
            op = item.op if isinstance(item, Tensor) else item
            if item in self._fed:
                self.used[item] = None
            elif op.definition in _REPLACEABLE and op.outputs[0] in self._fed:
                continue
            elif op.loop is self._loop or self._is_reachable(op):
                if op not in self._wanted:
                    heapq.heappush(self._pending, (-op.number, op))
                self._wanted.setdefault(op, []).append(item)
                ops.append(op)
            elif op.definition is not Const:  # which serves anywhere without a task
                raise (reader or op).error(f"'{item.name}' was made inside a loop, and stays there")
        return ops

    def _is_reachable(self, op: Operation) -> bool:
        """Whether an op that is not in this flow's loop can be part of it all the same."""
        if self._loop is None or op.definition is Const or not op.outputs:
            return False
        return self._loop.remakes(op) or variable_read_by(op.outputs[0]) is not None


def _pruned_loop(op: Operation, wanted: Collection[Any], fed: Collection[Tensor]) -> LoopTask:
    loop: Loop = op.attrs["loop"]
    inputs = dict(zip(loop.outer, op.inputs, strict=True))

    def is_passed_in(x: Tensor) -> bool:
        """Variables and constants are not: the body finds them itself."""
        is_fed = x in fed or (is_snapshot(x.op) and x.op.inputs[0] in fed)
        return is_fed or not (variable_read_by(x) or x.op.definition is Const)

    given = {*loop.sliced, *(part.current for part in loop.carried)}
    given.update(name for name, x in inputs.items() if is_passed_in(x))
    test = flow_of([] if loop.predicate is None else [loop.predicate], given, loop)
    outputs = [y for y in op.outputs if y in wanted]
    needed = {loop.parts[y.value_index] for y in outputs}
    while True:
        parts = [part for part in loop.parts if part in needed]
        valued = (part for part in parts if not isinstance(part, Count))
        computed = [part for part in valued if not (isinstance(part, Carried) and part.is_constant)]
        step = flow_of([*(part.value for part in computed), *loop.effects], given, loop)
        step = replace(step, results=step.results[: len(computed)])
        used = test.used | step.used
        needed.update(part for part in loop.carried if part.current in used)
        if len(needed) == len(parts):
            break
    has_rows = Count.ROOM in parts or any(isinstance(part, Stacked) for part in parts)
    outer = {*used, loop.limit, loop.room if has_rows else None}
    outer.update(part.first for part in parts if isinstance(part, Carried | Summed))
    for rows in (rows for x, rows in loop.sliced.items() if x in used):
        outer.update((rows.source, rows.shapes))
    names, variables = [x for x in inputs if x in outer], list(test.initial | step.initial)
    tensors = [*(inputs[x] for x in names), *(variable.outputs[0] for variable in variables)]
    pruned: Any = {"parts": parts, "computed": computed, "test": test, "step": step}
    return LoopTask(
        op, [*tensors], outputs, [], [], loop=loop, names=names, variables=variables, **pruned
    )


_REPLACEABLE = (Placeholder, PlaceholderWithDefault)
_EVERY_WRITE = -1


class _Builder:
    """A set of writes is an integer, with one bit for each write in the order of creation."""

    def __init__(self, fed: Collection[Tensor]) -> None:
        self.tasks: dict[Operation, Task] = {}
        self._fed = fed
        self._writes: list[Version] = []
        self._writes_to: dict[Operation, int] = {}
        self._writes_before: dict[Task, int] = {}
        self._last_collective: list[Task] = []
        self.initial: dict[Operation, Version] = {}

    def add(self, task: Task, sources: Iterable[Operation]) -> None:
        """Completes a task whose inputs are still plain tensors."""
        op, tensors = task.op, cast("list[Tensor]", task.inputs)
        after = task.after = [self.tasks[source] for source in sources if source in self.tasks]
        seen = 0
        for earlier in after:
            seen |= self._writes_before[earlier]
        task.predicates = [branch.predicate for branch in op.branch.chain()] if op.branch else []
        task.inputs = [self.read(x, seen) for x in tensors]
        references = op.definition.references
        if isinstance(task, LoopTask):
            references = [len(task.names) + task.variables.index(x) for x in task.written]
        for index in references:
            variable = variable_behind(tensors[index])
            if variable.outputs[0] in self._fed:
                raise op.error(f"cannot write to '{variable.name}' in a run that feeds it")
            task.inputs[index] = self._version(variable, _EVERY_WRITE)
            task.writes[index] = Version(variable, task)
            bit = 1 << len(self._writes)
            self._writes.append(task.writes[index])
            self._writes_to[variable] = self._writes_to.get(variable, 0) | bit
            seen |= bit
        versions = (x for x in task.inputs if isinstance(x, Version))
        after += [version.writer for version in versions if version.writer]
        if task.is_collective:  # in the order of creation, however this run is cut into stages
            after += self._last_collective
            self._last_collective = [task]
        self.tasks[op], self._writes_before[task] = task, seen

    def read(self, x: Tensor, seen: int) -> Value:
        if x not in self._fed and is_snapshot(x.op):
            x = x.op.inputs[0]
        if x not in self._fed and x.op.definition is VariableV2:
            return self._version(x.op, seen)
        return x

    def commits(self) -> list[Version]:
        return [self._version(variable, _EVERY_WRITE) for variable in self._writes_to]

    def _version(self, variable: Operation, seen: int) -> Version:
        if visible := seen & self._writes_to.get(variable, 0):
            return self._writes[visible.bit_length() - 1]
        if variable not in self.initial:
            self.initial[variable] = Version(variable)
        return self.initial[variable]
