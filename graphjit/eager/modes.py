"""Switches between graph mode and eager mode, and between the behaviours of TensorFlow 1 and 2."""

from __future__ import annotations

from typing import Any

from graphjit.eager.execution import EagerGraph
from graphjit.eager.operators import compare_values
from graphjit.graph.graph import Graph, get_default_graph, get_global_graph, set_global_graph
from graphjit.graph.shapes import TensorShape
from graphjit.graph.tensor import Tensor

__all__ = [
    "disable_control_flow_v2",
    "disable_eager_execution",
    "disable_resource_variables",
    "disable_v2_behavior",
    "disable_v2_tensorshape",
    "enable_control_flow_v2",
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
    compare_values(Tensor)  # not sooner: it slows down the dicts of a graph's tensors a little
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


def enable_control_flow_v2() -> None:
    """There is one kind of control flow too."""


disable_resource_variables = enable_resource_variables
disable_control_flow_v2 = enable_control_flow_v2
