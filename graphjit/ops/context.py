"""What an op can ask for while it is lowered to IR, or while it runs on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import InvalidArgumentError, OpError
from graphjit.graph.tensor import Operation
from graphjit.ir import primitives as prim


class Statics(ir.StaticValues):
    """Static values that can also tell, in constant time a node, whether there is one."""

    def __init__(self) -> None:
        super().__init__()
        self._is_static: dict[ir.Node, bool] = {}

    def has(self, root: ir.Node) -> bool:
        known = self._is_static
        for node in ir.postorder([root], lambda node: () if node in known else node.inputs):
            if node not in known:
                inputs = (known[x] for x in node.inputs)
                known[node] = node.primitive not in prim.DYNAMIC and all(inputs)
        return known[root]


class ValueNeeded(Exception):
    """An op cannot be lowered until the value of `node` is known."""

    def __init__(self, node: ir.Node) -> None:
        self.node = node


@dataclass
class HiddenState:
    """A value that one op keeps from run to run, in each session."""

    initial: Callable[[], Any]
    old: ir.Node
    new: ir.Node


class Context:
    """Given to `lower`. It collects the op's effects, which the session then puts in place."""

    is_run = True  # or else static values are being worked out, from made-up sizes

    def __init__(self, op: Operation, statics: Statics) -> None:
        self.op, self.error = op, op.error
        self.checks: list[ir.Node] = []
        self.writes: dict[int, ir.Node] = {}
        self.states: dict[str, HiddenState] = {}
        self._statics = statics

    def static(self, node: ir.Node) -> ir.Array:
        """The value of `node`, of dtype `object` where it holds symbolic extents.

        If a feed or a computation decides it, the session obtains it and lowers the op again.
        """
        if not self._statics.has(node):
            raise ValueNeeded(node)
        return self._statics.of(node)

    def known(self, node: ir.Node) -> ir.Array | None:
        """`static`, but None where the value does not come for free."""
        return self._statics.of(node) if self._statics.has(node) else None

    def extents(self, node: ir.Node) -> ir.Shape:
        """The elements of `node`, still symbolic: for sizes, offsets and paddings."""
        return tuple(self.static(node).ravel().tolist())

    def extent(self, node: ir.Node) -> ir.Extent:
        extents = self.extents(node)
        if len(extents) != 1:
            raise ir.ShapeError(f"expected a scalar, but got shape {ir.show_shape(node.shape)}")
        return extents[0]

    def bound(self, node: ir.Node) -> ir.Extent:
        """An extent that is no less than the scalar `node`, on any trip of the loops around."""
        return self.extent(node)

    def integers(self, node: ir.Node) -> tuple[int, ...]:
        """The elements of `node`, to which the program is then specialised: for axes."""
        return tuple(map(int, self.extents(node)))

    def integer(self, node: ir.Node) -> int:
        return int(self.extent(node))

    def check(
        self,
        ok: ir.Node,
        message: str | Callable[..., str],
        *details: ir.Node,
        kind: type[OpError] = InvalidArgumentError,
    ) -> None:
        """Fails the run unless all of `ok` holds. `message(ok, *details)` is given arrays."""
        op = self.op

        def error(*arrays: ir.Array) -> Exception:
            return op.error(message if isinstance(message, str) else message(*arrays), kind)

        self.checks.append(ir.check(ok, error, *details))

    def write(self, index: int, value: ir.Node) -> ir.Node:
        """Makes `value` the new value of the variable that is input `index`, and returns it."""
        self.writes[index] = value
        return value

    def state(self, name: str, initial: Callable[[], Any]) -> ir.Node:
        """A value private to this op. In each session it starts as the NumPy value `initial()`."""
        if name not in self.states:
            example = np.asarray(initial())
            node = ir.parameter(f"{self.op.name}/{name}", example.shape, example.dtype)
            self.states[name] = HiddenState(initial, node, node)
        return self.states[name].new

    def set_state(self, name: str, value: ir.Node) -> None:
        self.states[name].new = value


class HostContext:
    """Given to `host`. `state` is private to the op, and starts empty in each session."""

    def __init__(self, op: Operation) -> None:
        self.op, self.error = op, op.error
        self.state: dict[str, Any] = {}
        self.shared: Any = None  # the session's, for an op that runs other parts of the graph
