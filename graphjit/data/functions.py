"""The functions that `map` and its kin are given: traced once, and then compiled as any run is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.data.readers import Element
from graphjit.data.structure import Structured, stored
from graphjit.eager import conversion
from graphjit.eager.order import ProgramOrder
from graphjit.eager.traces import Subgraph, TraceGraph
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Operation, Tensor
from graphjit.graph.values import EagerTensor
from graphjit.ops.basic import placeholder
from graphjit.ops.context import HostContext
from graphjit.ops.definition import Const
from graphjit.ops.state import VariableV2, is_snapshot
from graphjit.session import deadlines
from graphjit.session.plan import Plan


class Function:
    """Its ops join the default graph, with a placeholder for each tensor of an element.

    The outer tensors that it `captures` are computed once, with the dataset. It reads variables
    afresh for each element.
    """

    def __init__(
        self, function: Callable[..., Any], dataset: Structured, finish: Callable[[Any], Any]
    ) -> None:
        """`finish` turns what `function` returns into a structure of tensors."""
        if not callable(function):
            raise TypeError(f"Expected a function of the dataset's elements, not {function!r}")
        with self._tracing():
            first = get_default_graph().version
            self.inputs = [placeholder(x.dtype, x.shape, "args") for x in dataset._specs]
            element = dataset._element(self.inputs)
            arguments = element if type(element) is tuple else (element,)
            try:
                self.returned = function(*arguments)
            except TypeError:  # as from an `if` on a tensor; few need AutoGraph, which is slow
                self.returned = conversion.call(function, arguments, {})
            self.results = finish(self.returned)
            self.outputs = stored(self.results)
        self.captures = _captured(self.outputs, first)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        graph = get_default_graph()
        with graph.control_dependencies(None), graph.name_scope("function"), graph.own_op_seeds():
            yield

    def bound(self, ctx: HostContext, captured: Sequence[ir.Array]) -> Callable[[Element], Element]:
        if "call" not in ctx.state:
            ctx.state["call"] = Call(ctx.shared, self.outputs, [*self.inputs, *self.captures])
        call: Call = ctx.state["call"]
        return (lambda element: call((*element, *captured))) if captured else call


class EagerFunction(Function):
    """Eager mode has no graph to join, so it is traced as a tf.function is."""

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        outer: Any = get_default_graph()
        self._graph, self._order = graph, order = TraceGraph(outer), ProgramOrder()
        with graph.as_default(), graph.scopes.set(observers=(order,)):
            yield

    def bound(self, ctx: HostContext, captured: Sequence[ir.Array]) -> Callable[[Element], Element]:
        graph, types = self._graph, [x.dtype for x in self.inputs]
        variables = list(graph.variables.items())
        body = Subgraph(graph, self.inputs, self.outputs, self._order.effects, variables)

        def call(element: Element) -> Element:
            pairs = zip(element, types, strict=True)
            results: Any = body.run([EagerTensor(np.asarray(x, t.numpy), t) for x, t in pairs])
            return [y.array if y.array.ndim else y.array[()] for y in results]

        return call


def traced(
    function: Callable[..., Any], dataset: Structured, finish: Callable[[Any], Any]
) -> Function:
    return (EagerFunction if get_default_graph().eager else Function)(function, dataset, finish)


def _captured(outputs: Sequence[Tensor], first: int) -> list[Tensor]:
    """What `outputs` need from the ops before number `first`, except constants and variables."""

    def inner(tensors: Sequence[Tensor]) -> list[Operation]:
        return [x.op for x in tensors if x.op.number >= first]

    def sources(op: Operation) -> list[Operation]:
        return [*inner(op.inputs), *(x for x in op.controls if x.number >= first)]

    used = [*outputs, *(x for op in ir.postorder(inner(outputs), sources) for x in op.inputs)]
    outer = dict.fromkeys(x for x in used if x.op.number < first)
    return [
        x for x in outer if x.op.definition not in (Const, VariableV2) and not is_snapshot(x.op)
    ]


class Call:
    """Computes `outputs` from values for `inputs`, in the session that `shared` belongs to."""

    def __init__(self, shared: Any, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        self._plan, self._store = Plan(outputs, inputs, shared, on_host=True), shared.store
        self._keys = tuple(range(len(inputs)))
        self._latest: tuple[Any, int] = (None, 0)  # a native step, and the store's moves then

    def __call__(self, values: Element) -> Element:
        deadlines.check()
        feeds, (step, moves) = dict(enumerate(values)), self._latest
        results: Element = step(feeds) if step and moves == self._store.moves else NotImplemented
        if results is NotImplemented:
            moves = self._store.moves
            results, step = self._plan.run(self._keys, feeds, False)
            self._latest = step, moves
        return results
