"""The graph that a tf.function is traced into, and the parts of it that are called eagerly."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.eager.execution import EagerGraph, EagerOperation
from graphjit.eager.order import Reads
from graphjit.eager.signatures import blank_like
from graphjit.eager.variables import EagerVariable, end_loans, loans
from graphjit.graph.graph import Graph
from graphjit.graph.scopes import GraphKeys
from graphjit.graph.tensor import Operation, Tensor
from graphjit.graph.values import EagerTensor, kind_of
from graphjit.ops.backward import backpropagate, is_differentiable
from graphjit.ops.basic import group, identity, placeholder
from graphjit.ops.control import inside, merge
from graphjit.ops.definition import Const, OpDef
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.state import VariableV2
from graphjit.session.session import session_on_host


class TraceGraph(Graph):
    """Eager tensors join it as constants, and eager variables as variables that share storage."""

    tracing = True

    def __init__(self, outer: EagerGraph) -> None:
        super().__init__()
        self.outer, self.seed = outer, outer.seed
        self.variables: dict[EagerVariable, Tensor] = {}
        self.arguments: dict[Tensor, ir.Array] = {}  # of the call that is being traced
        self.made_variables = False
        self._collections[GraphKeys.GLOBAL_STEP] = outer.get_collection_ref(GraphKeys.GLOBAL_STEP)
        self._reads = Reads()
        self.scopes.observers, self.scopes.creators = (self._reads,), outer.scopes.creators
        self.session = session_on_host(self)
        self.store = self.session._shared.store
        outer.stores.add(self.store)

    @contextmanager
    def init_scope(self) -> Iterator[None]:
        with self.outer.as_default(), self.outer.init_scope():
            yield

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The libraries' private tables, such as that of `get_variable`, outlive a trace."""
        return Graph.get_collection_ref(self.outer if isinstance(name, tuple) else self, name)

    def reference_to(self, variable: EagerVariable) -> Tensor:
        if variable not in self.variables:
            with self.control_dependencies(None):
                name = self._unused(variable.op.name) + "/"
                reference = VariableV2(dtype=variable.dtype, shape=variable.sizes, name=name)
            reference.variable, self.variables[variable] = variable, reference
            self.store.adopt(reference.op, variable.array)
        return self.variables[variable]

    def read(self, variable: EagerVariable) -> Tensor:
        site = self.scopes.loop
        with self.scopes.set(branch=None, loop=None):
            read = identity(self.reference_to(variable), name="ReadVariableOp")
        self._reads.add(read.op, site)
        return read

    def first_value(self, initial: Tensor) -> ir.Array:
        """The value of a new variable, which is needed while the function is still being traced."""
        self.made_variables = True
        needed = ir.postorder([initial.op], lambda op: [*op.controls, *(x.op for x in op.inputs)])
        if initial.op.branch or initial.op.loop or any(op.definition.references for op in needed):
            raise ValueError(
                "The initial value of a variable cannot depend on a branch, a loop or a write of "
                "the tf.function that makes it. Pass a function that makes the value"
            )
        feeds = {x: value for x, value in self.arguments.items() if x.op in needed}
        return np.asarray(self.session.run(initial, feeds), initial.dtype.numpy)


