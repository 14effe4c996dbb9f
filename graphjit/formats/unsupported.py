"""The stand-in for an imported op that cannot run here. Only a run that needs it fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from graphjit.errors import UnimplementedError
from graphjit.graph.dtypes import DType
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef


class Unsupported(OpDef):
    """Keeps its NodeDef, and the inputs that close a loop, so that it is exported as it came."""

    def __init__(
        self, node: Any, reason: str, types: Sequence[DType], back_edges: Sequence[str]
    ) -> None:
        self.node, self.reason, self.back_edges = node, reason, back_edges
        super().__init__(
            node.op,
            inputs={"*inputs": None},
            outputs=types,
            shape=lambda *inputs: [None] * len(types),
            lower=self._refuse,
            stateful=True,
            takes_absent=True,
        )

    def __post_init__(self) -> None:
        """It stays out of the catalogue."""

    def _refuse(self, ctx: Context, *inputs: Any) -> NoReturn:
        problem = f"this run needs an imported op that cannot run here: {self.reason}"
        raise ctx.error(f"{problem}. Feeding its outputs avoids it", UnimplementedError)
