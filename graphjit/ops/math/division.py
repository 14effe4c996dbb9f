"""The quotients and remainders: true, floored and truncated."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, INEXACT, NUMBERS, REALS
from graphjit.graph.tensor import Tensor
from graphjit.ir.functions import is_float
from graphjit.ops import math
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.math.arithmetic import zero_where_zero
from graphjit.ops.math.tables import binary, operands

__all__ = [
    "div", "div_no_nan", "divide", "divide_no_nan", "floor_div", "floordiv", "floormod", "mod",
    "realdiv", "truediv", "truncatediv", "truncatemod",
]  # fmt: skip


def _check_divisor(ctx: Context, x: ir.Node, y: ir.Node) -> None:
    if y.dtype.kind in "iu" and x.size:
        ctx.check(ir.apply("not_equal", y, 0), "integer division by zero")


def _quotient(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    _check_divisor(ctx, x, y)
    return ir.apply("truncate_divide" if x.dtype.kind in "iu" else "divide", x, y)


def _real_quotient(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    if x.dtype.kind in "iu":
        raise ctx.error(f"cannot divide {x.dtype.name}; use tf.truediv or tf.floordiv")
    return ir.apply("divide", x, y)


def _remainder(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    _check_divisor(ctx, x, y)
    return ir.apply("remainder", x, y)


def _rounded_up(remainder: ir.Node, y: ir.Node) -> ir.Node:
    """Where truncating differs from flooring: the remainder's sign is not the divisor's."""
    signed = ir.apply("select", ir.apply("less", y, 0), ir.apply("negative", remainder), remainder)
    return ir.apply("less", signed, 0)


def _floor_divide(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    quotient = _quotient(ctx, x, y)
    if is_float(x.dtype):
        return ir.apply("floor", quotient)
    remainder = ir.apply("subtract", x, ir.apply("multiply", quotient, y))
    return ir.apply("subtract", quotient, ir.cast(_rounded_up(remainder, y), x.dtype))


def _floor_remainder(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    divisor = ctx.known(y) if x.dtype.kind == "i" and not y.rank else None
    if divisor is not None and divisor > 0:
        # Flipping the bits of a negative number makes the division unsigned, which is shorter.
        sign = ir.apply("shift_right", x, 8 * x.dtype.itemsize - 1)
        flipped = ir.apply("and", ir.apply("xor", x, sign), np.iinfo(x.dtype).max)
        rest = ir.apply("remainder", flipped, y)
        return ir.apply("add", ir.apply("xor", rest, sign), ir.apply("and", y, sign))
    remainder = _remainder(ctx, x, y)
    return ir.apply("select", _rounded_up(remainder, y), ir.apply("add", remainder, y), remainder)


def _truncate_divide(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    quotient = _quotient(ctx, x, y)
    if not is_float(x.dtype):
        return quotient
    negative = ir.apply("less", quotient, 0)
    return ir.apply("select", negative, ir.apply("ceil", quotient), ir.apply("floor", quotient))


realdiv = binary(
    "RealDiv",
    NUMBERS,
    _real_quotient,
    lambda grad, x, y, z: (grad / y, grad * (-z / y)),
    called="realdiv",
)
_div_no_nan = binary(
    "DivNoNan",
    INEXACT,
    lambda ctx, x, y: zero_where_zero(y, ir.apply("divide", x, y)),
    lambda grad, x, y, z: (div_no_nan(grad, y), grad * div_no_nan(-z, y)),
)
floor_div = binary("FloorDiv", REALS, _floor_divide)
floormod = mod = binary(
    "FloorMod",
    REALS,
    _floor_remainder,
    lambda grad, x, y, z: (grad, -grad * (x // y)),
    called="floormod",
)
truncatediv = binary("TruncateDiv", REALS, _truncate_divide, called="truncatediv")
truncatemod = binary(
    "TruncateMod",
    FLOATS | INDICES,
    _remainder,
    lambda grad, x, y, z: (grad, -grad * truncatediv(x, y)),
    called="truncatemod",
)


@composite("truediv")
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 3's `x / y`: integers are first cast to a float that is wide enough."""
    x, y = operands(x, y)
    if x.dtype.is_integer:
        dtype = dtypes.float32 if x.dtype.size < 4 else dtypes.float64
        x, y = math.cast(x, dtype), math.cast(y, dtype)
    return realdiv(x, y, name)


divide = truediv


@composite("div")
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's `x / y`: the quotient of integers is floored."""
    x, y = operands(x, y)
    return (floor_div if x.dtype.is_integer else realdiv)(x, y, name)


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    return floor_div(x, y, name or "floordiv")


def div_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, but 0 where `y` is."""
    return _div_no_nan(x, y, name or "div_no_nan")


divide_no_nan = div_no_nan