class Subgraph:
    """Computes some tensors of a trace from others. To a tape, a call of it is one op."""

    def __init__(
        self,
        graph: TraceGraph,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        effects: Iterable[Operation] = (),
        captures: Sequence[tuple[Any, Tensor]] = (),
    ) -> None:
        """`captures` are the eager values that it uses, each with the tensor that stands for it."""
        self.graph, self.inputs, self.outputs = graph, inputs, outputs
        self._effects, self._captures = list(effects), captures
        with graph.as_default():
            self._fetches: list[Any] = [*outputs, group(self._effects)] if effects else [*outputs]
        self._kinds = [_describe(y) for y in outputs]
        self._run = graph.session.run
        variables = [x for x, _ in captures if isinstance(x, EagerVariable)]
        self._written = variables if effects else []
        self._resizable = [x for x in variables if not x.shape.is_fully_defined()]
        self._differentiable = any(map(is_differentiable, outputs))
        self._saving: dict[tuple[bool, ...], tuple[Subgraph, list[Tensor]]] = {}
        self._backward: dict[Any, tuple[Subgraph, list[Any]]] = {}

    def call(self, graph: EagerGraph, arguments: Sequence[Any]) -> list[Tensor]:
        tapes: Any = graph.scopes.observers
        if tapes and self._differentiable:
            sources = [*arguments, *(x for x, _ in self._captures)]
            wanted = tuple([any(tape.follows(x) for tape in tapes) for x in sources])
            if any(wanted):
                return self._call_on_tape(graph, arguments, sources, wanted)
        return self.run(arguments)

    def run(self, arguments: Sequence[EagerTensor]) -> list[Tensor]:
        if loans and self._written:
            end_loans(*self._written)
        feeds = {x: argument.array for x, argument in zip(self.inputs, arguments, strict=True)}
        results = self._run_resizing(feeds) if self._resizable else self._run(self._fetches, feeds)
        return [
            EagerTensor(np.asarray(result, storage), dtype, kind)
            for result, (storage, dtype, kind) in zip(results, self._kinds, strict=False)
        ]

    def _run_resizing(self, feeds: dict[Tensor, ir.Array]) -> Any:
        """A variable that changes its shape moves, whether this or other code changes it."""
        store, references = self.graph.store, self.graph.variables
        for variable in self._resizable:
            store.adopt(references[variable].op, variable.array)
        results = self._run(self._fetches, feeds)
        for variable in self._resizable:
            if (value := store.arrays[references[variable].op]) is not variable.array:
                variable.write(value)
        return results

    # Gradients. The backward ops join the same graph, and are fed the values that they use.

    def _call_on_tape(
        self, graph: EagerGraph, arguments: Any, sources: list[Any], wanted: tuple[bool, ...]
    ) -> list[Tensor]:
        if wanted not in self._saving:
            self._saving[wanted] = self._that_saves(wanted)
        forward, saved = self._saving[wanted]
        results = forward.run(arguments)

        def gradient(op: Operation, *grads: Any) -> list[Any]:
            given = tuple(grad is not None for grad in grads)
            if (wanted, given) not in self._backward:
                self._backward[wanted, given] = self._backward_for(saved, wanted, given)
            backward, structure = self._backward[wanted, given]
            seeds = [grad for grad in grads if grad is not None]
            values = iter(backward.call(graph, [*arguments, *results[len(self.outputs) :], *seeds]))
            return [None if like is None else _rebuilt(like, values) for like in structure]

        graph.show(EagerOperation(_call_of(gradient), sources, {}, results))
        return results[: len(self.outputs)]

    def _gradients(
        self, ys: Sequence[Tensor], wanted: Sequence[bool]
    ) -> tuple[list[Tensor], list[Any]]:
        """A placeholder for the gradient at each of `ys`, and the gradient at each source."""
        sources = [*self.inputs, *(x for _, x in self._captures)]
        with self.graph.as_default(), self.graph.name_scope("gradients"):
            seeds = [placeholder(y.dtype, y.sizes) for y in ys]
            chosen = [x for x, want in zip(sources, wanted, strict=True) if want]
            grads = iter(backpropagate(list(zip(ys, seeds, strict=True)), chosen, set(sources)))
        return seeds, [next(grads) if want else None for want in wanted]

    def _that_saves(self, wanted: Sequence[bool]) -> tuple[Subgraph, list[Tensor]]:
        """This with further outputs, and the forward tensors whose values those are."""
        first_new, given = self.graph.version, set(self.inputs)
        _, grads = self._gradients(list(filter(is_differentiable, self.outputs)), wanted)

        def is_saved(x: Tensor) -> bool:
            """A branch has no values once it is left, so all but its draws are computed again."""
            forward = x.op.number < first_new and x.op.definition not in (Const, VariableV2)
            lasts = x.op.branch is None or x.op.definition.stateful
            return forward and lasts and self.graph.is_feedable(x)

        def needs(x: Tensor) -> Sequence[Tensor]:
            if x in given or is_saved(x):
                return ()
            sides = x.op.branch.chain() if x.op.branch else []
            return [*x.op.inputs, *(side.predicate for side in sides)]

        reached = ir.postorder(_tensors_of(grads), needs)
        saved = [x for x in reached if is_saved(x) and x not in given]
        with self.graph.as_default():
            outputs = [*self.outputs, *map(_out_of_branches, saved)]
        return Subgraph(self.graph, self.inputs, outputs, self._effects, self._captures), saved

    def _backward_for(
        self, saved: list[Tensor], wanted: Sequence[bool], given: Sequence[bool]
    ) -> tuple[Subgraph, list[Any]]:
        ys = [y for y, has in zip([*self.outputs, *saved], given, strict=True) if has]
        seeds, grads = self._gradients(ys, wanted)
        with self.graph.as_default():
            outputs = [identity(x) for x in _tensors_of(grads)]
        constants = [(x, tensor) for x, tensor in self._captures if isinstance(x, EagerTensor)]
        return Subgraph(self.graph, [*self.inputs, *saved, *seeds], outputs, (), constants), grads


def _describe(y: Tensor) -> tuple[Any, Any, str | None]:
    dtype = y.dtype.base_dtype
    return dtype.numpy, dtype, kind_of(dtype.name, y.sizes) if y.shape.is_fully_defined() else None


def _call_of(gradient: Any) -> Any:
    definition = copy.copy(_Call)
    definition.gradient = gradient
    return definition


_Call = OpDef("PartitionedCall", takes_none=True)


def _tensors_of(grads: Iterable[Any]) -> list[Tensor]:
    parts = (x._components() if isinstance(x, IndexedSlices) else [x] for x in grads)
    return [x for tensors in parts for x in tensors if x is not None]


def _rebuilt(like: Any, values: Iterator[Tensor]) -> Any:
    if isinstance(like, IndexedSlices):
        return like._from_components([next(values) for _ in like._components()])
    return next(values)


def _out_of_branches(x: Tensor) -> Tensor:
    """`x` where its branch is taken, and zeros where it is not."""
    x = x if x.op.branch else identity(x)
    while (side := x.op.branch) is not None:
        with inside(side.parent):
            nothing = blank_like(x)
            x = merge(side.predicate, *((x, nothing) if side.sense else (nothing, x)))
    return x
