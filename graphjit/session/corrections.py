"""Orders an assign that corrects a variable, as by clipping it, after the variable's update.

`run([train, w.assign(clip(w))])` is a race that TensorFlow survives, and Wasserstein GANs rely on
it. If the clip read the value at the start of the run, the assign would undo every training step.
"""

from __future__ import annotations

from collections.abc import Mapping

from graphjit.graph.tensor import Operation
from graphjit.ops.loops import variable_read_by
from graphjit.ops.state import Assign, CurrentValue, variable_behind

Sources = Mapping[Operation, list[Operation]]  # the ops that each op must follow, last op first


def order_corrections(sources: Sources) -> None:
    updates: dict[
        Operation, Operation
    ] = {}  # the latest of each variable, unless a plain assign followed
    visited: set[Operation] = set()  # by any walk, which keeps the time linear
    for op in reversed([*sources]):
        for index in op.definition.references:
            variable = variable_behind(op.inputs[index])
            update = updates.pop(variable, None)
            # An optimizer's own assign follows a CurrentValue.
            if op.definition is not Assign or (update and update.definition is CurrentValue):
                updates[variable] = op
            elif update:
                for reader in _made_since(update, op, sources, visited):
                    if variable in map(variable_read_by, reader.inputs):
                        sources[reader].append(update)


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
