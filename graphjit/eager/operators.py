"""The operators that eager mode changes: `==`, `!=`, and the subscripts of eager tensors."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from graphjit.graph.graph import get_default_graph
from graphjit.graph.shapes import broadcast_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.graph.values import EagerTensor, Valued
from graphjit.ops import array, math
from graphjit.ops.basic import constant
from graphjit.ops.definition import convert_to_tensor

_BOUNDS = {int, type(None)}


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


def compare_values(kind: Any) -> None:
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


compare_values(Valued)
EagerTensor.__getitem__ = _subscript  # type: ignore[assignment, method-assign]
