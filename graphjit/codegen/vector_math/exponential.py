"""The exponential and its kin. Each splits its argument into n * ln 2 + r, with r small."""

from __future__ import annotations

import math

import numpy as np

from graphjit.codegen.arithmetic import abs_, fma
from graphjit.codegen.lanes import FLOAT32, FLOAT64, Lanes, builtin
from graphjit.codegen.vector_math.floats import (
    PowerOfTwo,
    at_least,
    at_most,
    polynomial,
    unless_tiny,
    with_sign_of,
)

LN2 = math.log(2)
# The first part is so short that its product with any exponent is exact.
LN2_PARTS = {
    FLOAT32: (0.693145751953125, 1.4286068e-06),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
# Every table in this package is a minimax fit for the relative error of the function that uses it.
# (exp(r) - 1 - r) / r ** 2, for |r| <= ln 2 / 2.
EXP = {
    FLOAT32: (0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646),
    FLOAT64: (
        0.5000000000000006,
        0.16666666666666646,
        0.04166666666657612,
        0.00833333333336186,
        0.0013888888931455371,
        0.00019841269766852248,
        2.480150552342731e-05,
        2.755737223847212e-06,
        2.7625924904519296e-07,
        2.5063243313750502e-08,
    ),
}
# q = r * coth(r) in powers of r ** 2, for |r| <= ln 2 / 4. Then exp(2 * r) = (q + r) / (q - r),
# which takes a function that divides anyway half as many terms as EXP would.
COTH = {
    FLOAT32: (1, 0.3333325, -0.022133732),
    FLOAT64: (
        1,
        0.33333333333333204,
        -0.022222222221610934,
        0.0021164020227026443,
        -0.0002116339415162542,
        2.1187159999269753e-05,
    ),
}
SATURATED = 40  # exp(-40) is lost beside 1, even in float64


def _overflow(x: Lanes) -> float:
    """The argument at which exp overflows."""
    return np.finfo(x.dtype).maxexp * LN2


def _rest(x: Lanes, n: Lanes) -> Lanes:
    high, low = LN2_PARTS[x.dtype]
    return fma(n, -low, fma(n, -high, x))


def exp_of_sum(x: Lanes, small: Lanes | None = None) -> Lanes:
    """exp(x + small), without rounding the sum. That must not be far beyond overflow."""
    power = PowerOfTwo(x if small is None else x + small, 1 / LN2)
    r = _rest(x, power.value)
    return power.times(polynomial(r if small is None else r + small, (1, 1, *EXP[x.dtype])))


@builtin
def exp(x: Lanes) -> Lanes:
    limit = _overflow(x) + 1
    return exp_of_sum(at_least(at_most(x, limit), -limit))


def _quarter_expm1(x: Lanes) -> Lanes:
    """expm1(x) / 4, which is finite as long as sinh and cosh are."""
    x = at_most(x, _overflow(x) + 1)
    power = PowerOfTwo(x, 1 / LN2, shift=-2)
    r, scale = _rest(x, power.value), power.as_float()
    return fma(scale, fma(r * r, polynomial(r, EXP[x.dtype]), r), scale - 0.25)


@builtin
def expm1(x: Lanes) -> Lanes:
    return unless_tiny(x, 4 * _quarter_expm1(at_least(x, -SATURATED)))


@builtin
def sinh(x: Lanes) -> Lanes:
    quarter = _quarter_expm1(abs_(x))
    return unless_tiny(x, with_sign_of(x, fma(quarter, 2, 0.5 * quarter / (quarter + 0.25))))


@builtin
def cosh(x: Lanes) -> Lanes:
    half = fma(_quarter_expm1(abs_(x)), 2, 0.5)
    both: Lanes = half + 0.25 / half
    return both


@builtin
def tanh(x: Lanes) -> Lanes:
    size = at_most(abs_(x), SATURATED / 2)
    power = PowerOfTwo(size, 2 / LN2, shift=-1)
    r = fma(power.value, -LN2 / 2, size)  # where this loses digits, tanh is flat
    q = polynomial(r * r, COTH[x.dtype])
    growth, rising = power.as_float() - 0.5, q + r
    return with_sign_of(x, fma(growth, rising, r) / fma(growth, rising, q))


@builtin
def sigmoid(x: Lanes) -> Lanes:
    x = at_least(at_most(x, SATURATED), -_overflow(x))
    power = PowerOfTwo(x, -1 / LN2)
    r = _rest(x, -power.value)
    q = polynomial(r * r, [2 * c / 4**degree for degree, c in enumerate(COTH[x.dtype])])
    rising = q + r
    share: Lanes = rising / fma(power.as_float(), q - r, rising)
    return share
