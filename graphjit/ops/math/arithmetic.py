"""Sums, products, powers and extremes of two numbers."""

# The rows of the tables refer to one another, in an order that mypy cannot follow.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, INEXACT, NUMBERS, REALS, SIGNED
from graphjit.graph.shapes import as_sizes, merge_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, basic, math
from graphjit.ops.axes import require_same_shape, widened
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.elementwise import elementwise
from graphjit.ops.math.complex_numbers import conjugate
from graphjit.ops.math.tables import binary, conjugated, operands, with_values
from graphjit.ops.slices import IndexedSlices

__all__ = [
    "accumulate_n", "add", "add_n", "atan2", "maximum", "minimum", "multiply", "multiply_no_nan",
    "polyval", "pow", "scalar_mul", "squared_difference", "subtract", "xdivy", "xlog1py", "xlogy",
]  # fmt: skip

_LONGEST_PRODUCT = 8  # the largest exponent that is multiplied out; each factor adds half an ulp


def zero_where_zero(guard: ir.Node, value: ir.Node) -> ir.Node:
    """`value`, but 0 where `guard` is, even if `value` is NaN there."""
    return ir.apply("select", ir.apply("equal", guard, 0), 0, value)


def _times(function: str) -> Callable[..., ir.Node]:
    """The lowering of `x * function(y)` that is 0 wherever `x` is."""
    return lambda ctx, x, y: zero_where_zero(x, ir.apply("multiply", x, ir.apply(function, y)))


