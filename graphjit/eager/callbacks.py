"""`tf.py_function`: Python on eager tensors, as a differentiable op of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphjit.eager.execution import EagerGraph
from graphjit.eager.tape import GradientTape
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Tensor
from graphjit.ops.backward import is_differentiable
from graphjit.ops.callbacks import py_func
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.gradients import custom_gradient


def py_function(
    func: Callable[..., Any], inp: Sequence[Any], Tout: Any, name: str | None = None
) -> Any:
    """Calls `func` eagerly when the op runs. In a graph, its gradient calls `func` once more."""
    is_list = isinstance(Tout, list | tuple)
    types = [as_dtype(x).base_dtype for x in (Tout if is_list else [Tout])]
    inputs = [convert_to_tensor(x) for x in inp]

    def forward(*xs: Tensor) -> list[Tensor]:
        returned = func(*xs)
        results = returned if is_list and isinstance(returned, list | tuple) else [returned]
        pairs = zip(results, types, strict=bool(types))
        return [convert_to_tensor(y, dtype) for y, dtype in pairs]

    def backward(*operands: Tensor) -> Any:
        xs, grads = list(operands[: len(inputs)]), list(operands[len(inputs) :])
        with GradientTape() as tape:
            tape.watch(xs)
            ys = forward(*xs)
        return tape.gradient(ys, list(filter(is_differentiable, xs)), grads, "zero")

    @custom_gradient
    def in_graph(*xs: Tensor) -> Any:
        def gradient(*grads: Tensor) -> list[Tensor | None]:
            wanted = [x.dtype.base_dtype for x in xs if is_differentiable(x)]
            found = iter(_eagerly(backward, [*xs, *grads], wanted))
            return [next(found) if is_differentiable(x) else None for x in xs]

        return _eagerly(forward, xs, types, name), gradient

    if get_default_graph().eager:
        outputs = forward(*inputs)
    else:
        outputs = in_graph(*inputs) if types else _eagerly(forward, inputs, types, name)
    return outputs if is_list else outputs[0]


def _eagerly(
    function: Callable[..., Any], inputs: Any, types: list[DType], name: str | None = None
) -> Any:
    """The op that calls `function` in eager mode."""
    graph = getattr(get_default_graph(), "outer", None) or EagerGraph()

    def call(*arrays: Any) -> list[Any]:
        with graph.as_default(), graph.scopes.set(observers=()):
            return [y.array for y in function(*map(convert_to_tensor, arrays))]

    return py_func(call, inputs, types, name=name)
