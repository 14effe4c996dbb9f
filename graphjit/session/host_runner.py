"""Runs an op in Python, between the programs of a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Branch
from graphjit.session import deadlines, numerics
from graphjit.session.shared import Shared, Values, look_up
from graphjit.session.stages import Stage, is_constant, tensor_of
from graphjit.session.tasks import Value


class HostRunner:
    def __init__(self, stage: Stage, shared: Shared) -> None:
        self.stage, self._shared = stage, shared
        op = self._op = stage.tasks[0].op
        self._inputs = [(x, _constant_in(x)) for x in stage.tasks[0].inputs]
        self._context = shared.store.host(op)
        self._context.shared = shared
        if shared.placer:
            shared.placer.log(stage.tasks, is_on_host=True)
        self._host: Callable[..., Any] = partial(op.definition.host, **op.attrs)
        is_source = op.definition.stateful and not any(x.dtype.is_floating for x in op.inputs)
        if op.outputs and not is_source:
            self._host = np.errstate(all="ignore")(self._host)  # an iterator has no time for it
        if numerics.is_enabled():
            self._host = numerics.checking(op, self._host)
        self._outputs = [(y, y.dtype.numpy, y.value_index) for y in op.outputs]
        # An op that only names a resource gives the same one for the life of the session.
        self._names_resource = not op.inputs and [y.dtype for y in op.outputs] == [dtypes.resource]
        self._resource: ir.Array | None = None

    def run(self, values: Values) -> tuple[()]:
        op, arrays = self._op, []
        if op.branch and not is_taken(op.branch, values):
            for y in op.outputs:
                values.setdefault(y, None)
            return ()
        if self._resource is not None:
            values.setdefault(op.outputs[0], self._resource)
            return ()
        for value, constant in self._inputs:
            array = values.get(value, constant)
            arrays.append(array if type(array) is np.ndarray else self._input(value, values))
        try:
            results = op.definition.listed(self._host(self._context, *arrays))
        except ir.ShapeError as error:
            raise op.error(str(error)) from None
        deadlines.check()
        for y, dtype, position in self._outputs:
            if y not in values:  # a feed wins
                values[y] = np.asarray(results[position], dtype, "C")
        if self._names_resource:
            self._resource = results[0]
        return ()

    def _input(self, value: Value, values: Values) -> ir.Array:
        array = look_up(value, values, self._shared)
        if array is None:
            raise self._op.error("an input was made in a branch that did not run")
        return array


def _constant_in(value: Value) -> ir.Array | None:
    return tensor_of(value).op.attrs["value"] if is_constant(value) else None


def is_taken(branch: Branch | None, values: Values) -> bool:
    return branch is None or all(values[x.predicate] == x.sense for x in branch.chain())
