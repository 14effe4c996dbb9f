"""The op that a loader runs once the variables are restored."""

from __future__ import annotations

from typing import Any

from graphjit.graph.scopes import control_dependencies
from graphjit.graph.tensor import Operation
from graphjit.ops.basic import group
from graphjit.ops.variables import global_variables_initializer
from graphjit.train.scaffold import Scaffold


def main_op() -> Operation:
    """Initializes all the variables and tables."""
    return group(global_variables_initializer(), Scaffold.default_local_init_op())


def main_op_with_restore(restore_op_name: Any) -> Operation:
    with control_dependencies([main_op()]):
        return group(restore_op_name)
