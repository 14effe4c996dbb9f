"""The elementary functions of one number: powers, exponentials, angles and rounding."""

# The rows of the tables refer to one another, in an order that mypy cannot follow.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INEXACT, NUMBERS, SIGNED
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import widened
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.math.tables import is_sparse, unary, with_values

__all__ = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "exp", "expm1",
    "floor", "is_finite", "is_inf", "is_nan", "log", "log1p", "log_sigmoid", "negative",
    "reciprocal", "reciprocal_no_nan", "rint", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh",
    "sqrt", "square", "tan", "tanh",
]  # fmt: skip


def _sign(ctx: Context, x: ir.Node) -> ir.Node:
    if x.dtype.kind == "c":
        unit = ir.apply("divide", x, ir.cast(ir.apply("abs", x), x.dtype))
        return ir.apply("select", ir.apply("equal", x, 0), x, unit)
    not_positive = ir.apply("select", ir.apply("less", x, 0), -1, x)  # keeps 0 and NaN
    return ir.apply("select", ir.apply("less", 0, x), 1, not_positive)


def _sign_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Only a complex sign varies, and only across its own direction."""
    if not x.dtype.is_complex:
        return array.zeros_like(x)
    return math.div_no_nan(math.complex(0, math.imag(y * grad)), x)


def _rsqrt(ctx: Context, x: ir.Node) -> ir.Node:
    return ir.cast(ir.apply("divide", 1, ir.apply("sqrt", widened(x))), x.dtype)


def _log_sigmoid(ctx: Context, x: ir.Node) -> ir.Node:
    wide = widened(x)
    tail = ir.apply("log1p", ir.apply("exp", ir.apply("negative", ir.apply("abs", wide))))
    return ir.cast(ir.apply("subtract", ir.apply("minimum", wide, 0), tail), x.dtype)


def finite(x: ir.Node) -> ir.Node:
    return ir.apply("less", ir.apply("abs", x), np.inf)


negative = unary(
    "Neg", INEXACT | SIGNED, "negative", lambda grad, x, y: -grad, called="negative", sparse=True
)
sign = unary("Sign", INEXACT | SIGNED, _sign, _sign_gradient, sparse=True)
_abs = unary("Abs", FLOATS | SIGNED, "abs", lambda grad, x, y: grad * sign(x))
square = unary(
    "Square",
    NUMBERS,
    lambda ctx, x: ir.apply("multiply", x, x),
    lambda grad, x, y: grad * (x + x),
    sparse=True,
)
reciprocal = unary(
    "Reciprocal", INEXACT, lambda ctx, x: ir.apply("divide", 1, x), lambda grad, x, y: -grad * y * y
)
sqrt = unary("Sqrt", INEXACT, "sqrt", lambda grad, x, y: 0.5 * grad / y, sparse=True)
rsqrt = unary("Rsqrt", INEXACT, _rsqrt, lambda grad, x, y: -0.5 * (grad * y) * square(y))

exp = unary("Exp", INEXACT, "exp", lambda grad, x, y: grad * y)
expm1 = unary("Expm1", INEXACT, "expm1", lambda grad, x, y: grad * exp(x))
log = unary("Log", INEXACT, "log", lambda grad, x, y: grad / x)
log1p = unary("Log1p", INEXACT, "log1p", lambda grad, x, y: grad / (1 + x))
sigmoid = unary("Sigmoid", INEXACT, "sigmoid", lambda grad, x, y: grad * y * (1 - y))
log_sigmoid = unary("LogSigmoid", FLOATS, _log_sigmoid, lambda grad, x, y: grad * sigmoid(-x))

sin = unary("Sin", INEXACT, "sin", lambda grad, x, y: grad * cos(x))
cos = unary("Cos", INEXACT, "cos", lambda grad, x, y: -grad * sin(x))
tan = unary("Tan", INEXACT, "tan", lambda grad, x, y: grad * (1 + square(y)))
asin = unary("Asin", INEXACT, "asin", lambda grad, x, y: grad * rsqrt(1 - square(x)))
acos = unary("Acos", INEXACT, "acos", lambda grad, x, y: -grad * rsqrt(1 - square(x)))
atan = unary("Atan", INEXACT, "atan", lambda grad, x, y: grad / (1 + square(x)))
sinh = unary("Sinh", INEXACT, "sinh", lambda grad, x, y: grad * cosh(x))
cosh = unary("Cosh", INEXACT, "cosh", lambda grad, x, y: grad * sinh(x))
tanh = unary("Tanh", INEXACT, "tanh", lambda grad, x, y: grad * (1 - square(y)), sparse=True)
asinh = unary("Asinh", INEXACT, "asinh", lambda grad, x, y: grad / cosh(y))
acosh = unary("Acosh", INEXACT, "acosh", lambda grad, x, y: grad / sinh(y))
atanh = unary("Atanh", INEXACT, "atanh", lambda grad, x, y: grad / (1 - square(x)))

floor = unary("Floor", FLOATS, "floor")
ceil = unary("Ceil", FLOATS, "ceil")
rint = unary("Rint", FLOATS, "rint")
_round = unary("Round", FLOATS, "rint")

is_finite = unary("IsFinite", FLOATS, lambda ctx, x: finite(x), output=dtypes.bool)
is_nan = unary("IsNan", FLOATS, lambda ctx, x: ir.apply("not_equal", x, x), output=dtypes.bool)
is_inf = unary(
    "IsInf",
    FLOATS,
    lambda ctx, x: ir.apply("equal", ir.apply("abs", x), np.inf),
    output=dtypes.bool,
)


@composite("Abs")
def abs(x: Any, name: str | None = None) -> Tensor:
    """The absolute value; of a complex number, its modulus."""
    if is_sparse(x):
        return with_values(x, abs(x.values, name))  # type: ignore[no-any-return]
    x = convert_to_tensor(x, name="x")
    return math.complex_numbers.modulus(x, name) if x.dtype.is_complex else _abs(x, name)


def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest integer, and the even one at a tie."""
    tensor = convert_to_tensor(x, name="x")
    return tensor if tensor.dtype.is_integer else _round(tensor, name)


@composite("reciprocal_no_nan")
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 where `x` is."""
    return math.div_no_nan(1, convert_to_tensor(x, name="x"), name)
