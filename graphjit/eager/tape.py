"""GradientTape. It records eager ops, and the ops of a graph too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from graphjit.graph import nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import CompositeTensor, Operand, Operation, Tensor
from graphjit.ops import array
from graphjit.ops.backward import (
    Gradient,
    add_gradients,
    backpropagate,
    input_gradients,
    is_differentiable,
)
from graphjit.ops.gradients import UnconnectedGradients, filled_in, seed_for
from graphjit.ops.slices import convert_to_tensor_or_indexed_slices
from graphjit.ops.variables import Variable

__all__ = ["GradientTape"]


class GradientTape:
    """Records the ops that depend on what it watches, to differentiate them afterwards."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._graph = get_default_graph()
        self._recording = False
        self.reset()

    def reset(self) -> None:
        """Forgets all that was watched and recorded."""
        self._ops: list[Operation] = []
        self._followed: set[Operand] = set()  # what is watched, and what depends on that
        self._variables: set[Variable] = set()
        self._used = False

    def __enter__(self) -> Self:
        if self._recording:
            raise ValueError("The tape is recording already")
        self._graph, self._recording, self._used = get_default_graph(), True, False
        self._graph.scopes.observers += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        scopes, self._recording = self._graph.scopes, False
        scopes.observers = tuple([tape for tape in scopes.observers if tape is not self])

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        if not self._recording:
            raise RuntimeError("The tape is not recording")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, tensor: Any) -> None:
        for x in nest.flatten(tensor):
            if isinstance(x, Variable):
                self._variables.add(x)
            elif isinstance(x, CompositeTensor):
                self._followed.update(x._components())
            elif isinstance(x, Tensor):
                self._followed.add(_source(x))
            else:
                raise ValueError(f"A tape watches tensors and variables, not {x!r}")

    def watched_variables(self) -> tuple[Variable, ...]:
        return tuple(sorted(self._variables, key=lambda variable: variable.number))

    def follows(self, x: Operand) -> bool:
        """Whether an op that uses `x` is recorded."""
        if (variable := x.variable) is not None:
            if self._watches_variables and variable.trainable:
                self._variables.add(variable)
            if variable in self._variables:
                self._followed.add(x)
        return x in self._followed

    def observe(self, op: Operation) -> None:
        for x in op.inputs:
            if x.variable is not None:
                self.follows(x)
        if not self._followed.isdisjoint(op.inputs):
            self._ops.append(op)
            self._followed.update(filter(is_differentiable, op.outputs))

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = UnconnectedGradients.NONE,
    ) -> Any:
        """The derivative of the sum of `target` with respect to `sources`, in their structure."""
        if self._used:
            raise RuntimeError("A tape gives one set of gradients, unless it is persistent")
        if target is None:
            raise TypeError("`target` must be a tensor or a structure of tensors, not None")
        if self._recording and not self._persistent:
            self.__exit__()
        flat = nest.flatten(sources)
        grads = self._gradients(self._seeds(target, output_gradients), list(map(_source, flat)))
        if not self._persistent:
            self._ops, self._followed, self._used = [], set(), True
        return nest.pack_sequence_as(sources, filled_in(grads, flat, unconnected_gradients))

    def _seeds(self, target: Any, output_gradients: Any) -> list[tuple[Tensor, Gradient]]:
        ys = [_source(y) for y in nest.flatten(target)]
        given = [None] * len(ys) if output_gradients is None else nest.flatten(output_gradients)
        if len(given) != len(ys):
            raise ValueError(f"There are {len(given)} output_gradients for {len(ys)} targets")
        pairs = zip(ys, given, strict=True)
        return [(y, seed_for(y, grad)) for y, grad in pairs if self.follows(y)]

    def _gradients(self, seeds: list[tuple[Tensor, Gradient]], sources: list[Tensor]) -> list[Any]:
        watched = {x for x in sources if self.follows(x)}
        if self._graph.eager:
            grads = _play_back(self._ops, seeds, watched)
        else:
            grads = dict(
                zip(watched, backpropagate(seeds, [*watched], _Off(self._ops)), strict=True)
            )
        return [grads.get(x) for x in sources]

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target`: its shape, then that of the source."""
        flat = nest.flatten(sources)
        pairs = zip(self._columns(target, 0, flat, unconnected_gradients), flat, strict=True)
        shape = array.shape(target)
        results = [
            None if rows is None else array.reshape(rows, array.concat([shape, array.shape(x)], 0))
            for rows, x in pairs
        ]
        return nest.pack_sequence_as(sources, results)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` with respect to the same row of `source`."""
        target.shape[:1].assert_is_compatible_with(source.shape.with_rank_at_least(2)[:1])
        (rows,) = self._columns(target, 1, [source], unconnected_gradients)
        shape = array.concat([array.shape(target), array.shape(source)[1:]], 0)
        return array.zeros(shape, source.dtype) if rows is None else array.reshape(rows, shape)

    def _columns(self, target: Any, axis: int, sources: list[Any], unconnected: str) -> list[Any]:
        """For each source, the gradients of the elements from `axis` on, stacked along it."""
        shape = target.shape[axis:]
        if (count := shape.num_elements()) is None:
            raise NotImplementedError(f"A Jacobian needs the static shape of {target!r}")
        persistent, recording = self._persistent, self._recording
        self.__exit__()
        rows = []
        for place in range(count):
            self._persistent = persistent or place < count - 1
            seed = array.reshape(array.one_hot(place, count, dtype=target.dtype), shape)
            rows.append(self.gradient(target, sources, seed, unconnected))
        if persistent and recording:
            self.__enter__()
        return [None if x[0] is None else array.stack(x, axis) for x in zip(*rows, strict=True)]


def _source(x: Any) -> Any:
    """What stands for `x` among the inputs of ops."""
    if isinstance(x, Variable):
        return x._as_graph_element()
    if not isinstance(x, Operand):
        raise TypeError(f"A tape differentiates tensors and variables, not {x!r}")
    return x._as_tensor()


class _Off:
    """The tensors of a graph that a tape did not see made."""

    def __init__(self, recorded: Sequence[Operation]) -> None:
        self._recorded = set(recorded)

    def __contains__(self, x: Any) -> bool:
        return x.op not in self._recorded


def _play_back(
    ops: Sequence[Operation], seeds: list[tuple[Tensor, Gradient]], sources: set[Tensor]
) -> dict[Tensor, Any]:
    """The backward walk over eager ops, which are in order already and have no branches."""
    influenced, between = set(filter(is_differentiable, sources)), []
    for op in ops:
        if not influenced.isdisjoint(op.inputs):
            between.append(op)
            influenced.update(op.outputs)
    totals: dict[Tensor, Gradient] = {}

    def add(x: Tensor, grad: Gradient) -> None:
        totals[x] = add_gradients([totals[x], grad]) if x in totals else grad

    for y, grad in seeds:
        add(y, grad)
    for op in reversed(between):
        grads = [totals.get(y) if y in sources else totals.pop(y, None) for y in op.outputs]
        if any([grad is not None for grad in grads]):
            for x, grad in zip(op.inputs, input_gradients(op, grads, influenced), strict=False):
                if grad is not None and x in influenced and is_differentiable(x):
                    add(x, convert_to_tensor_or_indexed_slices(grad))
    return {x: totals.get(x) for x in sources}
