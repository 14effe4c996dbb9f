"""The logarithm, and what is made from it: powers and the inverse hyperbolic functions."""

from __future__ import annotations

import math

from graphjit.codegen.arithmetic import abs_, fma, rint, select, sqrt
from graphjit.codegen.lanes import FLOAT32, FLOAT64, Lanes, alike, builtin
from graphjit.codegen.vector_math.exponential import LN2, exp
from graphjit.codegen.vector_math.floats import (
    mantissa_and_exponent,
    polynomial,
    unless_tiny,
    with_sign_of,
)
from graphjit.codegen.vector_math.integers import integer_power
from graphjit.codegen.vector_math.libm import by_libm

# (2 * atanh(s) - 2 * s) / s ** 3 in powers of s ** 2, for |s| <= 0.2.
ATANH = {
    FLOAT32: (0.6666695, 0.3995771, 0.30362606),
    FLOAT64: (
        0.6666666666667271,
        0.39999999996160573,
        0.2857142939544244,
        0.22222138491427243,
        0.1818635641920876,
        0.15250182521454303,
        0.1536823260648027,
    ),
}
HUGE = 2.0**60  # 1 is lost beside it, yet float32 can square it


@builtin
def log(x: Lanes) -> Lanes:
    # log(m) is 2 * atanh(s), and 2 * s is f - s * f, where the larger term is exact.
    mantissa, exponent = mantissa_and_exponent(x)
    f = mantissa - 1
    s = f / (mantissa + 1)
    square = s * s
    return fma(exponent, LN2, fma(s, fma(square, polynomial(square, ATANH[x.dtype]), -f), f))


@builtin
def log1p(x: Lanes) -> Lanes:
    total = x + 1
    lost = x - (total - 1)
    return unless_tiny(x, log(total) + select(abs_(lost) > 0, lost / total, 0))


@builtin
def power(a: Lanes, b: Lanes) -> Lanes:
    x, y = alike(a, b)
    if x.dtype != FLOAT32:
        return by_libm("pow", x, y) if x.dtype == FLOAT64 else integer_power(x, y)
    # The exponential magnifies the error of the logarithm, so both need the digits of float64.
    size = exp(y.convert(FLOAT64) * log(abs_(x).convert(FLOAT64))).convert(FLOAT32)
    size = select((abs_(x) == 1) & (y == y) | (x == 1) | (y == 0), 1, size)
    whole, even = rint(y) == y, 2 * rint(y * 0.5) == y
    undefined = ~whole & (x < 0) & (x > -math.inf)
    return select(undefined, math.nan, select(whole & ~even, with_sign_of(x, size), size))


def _arc(x: Lanes, excess: Lanes) -> Lanes:
    """log(1 + excess), given that 1 + excess tends to 2 * x, which may overflow."""
    logarithm = log1p(select(x > HUGE, x, excess))
    return select(x > HUGE, logarithm + LN2, logarithm)


@builtin
def asinh(x: Lanes) -> Lanes:
    size, square = abs_(x), x * x
    return with_sign_of(x, _arc(size, size + square / (1 + sqrt(square + 1))))


@builtin
def acosh(x: Lanes) -> Lanes:
    return select(x < 1, math.nan, _arc(x, x - 1 + sqrt((x - 1) * (x + 1))))


@builtin
def atanh(x: Lanes) -> Lanes:
    size = abs_(x)
    return with_sign_of(x, 0.5 * log1p(2 * size / (1 - size)))
