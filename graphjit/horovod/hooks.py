"""The hook that broadcasts the variables of a monitored session."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.graph.tensor import Operation
from graphjit.horovod.broadcasting import broadcast_global_variables
from graphjit.train.hooks import SessionRunHook


class BroadcastGlobalVariablesHook(SessionRunHook):
    """Starts every rank from the variables that `root_rank` initialised or restored."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank, self.device = root_rank, device
        self.bcast_op: Operation | None = None

    def begin(self) -> None:
        if self.bcast_op is None or self.bcast_op.graph is not tf.get_default_graph():
            self.bcast_op = broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self.bcast_op)
