"""Ops that are linear in one input. Their gradients follow from their lowerings.

The gradient of a linear map is its adjoint, and the adjoint of a chain of IR nodes is the chain of
their adjoints, backwards. So slices, pads, tiles, gathers and sums need no gradient code, whatever
is unknown of their shapes when the graph is built.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from graphjit import ir
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir import primitives as prim
from graphjit.ops.axes import spliced, without, zeros
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef


@dataclass(eq=False, kw_only=True)
class LinearOp(OpDef):
    """Also defines the op `adjoint(grad, *inputs, **attrs)`, whose own gradient is this op."""

    operand: int = 0  # the input in which it is linear; the adjoint needs just its shape

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gradient = self.gradient or self._gradient
        self.adjoint = OpDef(
            f"{self.type}Adjoint",
            inputs={"grad": self.output, **self.inputs},
            output=self.output,
            shape=lambda grad, *inputs, **attrs: inputs[self.operand].sizes,
            lower=self._lower_adjoint,
            gradient=self._adjoint_gradient,
        )

    def _gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        return [*[None] * self.operand, self.adjoint(grad, *op.inputs, **op.attrs)]

    def _adjoint_gradient(self, op: Operation, grad: Tensor) -> Tensor:
        return self(*spliced(op.inputs[1:], self.operand, grad), **op.attrs)

    def _lower_adjoint(
        self, ctx: Context, grad: ir.Node, *inputs: ir.Node, **attrs: Any
    ) -> ir.Node:
        assert self.lower is not None
        x = ir.parameter("operand", inputs[self.operand].shape, grad.dtype)
        y = self.lower(ctx, *spliced(inputs, self.operand, x), **attrs)
        return _pull_back(ir.broadcast_to(grad, y.shape), y, x, set(inputs))


def _pull_back(grad: ir.Node, y: ir.Node, x: ir.Node, fixed: Collection[ir.Node]) -> ir.Node:
    """Applies to `grad` the adjoint of the map from `x` to `y`, which also reads `fixed`."""
    nodes = ir.postorder([y], lambda node: () if node in fixed else node.inputs)
    varying = {x}
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    grads = {y: grad}
    for node in reversed(nodes):
        for index, source in enumerate(node.inputs):
            if source in varying:
                part = _ADJOINTS[node.primitive.name](grads[node], node, index)
                grads[source] = ir.apply("add", grads[source], part) if source in grads else part
    return grads[x] if x in grads else zeros(x.shape, x.dtype)


def _of_view(grad: ir.Node, node: ir.Node, index: int) -> ir.Node:
    """A sum over the axes that repeat, then a pad if the rest is a slice, else a spread."""
    shape, start = node.inputs[0].shape, node.params["start"]
    repeating = [axis for axis, move in enumerate(node.params["moves"]) if not move]
    grad, moves = ir.reduce("add", grad, repeating), without(node.params["moves"], repeating)
    steps = dict(move[0] for move in moves if len(move) == 1)
    if len(steps) < len(moves) or any(step not in (1, -1) for step in steps.values()):
        return ir.spread(grad, shape, moves, start)
    grad = ir.transpose(grad, [list(steps).index(axis) for axis in sorted(steps)])
    lengths = dict(zip(sorted(steps), grad.shape, strict=True))
    axes = range(len(shape))
    block = tuple(lengths.get(axis, 1) for axis in axes)
    backwards = [axis for axis in steps if steps[axis] == -1]
    grad = ir.reverse(ir.expand(grad, block, without(axes, steps)), backwards)
    before = tuple(start[axis] - (block[axis] - 1 if axis in backwards else 0) for axis in axes)
    after = tuple(shape[axis] - before[axis] - block[axis] for axis in axes)
    return ir.pad(grad, before, after, zeros((), grad.dtype))


def _of_spread(grad: ir.Node, node: ir.Node, index: int) -> ir.Node:
    return ir.view(grad, node.inputs[0].shape, node.params["moves"], node.params["start"])


def _of_concat(grad: ir.Node, node: ir.Node, index: int) -> ir.Node:
    axis, start = node.params["axis"], node.params["starts"][index]
    return ir.narrow(grad, axis, start, node.inputs[index].shape[axis])


def _of_gather(grad: ir.Node, node: ir.Node, index: int) -> ir.Node:
    x, *indices = node.inputs
    return ir.scatter("add", zeros(x.shape, x.dtype), grad, *indices)


def _of_elementwise(grad: ir.Node, node: ir.Node, index: int) -> ir.Node:
    """Casts, products, quotients and selections between it and zero are their own adjoints."""
    if node.params["function"] in ("add", "subtract"):
        return ir.apply("negative", grad) if index and node.params["function"] != "add" else grad
    if node.params["function"] == "cast":
        return ir.cast(grad, node.inputs[0].dtype)
    return ir.apply(node.params["function"], *spliced(node.inputs, index, grad))


_ADJOINTS: dict[str, Callable[[ir.Node, ir.Node, int], ir.Node]] = {
    prim.view.name: _of_view,
    prim.spread.name: _of_spread,
    prim.concat.name: _of_concat,
    prim.gather.name: _of_gather,
    prim.elementwise.name: _of_elementwise,
    prim.reshape.name: lambda grad, y, _: ir.reshape(grad, y.inputs[0].shape),
    prim.pad.name: lambda grad, y, _: ir.strided(grad, y.params["before"], y.inputs[0].shape),
    prim.reduce.name: lambda grad, y, _: ir.expand(grad, y.inputs[0].shape, y.params["axes"]),
    prim.scatter.name: lambda grad, y, _: ir.gather(grad, *y.inputs[2:]),  # that adds to zeros
}
