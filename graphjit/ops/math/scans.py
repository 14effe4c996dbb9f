"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.dtypes import FLOATS, INDICES, NUMBERS
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.functions import identity_of
from graphjit.ops import array, math
from graphjit.ops.axes import normal_axis, spliced
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef
from graphjit.ops.math.tables import conjugated, published

__all__ = ["cumprod", "cumsum", "cumulative_logsumexp"]


def _lowering(function: str) -> Callable[..., ir.Node]:
    def lower(ctx: Context, x: ir.Node, axis: ir.Node, *, exclusive: bool, reverse: bool) -> Any:
        along = normal_axis(ctx.integer(axis), x.rank)
        flipped = [along] if reverse else []
        x, none = ir.reverse(x, flipped), (0,) * x.rank
        if exclusive:
            first = ir.constant(identity_of(function, x.dtype))
            x = ir.strided(ir.pad(x, spliced(none, along, 1), none, first), none, x.shape)
        return ir.reverse(ir.scan(function, x, along), flipped)

    return lower


def _running_logsumexp(
    ctx: HostContext, x: ir.Array, axis: ir.Array, *, exclusive: bool, reverse: bool
) -> ir.Array:
    along, step = normal_axis(int(axis), x.ndim), -1 if reverse else 1
    rows = np.moveaxis(x, along, 0)[::step].astype(np.float64)
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], -np.inf), rows[:-1]])
    with np.errstate(all="ignore"):
        return np.moveaxis(np.logaddexp.accumulate(rows)[::step], 0, along)


def _other_way(scan: Callable[..., Tensor], op: Operation, x: Tensor) -> Tensor:
    return scan(x, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"])


def _product_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Divides each factor out of its products. The first zero is replaced by a one instead."""
    x, axis = conjugated(op.inputs[0]), op.inputs[1]
    is_zero = math.equal(x, 0)
    zeros_before = cumsum(math.to_int32(is_zero), axis, True, op.attrs["reverse"])
    first_zero = is_zero & math.equal(zeros_before, 0)
    without_zero = cumprod(array.where_v2(first_zero, 1, x), axis, **op.attrs)
    divided = math.div_no_nan(_other_way(cumsum, op, grad * conjugated(op.outputs[0])), x)
    return array.where_v2(first_zero, _other_way(cumsum, op, grad * without_zero), divided)


def _logsumexp_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Sums the positive and the negative gradients apart, each through its logarithm."""

    def positive_part(grad: Tensor) -> Tensor:
        logarithm = math.log(array.where_v2(grad > 0, grad, 1)) - op.outputs[0]
        terms = array.where_v2(grad > 0, logarithm, grad.dtype.min)
        return math.exp(_other_way(cumulative_logsumexp, op, terms) + op.inputs[0])

    return positive_part(grad) - positive_part(-grad)


def _scan(type: str, dtypes: Any, **rules: Any) -> Callable[..., Tensor]:
    inputs = {"x": "T", "axis": "Tidx"}
    op = OpDef(type, inputs=inputs, dtypes={"T": dtypes, "Tidx": INDICES}, **rules)

    def scan(
        x: Any,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return op(x, axis, exclusive=bool(exclusive), reverse=bool(reverse), name=name)

    return published(scan, op)


cumsum: Callable[..., Tensor] = _scan(
    "Cumsum",
    NUMBERS,
    lower=_lowering("add"),
    gradient=lambda op, grad: _other_way(cumsum, op, grad),
)
cumprod = _scan("Cumprod", NUMBERS, lower=_lowering("multiply"), gradient=_product_gradient)
cumulative_logsumexp = _scan(
    "CumulativeLogsumexp", FLOATS, host=_running_logsumexp, gradient=_logsumexp_gradient
)
