"""Makes the ops of a tf.function act in the order in which they were written."""

from __future__ import annotations

import bisect
from collections import defaultdict

from graphjit.graph.tensor import Operation
from graphjit.ops.loops import Loop, While
from graphjit.ops.state import variable_behind


class ProgramOrder:
    """Observes new ops, and adds the control edges that a graph's author would have to."""

    def __init__(self, home: Loop | None = None) -> None:
        """`home` is the loop around the whole function."""
        self.effects: list[Operation] = []  # what must run, though no result needs it
        self._home = home
        self._last_write: dict[Operation, Operation] = {}  # by variable
        self._last_action: Operation | None = None  # an op that prints, asserts or calls Python

    def observe(self, op: Operation) -> None:
        definition, loop = op.definition, op.attrs["loop"] if op.definition is While else None
        variables = [variable_behind(x) for x in op.inputs if x.dtype._is_ref_dtype]
        written = (
            loop.written if loop else [variables[n] for n in range(len(definition.references))]
        )
        acts = definition.stateful and (definition.host is not None or not op.outputs)
        after = [self._last_write.get(variable) for variable in variables]
        after += [self._last_action] * acts
        if op.graph.tracing and not loop:
            # The author's edges add no order, and a gradient that followed them would act again.
            for control in op.controls:
                self._keep(control)
            op.controls = ()
        # The edges into a loop's body are already those of the loop.
        if not loop and any(after):
            op.controls = tuple(dict.fromkeys([*op.controls, *filter(None, after)]))
        self._last_write.update(dict.fromkeys(written, op))
        if acts or (loop and self._last_action and self._last_action.loop is loop):
            self._last_action = op
        if written or acts or (loop and loop.effects):
            self._keep(op)

    def _keep(self, op: Operation) -> None:
        (self.effects if op.loop is self._home or op.loop is None else op.loop.effects).append(op)


class Reads:
    """Keeps each read of a variable outside branches, and outside loops that do not write it.

    A gradient can then be given the value that was read, and needs no copy for each trip.
    """

    def __init__(self) -> None:
        self._writing: defaultdict[Operation, set[Loop]] = defaultdict(set)  # by variable
        self._reads: defaultdict[Operation, list[tuple[Operation, list[Loop]]]] = defaultdict(list)

    def add(self, read: Operation, site: Loop | None) -> None:
        """`read` is in no loop or branch yet, and was asked for in `site`."""
        variable = read.inputs[0].op
        if site is not None:
            self._reads[variable].append((read, _chain(site)))
            self._place(variable, read, _chain(site))

    def observe(self, op: Operation) -> None:
        for index in op.definition.references if op.loop else ():
            variable = variable_behind(op.inputs[index])
            self._writing[variable].update(_chain(op.loop))
            for read, sites in self._reads[variable]:
                self._place(variable, read, sites)

    def _place(self, variable: Operation, read: Operation, sites: list[Loop]) -> None:
        loop = next((site for site in sites if site in self._writing[variable]), None)
        if loop is not None and loop is not read.loop:
            if read.loop is not None:
                read.loop.ops.remove(read)
            read.loop, read.branch = loop, loop.ops[0].branch
            bisect.insort(loop.ops, read, key=lambda op: op.number)


def _chain(loop: Loop | None) -> list[Loop]:
    """The loop and those around it, innermost first."""
    return [] if loop is None else [loop, *_chain(loop.parent)]
