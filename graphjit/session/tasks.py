"""Prunes a graph to what one run needs, and turns its variables into versioned values.

The result is pure dataflow. A write takes a variable's latest version and makes the next. A read
takes the last version that it is ordered after, by data or control edges.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from graphjit import ir
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.basic import Placeholder, PlaceholderWithDefault
from graphjit.ops.state import VariableV2, is_snapshot, variable_behind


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
    predicates: list[Tensor]  # of the branches around the op, outermost first
    after: list[Task]  # the tasks that must come first
    writes: dict[int, Version] = field(default_factory=dict)  # by the position of the input


@dataclass(frozen=True)
class Flow:
    """All that one run does."""

    tasks: list[Task]  # each after those that it depends on
    results: list[Value | None]  # one for each fetch; None for an Operation
    commits: list[Version]  # the final version of each variable that is written


def flow_of(fetches: Sequence[Tensor | Operation], fed: Collection[Tensor]) -> Flow:
    def sources(op: Operation) -> Iterator[Operation]:
        makers = [x.op for x in op.inputs if x not in fed]
        yield from makers
        # The ops of one `control_dependencies` block need not each repeat its many edges.
        if op.controls and not any(maker.controls is op.controls for maker in makers):
            yield from op.controls
        if op.branch is not None:
            yield from (x.predicate.op for x in op.branch.chain() if x.predicate not in fed)

    def is_replaced(op: Operation) -> bool:
        return op.definition in (Placeholder, PlaceholderWithDefault) and op.outputs[0] in fed

    roots = [x.op if isinstance(x, Tensor) else x for x in fetches if x not in fed]
    ops = ir.postorder(roots, lambda op: () if is_replaced(op) else sources(op))
    builder = _Builder(fed)
    for op in sorted(ops, key=lambda op: op.number):
        if not (op.definition is VariableV2 or is_snapshot(op) or is_replaced(op)):
            builder.add(op, sources(op))
    results = [builder.read(x, _EVERY_WRITE) if isinstance(x, Tensor) else None for x in fetches]
    return Flow(list(builder.tasks.values()), results, builder.commits())


_EVERY_WRITE = -1


class _Builder:
    """A set of writes is an integer, with one bit for each write in the order of creation."""

    def __init__(self, fed: Collection[Tensor]) -> None:
        self.tasks: dict[Operation, Task] = {}
        self._fed = fed
        self._writes: list[Version] = []
        self._writes_to: dict[Operation, int] = {}
        self._writes_before: dict[Task, int] = {}
        self._initial: dict[Operation, Version] = {}

    def add(self, op: Operation, sources: Iterator[Operation]) -> None:
        after = [self.tasks[source] for source in sources if source in self.tasks]
        seen = 0
        for earlier in after:
            seen |= self._writes_before[earlier]
        predicates = [branch.predicate for branch in op.branch.chain()] if op.branch else []
        task = Task(op, [self.read(x, seen) for x in op.inputs], predicates, after)
        for index in op.definition.references:
            variable = variable_behind(op.inputs[index])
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
        if variable not in self._initial:
            self._initial[variable] = Version(variable)
        return self._initial[variable]