def _squared_difference(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    difference = ir.apply("subtract", x, y)
    return ir.apply("multiply", difference, conjugate(difference))


def _squared_difference_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Any:
    scaled = 2 * grad * conjugated(x - y)
    return scaled, -scaled


def _power(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
    if y.dtype.kind == "i":
        message = "integers to negative integer powers are not allowed"
        ctx.check(ir.apply("less_equal", 0, y), message)
    known = ctx.known(y) if y.size == 1 and y.dtype.kind != "c" else None
    cheap = (
        None if known is None or known.dtype == object else _cheap_power(x, float(known.flat[0]))
    )
    if cheap is None:
        return ir.apply("power", x, y)
    return ir.broadcast_to(ir.cast(cheap, x.dtype), ir.broadcast_shapes(x.shape, y.shape))


def _cheap_power(x: ir.Node, exponent: float) -> ir.Node | None:
    """Products or a square root that agree with `power` at NaN, the infinities and both zeros."""
    x = widened(x)
    if exponent < 0:
        inverse = None if x.dtype.kind == "i" else _cheap_power(x, -exponent)
        return None if inverse is None else ir.apply("divide", 1, inverse)
    if exponent == 0.5:
        root = ir.apply("abs", ir.apply("sqrt", x))
        return ir.apply("select", ir.apply("equal", x, -np.inf), np.inf, root)
    if exponent not in range(_LONGEST_PRODUCT + 1):
        return None
    factors = [x] * int(exponent) or [ir.constant(1, x.dtype)]
    return reduce(partial(ir.apply, "multiply"), factors)


def _power_gradient(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Any:
    has_logarithm = math.not_equal(x, 0) if x.dtype.is_complex else x > 0
    logarithm = math.log(array.where_v2(has_logarithm, x, 1))
    return grad * y * pow(x, y - 1), grad * z * logarithm


def _routed(grad: Tensor, to_first: Tensor) -> tuple[Tensor, Tensor]:
    return array.where_v2(to_first, grad, 0), array.where_v2(to_first, 0, grad)


def _atan2_gradient(grad: Tensor, y: Tensor, x: Tensor, z: Tensor) -> Any:
    scaled = grad / (math.square(x) + math.square(y))
    return x * scaled, -y * scaled


def _nonzero(x: Tensor) -> Tensor:
    return math.cast(math.not_equal(x, 0), x.dtype)


_add = binary("AddV2", NUMBERS, "add", lambda grad, x, y, z: (grad, grad))
_join = binary("Add", NUMBERS | {dtypes.string}, "add", lambda grad, x, y, z: (grad, grad))
subtract = binary(
    "Sub", NUMBERS, "subtract", lambda grad, x, y, z: (grad, -grad), called="subtract"
)
multiply = binary(
    "Mul", NUMBERS, "multiply", lambda grad, x, y, z: (grad * y, grad * x), called="multiply"
)
multiply_no_nan = binary(
    "MulNoNan",
    INEXACT,
    lambda ctx, x, y: zero_where_zero(y, ir.apply("multiply", x, y)),
    lambda grad, x, y, z: (multiply_no_nan(grad, y), multiply_no_nan(x, grad)),
    called="multiply_no_nan",
)
pow = binary("Pow", INEXACT | SIGNED, _power, _power_gradient)
maximum = binary("Maximum", REALS, "maximum", lambda grad, x, y, z: _routed(grad, x >= y))
minimum = binary("Minimum", REALS, "minimum", lambda grad, x, y, z: _routed(grad, x <= y))
squared_difference = binary(
    "SquaredDifference", INEXACT | INDICES, _squared_difference, _squared_difference_gradient
)
xlogy = binary(
    "Xlogy",
    INEXACT,
    _times("log"),
    lambda grad, x, y, z: (grad * math.log(y), grad * xdivy(x, y)),
)
xlog1py = binary(
    "Xlog1py",
    INEXACT,
    _times("log1p"),
    lambda grad, x, y, z: (grad * math.log1p(y), grad * xdivy(x, y + 1)),
)
xdivy = binary(
    "Xdivy",
    INEXACT,
    lambda ctx, x, y: zero_where_zero(x, ir.apply("divide", x, y)),
    lambda grad, x, y, z: (grad * xdivy(_nonzero(x), y), grad * xdivy(-x, math.square(y))),
)
Atan2 = elementwise("Atan2", FLOATS, "atan2", _atan2_gradient, inputs="yx")


def _lower_add_n(ctx: Context, *terms: ir.Node) -> ir.Node:
    for term in terms[1:]:
        require_same_shape(terms[0].shape, term.shape)
    return reduce(partial(ir.apply, "add"), terms)


AddN = OpDef(
    "AddN",
    inputs={"*inputs": "T"},
    dtypes={"T": NUMBERS},
    shape=lambda *terms: reduce(merge_sizes, [term.sizes for term in terms]),
    lower=_lower_add_n,
    gradient=lambda op, grad: [grad] * len(op.inputs),
    takes_slices=True,
)


@composite("Add")
def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x + y`. Strings are joined."""
    x, y = (x, y) if isinstance(x, Operand) else operands(x, y)
    return (_join if x.dtype.base_dtype is dtypes.string else _add)(x, y, name)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`, in [-pi, pi]."""
    return Atan2(y, x, name=name)


def add_n(inputs: Sequence[Any], name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape."""
    if not inputs or not isinstance(inputs, Sequence):
        raise ValueError(f"add_n needs a list of at least one tensor, not {inputs!r}")
    if len(inputs) > 1:
        return AddN(*inputs, name=name)
    return basic.identity(inputs[0], name) if name else convert_to_tensor(inputs[0])


def accumulate_n(
    inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, which also checks the shape and the dtype that it is told to expect."""
    total = add_n(inputs, name)
    merge_sizes(total.sizes, as_sizes(shape))
    if tensor_dtype is not None and total.dtype.base_dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but the inputs are {total.dtype.name}")
    return total


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """`scalar * x`, which keeps IndexedSlices sparse."""
    scalar = convert_to_tensor(scalar, x.dtype, "scalar")
    if scalar.rank != 0:
        raise ValueError(f"scalar_mul needs a scalar, not shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return with_values(x, multiply(scalar, x.values, name))
    return multiply(scalar, x, name)


@composite("polyval")
def polyval(coeffs: Sequence[Any], x: Any, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, the highest power's first, at `x`."""
    x = convert_to_tensor(x, name="x")
    if not coeffs:
        return array.zeros_like(x, name=name)
    return reduce(lambda total, term: term + total * x, coeffs[1:], convert_to_tensor(coeffs[0]))
