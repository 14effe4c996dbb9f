"""Switches between graph mode and eager mode, and between the behaviours of TensorFlow 1 and 2."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from graphjit.eager.execution import EagerGraph
from graphjit.graph.graph import Graph, get_default_graph, get_global_graph, set_global_graph
from graphjit.graph.shapes import TensorShape, broadcast_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.graph.values import EagerTensor, Valued
from graphjit.ops import array, math
from graphjit.ops.basic import constant
from graphjit.ops.definition import convert_to_tensor

__all__ = [
    "disable_eager_execution",
    "disable_resource_variables",
    "disable_v2_behavior",
    "disable_v2_tensorshape",
    "enable_eager_execution",
    "enable_resource_variables",
    "enable_v2_behavior",
    "enable_v2_tensorshape",
    "executing_eagerly",
    "executing_eagerly_outside_functions",
]


def executing_eagerly() -> bool:
    return get_default_graph().eager


def executing_eagerly_outside_functions() -> bool:
    graph = get_default_graph()
    return graph.eager or graph.tracing


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> None:
    """From now on, ops outside any `Graph.as_default()` run at once. No option changes results."""
    graph = get_global_graph()
    if graph.eager:
        return
    if graph.version:
        raise ValueError("tf.enable_eager_execution must be called before any op is made")
    _compare_values(Tensor)  # not sooner: it slows down the dicts of a graph's tensors a little
    set_global_graph(EagerGraph())


def disable_eager_execution() -> None:
    if get_global_graph().eager:
        set_global_graph(Graph())


def enable_v2_tensorshape() -> None:
    TensorShape.plain = True


def disable_v2_tensorshape() -> None:
    TensorShape.plain = False


def enable_v2_behavior() -> None:
    enable_eager_execution()
    enable_v2_tensorshape()


def disable_v2_behavior() -> None:
    disable_eager_execution()
    disable_v2_tensorshape()


def enable_resource_variables() -> None:
    """There is one kind of variable in a graph, whose reads and writes never race."""


disable_resource_variables = enable_resource_variables


def _comparison(op: Callable[..., Tensor], otherwise: bool) -> Callable[[Any, Any], Any]:
    def compare(x: Any, y: Any) -> Any:
        graph = get_default_graph()
        if y is None or not (graph.tracing or (graph.eager and isinstance(x, Valued))):
            return NotImplemented
        try:
            broadcast_sizes(x.sizes, (y := convert_to_tensor(y, _dtype_for(y, x))).sizes)
        except ValueError:  # TensorFlow compares what cannot be broadcast as a whole
            return constant(otherwise)
        return op(x, y)

    return compare


def _dtype_for(value: Any, like: Operand) -> Any:
    return None if isinstance(value, Operand) else like.dtype


def _compare_values(kind: Any) -> None:
    """Makes `==` elementwise, eagerly and in a tf.function. Hashes stay those of identity."""
    kind.__eq__, kind.__ne__ = _comparison(math.equal, False), _comparison(math.not_equal, True)


def _subscript(x: EagerTensor, key: Any) -> Tensor:
    """Rows are picked in every step of a training loop, and no two keys would share a kernel."""
    graph = get_default_graph()
    plain = type(key) is int or (
        type(key) is slice and {type(key.start), type(key.stop), type(key.step)} <= _BOUNDS
    )
    if plain and graph.eager and not x.borrowed:
        tapes: Any = graph.scopes.observers
        if not any(tape.follows(x) for tape in tapes):
            with suppress(IndexError, ValueError):  # the op has the message
                return EagerTensor(x.array[key, ...], x.dtype)
    return array.subscript(x, key)


_BOUNDS = {int, type(None)}

_compare_values(Valued)
EagerTensor.__getitem__ = _subscript  # type: ignore[assignment, method-assign]
