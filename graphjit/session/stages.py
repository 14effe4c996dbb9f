"""Splits a run into stages: stretches that one program does, and the host ops between them.

Only the last stage changes variables, so a run that fails part way changes none.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from graphjit import ir
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes
from graphjit.graph.tensor import Tensor
from graphjit.ops.basic import NoOp
from graphjit.ops.definition import Const
from graphjit.session.tasks import Flow, Task, Value, Version


@dataclass(eq=False)
class Stage:
    tasks: list[Task]
    inputs: list[Value] = field(default_factory=list)  # feeds, and outputs of earlier stages
    outputs: list[Value | None] = field(default_factory=list)
    commits: list[Version] = field(default_factory=list)
    splits: int = 0  # how many led to it
    is_loop: bool = False  # its one task is a loop that could not be lowered among the others
    # Of such a loop: inputs that give the rows of a buffer, and outputs that tell the rows needed.
    capacities: list[Tensor] = field(default_factory=list)

    @property
    def is_host(self) -> bool:
        return len(self.tasks) == 1 and self.tasks[0].op.definition.host is not None


def tensor_of(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else value.variable.outputs[0]


def name_of(value: Value) -> str:
    return value.name if isinstance(value, Tensor) else value.variable.name


def dtype_of(value: Value) -> DType:
    return tensor_of(value).dtype.base_dtype


def sizes_of(value: Value) -> Sizes:
    return tensor_of(value).sizes


def is_constant(value: Value) -> bool:
    return isinstance(value, Tensor) and value.op.definition is Const


def is_text(value: Value) -> bool:
    return dtype_of(value).numpy.kind == "O"


def stages_of(flow: Flow, fed: Sequence[Value]) -> list[Stage]:
    """Host ops run as early as they can, and all else as late, which keeps it in one program."""
    given, wanted = set(fed), [x for x in flow.results if x is not None]
    apart = {task for task in flow.tasks if runs_apart(task, given)}
    if not apart and not any(map(is_text, [*fed, *wanted])):
        return [Stage(flow.tasks, list(fed), flow.results, flow.commits)]
    # Level n is a program, and then the ops that run apart from it.
    levels: dict[Task, int] = {}
    for task in flow.tasks:
        hops = (levels[x] + (x in apart and task not in apart) for x in task.after)
        levels[task] = max(hops, default=0)
    last = max((levels[task] + 1 for task in apart), default=0)
    latest: dict[Task, int] = {}
    for task in reversed(flow.tasks):
        level = levels[task] if task in apart else latest.get(task, last)
        for earlier in task.after:
            latest[earlier] = min(level, latest.get(earlier, last))
    groups: list[list[list[Task]]] = [[[]] for _ in range(last + 1)]
    for task in flow.tasks:
        if task in apart:
            groups[levels[task]].append([task])
        else:
            groups[latest.get(task, last)][0].append(task)
    stages = [Stage(tasks) for level in groups for tasks in level]
    stages[-1].commits = flow.commits
    _connect(stages, given, wanted)
    return [stage for stage in stages if stage.outputs or stage.commits or _does_work(stage)]


def split(stage: Stage, needed: Iterable[Value]) -> tuple[Stage, Stage]:
    """A stage that computes the `needed` values, and one that takes them and does the rest."""
    makers = {value: task for task in stage.tasks for value in _made_by(task)}
    members, needed = set(stage.tasks), list(needed)
    roots = [makers[value] for value in needed if value in makers]
    if stage.splits > 8 and len(stage.tasks) > 128:
        # Peeling a long run of such values off one at a time would take quadratic time.
        roots, needed = stage.tasks[: len(stage.tasks) // 2], []
    early = set(ir.postorder(roots, lambda task: (x for x in task.after if x in members)))
    first = Stage([task for task in stage.tasks if task in early])
    second = Stage([task for task in stage.tasks if task not in early])
    second.outputs, second.commits = stage.outputs, stage.commits
    first.splits = second.splits = stage.splits + 1
    first.outputs = [value for value in needed if value not in makers]
    _connect([first, second], set(stage.inputs), [])
    return first, second


def set_apart(stage: Stage, loop: Task) -> list[Stage]:
    """Stages for what comes before a loop, for the loop, and for the rest."""
    members = set(stage.tasks)
    early = set(ir.postorder([loop], lambda task: (x for x in task.after if x in members)))
    before = Stage([task for task in stage.tasks if task in early and task is not loop])
    rest = Stage(
        [task for task in stage.tasks if task not in early], [], stage.outputs, stage.commits
    )
    stages = [before, Stage([loop], is_loop=True), rest]
    _connect(stages, set(stage.inputs), [])
    return stages if _does_work(before) else stages[1:]


def runs_apart(task: Task, fed: Collection[Value]) -> bool:
    """Host ops do, and so do ops on strings, which would keep a program from being compiled.

    So does a collective in a branch or a loop, where a program may compute in vain or twice.
    """
    definition = task.op.definition
    if definition.collective and (task.op.branch or task.op.loop):
        return True
    computed = [x for x in task.inputs if x in fed or not is_constant(x)]
    texts = definition is not Const and any(map(is_text, [*computed, *task.outputs]))
    return definition.host is not None or texts


def _does_work(stage: Stage) -> bool:
    return any(task.op.definition not in (Const, NoOp) for task in stage.tasks)


def _made_by(task: Task) -> list[Value]:
    """Constants aside: each stage that uses one has its own."""
    return [] if task.op.definition is Const else [*task.outputs, *task.writes.values()]


def _connect(stages: Sequence[Stage], given: Collection[Value], wanted: Iterable[Value]) -> None:
    """Fills in the inputs and outputs that carry values from stage to stage."""
    makers = {x: stage for stage in stages for task in stage.tasks for x in _made_by(task)}
    makers.update((x, stages[0]) for x in stages[0].outputs if x is not None)
    exported = set(stages[0].outputs)

    def export(value: Value, maker: Stage) -> None:
        if value not in exported and value not in given:
            exported.add(value)
            maker.outputs.append(value)

    for stage in stages:
        used = [x for task in stage.tasks for x in (*task.predicates, *task.inputs)]
        used += [*stage.commits, *(x for x in stage.outputs if x is not None)]
        for value in dict.fromkeys(used):
            if value in given or makers.get(value, stage) is not stage:
                stage.inputs.append(value)
                export(value, makers.get(value, stage))
    for value in wanted:
        if not is_constant(value):
            export(value, makers.get(value, stages[-1]))
