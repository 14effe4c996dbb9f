"""Orders an assign that corrects a variable, as by clipping it, after the variable's update.

`run([train, w.assign(clip(w))])` is a race that TensorFlow survives, and Wasserstein GANs rely on
it. If the clip read the value at the start of the run, the assign would undo every training step.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Mapping

from graphjit.graph.tensor import Operation
from graphjit.ops.loops import variable_read_by
from graphjit.ops.state import Assign, CurrentValue, variable_behind

Sources = Mapping[Operation, list[Operation]]  # the ops that each op must follow, last op first


def order_corrections(sources: Sources) -> None:
    corrections = _corrections(sources)
    corrected: dict[Operation | None, list[Operation]] = {}  # each variable's updates, in order
    for variable, update, _ in corrections:
        corrected.setdefault(variable, []).append(update)
    visited: set[Operation] = set()  # by any walk, which keeps the time linear
    for _, update, assign in corrections:
        for reader in _made_since(update, assign, sources, visited):
            # One op may serve the corrections of several variables, as their joint norm does.
            for x in reader.inputs:
                updates = corrected.get(variable_read_by(x), [])
                if earlier := bisect(updates, reader.number, key=lambda op: op.number):
                    sources[reader].append(updates[earlier - 1])


def _corrections(sources: Sources) -> list[tuple[Operation, Operation, Operation]]:
    """Each variable, update and assign that corrects it, the earliest update first."""
    found = []
    latest: dict[Operation, Operation] = {}
    for op in reversed([*sources]):
        for index in op.definition.references:
            variable = variable_behind(op.inputs[index])
            update = latest.pop(variable, None)
            # An optimizer's own assign follows a CurrentValue.
            if op.definition is not Assign or (update and update.definition is CurrentValue):
                latest[variable] = op
            # A program that puts the assign after the update has chosen the order itself.
            elif update and all(x.number < update.number for x in op.controls):
                found.append((variable, update, op))
                latest[variable] = op  # a second correction must not undo the first
    return sorted(found, key=lambda correction: correction[1].number)


def _made_since(
    update: Operation, assign: Operation, sources: Sources, visited: set[Operation]
) -> list[Operation]:
    """The ops made after `update` that compute the value of `assign`."""
    found = [assign]
    for op in found:
        for maker in (x.op for x in op.inputs):
            if maker.number > update.number and maker in sources and maker not in visited:
                visited.add(maker)
                found.append(maker)
    return found[1:]
