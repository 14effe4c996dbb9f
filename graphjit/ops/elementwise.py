"""Defines an op that applies a scalar function to broadcast operands, from one row of a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from graphjit import ir
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes, broadcast_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.definition import OpDef, TypeRule, no_gradient


def broadcast_shape(*inputs: Tensor, **attrs: Any) -> Sizes:
    return reduce(broadcast_sizes, [x.sizes for x in inputs])


def elementwise(
    type: str,
    dtypes: frozenset[DType],
    lower: str | Callable[..., ir.Node],
    gradient: Callable[..., Any] | None = None,
    *,
    inputs: Sequence[str] = ("x",),
    output: TypeRule = "T",
) -> OpDef:
    """`lower` names a scalar function of the IR, or is `lower(ctx, *nodes, **attrs)`.

    `gradient(grad, *inputs, output, **attrs)` gives a tensor (or None) for each input, shaped as
    the output. Without it, no gradient flows through the op.
    """

    def backward(op: Operation, grad: Tensor) -> Any:
        assert gradient is not None
        grads = gradient(grad, *op.inputs, op.outputs[0], **op.attrs)
        if len(inputs) == 1:
            return grads
        pairs = zip(grads, op.inputs, strict=True)
        return [None if each is None else array.sum_like(each, x) for each, x in pairs]

    return OpDef(
        type,
        inputs=dict.fromkeys(inputs, "T"),
        dtypes={"T": dtypes},
        output=output,
        shape=broadcast_shape,
        lower=lower if callable(lower) else lambda ctx, *nodes: ir.apply(lower, *nodes),
        gradient=backward if gradient else no_gradient,
    )
