"""The global step: the variable that counts a graph's training steps."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys
from graphjit.graph.tensor import Operand
from graphjit.ops.initializers import zeros_initializer
from graphjit.ops.variable_scopes import get_variable

__all__ = [
    "assert_global_step",
    "create_global_step",
    "get_global_step",
    "get_or_create_global_step",
    "global_step",
]


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """The step in the graph's collection, else the tensor named `global_step`, else None."""
    graph = graph or get_default_graph()
    try:
        steps = graph.get_collection(GraphKeys.GLOBAL_STEP)
        step, *others = steps or [graph.get_tensor_by_name("global_step:0")]
    except KeyError:
        return None
    assert_global_step(step)
    return None if others else step


def create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("The graph already has a global step")
    with graph.as_default():
        return get_variable(
            GraphKeys.GLOBAL_STEP,
            [],
            dtypes.int64,
            zeros_initializer(),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def assert_global_step(global_step_tensor: Any) -> None:
    step = global_step_tensor
    if not (isinstance(step, Operand) and step.dtype.is_integer and step.rank in (0, None)):
        raise TypeError(f"The global step must be an integer scalar, not {step!r}")
