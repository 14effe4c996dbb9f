"""Ops that fail a run: `Assert` and `check_numerics`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.basic import with_dependencies
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import Const, OpDef, convert_to_tensor

__all__ = ["Assert", "check_numerics", "verify_tensor_all_finite"]


def _summary(value: ir.Array, count: int) -> str:
    items = value.ravel()[: None if count < 0 else count]
    words = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]
    return f"[{' '.join(map(str, words))}{'...' * (len(items) < value.size)}]"


def _lower_assert(ctx: Context, condition: ir.Node, *data: ir.Node, summarize: int) -> None:
    if not ir.equal(condition.size, 1):
        raise ir.ShapeError(f"the condition must be a scalar, not {ir.show_shape(condition.shape)}")
    # Fixed texts stay out of the program, since a program that holds strings is not compiled.
    fixed = [x.op.attrs["value"] if x.op.definition is Const else None for x in ctx.op.inputs[1:]]

    def message(ok: ir.Array, *computed: ir.Array) -> str:
        rest = iter(computed)
        values = [next(rest) if value is None else value for value in fixed]
        return f"assertion failed: {' '.join(_summary(value, summarize) for value in values)}"

    details = [node for node, value in zip(data, fixed, strict=True) if value is None]
    ctx.check(condition, message, *details)


def _lower_check_numerics(ctx: Context, x: ir.Node, *, message: str) -> ir.Node:
    def describe(ok: ir.Array, values: ir.Array) -> str:
        tests = {"Inf": np.isinf, "NaN": np.isnan}
        found = " and ".join(name for name, test in tests.items() if test(values).any())
        return f"{message} : Tensor had {found} values"

    ctx.check(ir.apply("less", ir.apply("abs", x), np.inf), describe, x)
    return x


AssertOp = OpDef(
    "Assert",
    inputs={"condition": dtypes.bool, "*data": None},
    outputs=(),
    lower=_lower_assert,
    stateful=True,
)
CheckNumerics = OpDef(
    "CheckNumerics",
    inputs={"tensor": "T"},
    dtypes={"T": dtypes.FLOATS},
    lower=_lower_check_numerics,
    gradient=lambda op, grad: check_numerics(grad, f"In the gradient: {op.attrs['message']}"),
)


@composite("Assert")
def Assert(
    condition: Any, data: Iterable[Any], summarize: int | None = None, name: str | None = None
) -> Operation:
    """An op that raises InvalidArgumentError, showing `data`, unless `condition` holds."""
    return AssertOp.operation(condition, *data, summarize=3 if summarize is None else summarize)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor`, or an InvalidArgumentError if it holds a NaN or an infinity."""
    return CheckNumerics(tensor, message=message, name=name)


@composite("VerifyFinite", x="t", message="msg")
def verify_tensor_all_finite(t: Any = None, msg: str = "", name: str | None = None) -> Any:
    t = convert_to_tensor(t, name="x")
    return with_dependencies([check_numerics(t, msg)], t)
