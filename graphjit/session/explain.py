"""`Session.explain`: what a run would compile, found without running any of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import OpError
from graphjit.graph.shapes import element_count
from graphjit.graph.tensor import Operation
from graphjit.ir.devices import CPU
from graphjit.runtime.explanation import Explanation
from graphjit.session.compiling import explain_program
from graphjit.session.engine import holds_text, is_interpreted
from graphjit.session.lowering import Lowered, SplitNeeded, lower
from graphjit.session.placement import Placer
from graphjit.session.plan import Plan
from graphjit.session.stages import Stage, tensor_of
from graphjit.session.store import Store
from graphjit.session.tasks import Value


class RunExplanation:
    """The stages of a run. It prints as a table of kernels and the ops that each fuses."""

    def __init__(self, stages: Sequence[tuple[str, Explanation | None]]) -> None:
        self._stages = stages
        programs = [explanation for _, explanation in stages if explanation]
        self.ir = "\n\n".join(each.ir for each in programs)
        self.plan = "\n\n".join(each.plan for each in programs)
        self.source = "\n\n".join(each.source for each in programs)
        self.kernels = [kernel for each in programs for kernel in each.kernels]

    def __repr__(self) -> str:
        if [heading for heading, _ in self._stages] == ["compiled"]:
            return repr(self._stages[0][1])
        return "\n".join(
            f"stage {number}: {heading}" + (f"\n{explanation}" if explanation else "")
            for number, (heading, explanation) in enumerate(self._stages, 1)
        )


def explain(plan: Plan, arrays: Sequence[ir.Array], store: Store, placer: Placer) -> RunExplanation:
    values = dict(zip(plan.fed, arrays, strict=True))
    return RunExplanation(list(_stages(plan, values, store, placer)))


def _stages(
    plan: Plan, values: dict[Any, Any], store: Store, placer: Placer
) -> Iterator[tuple[str, Explanation | None]]:
    """Stand-ins of the right shapes take the place of what earlier stages would give."""

    def shape_of(variable: Operation) -> Any:
        return store.shape_of(variable) or _full_shape(variable.outputs[0])

    pending = plan.stages[::-1]
    while pending:
        stage = pending.pop()
        if stage.is_host:
            op = stage.tasks[0].op
            shapes = {y: _full_shape(y) for y in op.outputs if y not in values}
            values.update((y, _stand_in(y, s)) for y, s in shapes.items() if s is not None)
            yield f"{op.type} {op.name!r}, in Python", None
            continue
        if stage.is_loop:
            yield f"the loop {stage.tasks[0].op.name!r}, whose program depends on its run", None
            return
        specialised: set[Value] = set()
        lowered = None
        try:
            if all(x in values for x in stage.inputs):
                lowered = lower(stage, [values[x] for x in stage.inputs], specialised, shape_of)
        except SplitNeeded as need:
            pending += need.stages[::-1]
            continue
        except OpError:
            if specialised <= set(plan.fed):
                raise
        if lowered is None or not specialised <= set(plan.fed):
            yield "this and any later stages depend on the values computed so far", None
            return
        values.update(_outputs(stage, lowered))
        program = lowered.program
        if is_interpreted(program, plan.budget):
            yield "interpreted", None if holds_text(program) else Explanation.on_cpu(program)
            continue
        device_of = placer.place(program, stage.tasks)
        for device, explanation in explain_program(program, device_of):
            where = "" if device == CPU and not device_of else f" for {placer.name_of(device)}"
            yield f"compiled{where}", explanation


def _outputs(stage: Stage, lowered: Lowered) -> Iterator[tuple[Any, Any]]:
    for value, index in zip(stage.outputs, lowered.results, strict=True):
        if value is None or index is None:
            yield value, None
        else:
            shape = lowered.program.outputs[index].shape
            yield value, _stand_in(value, tuple(map(ir.first_value, shape)))


def _full_shape(value: Value) -> Any:
    sizes = tensor_of(value).sizes
    return None if element_count(sizes) is None else sizes


def _stand_in(value: Value, shape: tuple[int, ...]) -> ir.Array:
    return np.broadcast_to(np.zeros((), tensor_of(value).dtype.numpy), shape)
