"""The trigonometric functions and their inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from graphjit.codegen.arithmetic import abs_, fma, select, sqrt
from graphjit.codegen.lanes import FLOAT32, FLOAT64, Lanes, builtin, constant, machine
from graphjit.codegen.vector_math.floats import (
    Whole,
    bits_of,
    negated_where,
    polynomial,
    with_sign_of,
)
from graphjit.codegen.vector_math.libm import float32_only, libm_where

QUARTER_TURN = Fraction("1.570796326794896619231321691639751442098584699687552910487")
# (sin(r) - r) / r ** 3 and cos(r) in powers of r ** 2, for |r| <= pi / 4 (0.8 in float32).
SINE = {
    FLOAT32: (-0.16666654, 0.008332098, -0.00019506023),
    FLOAT64: (
        -0.16666666666666632,
        0.00833333333332249,
        -0.00019841269829857884,
        2.7557313707049256e-06,
        -2.5050760249797957e-08,
        1.589690971066538e-10,
    ),
}
COSINE = {
    FLOAT32: (1, -0.5, 0.04166664, -0.001388713, 2.441208e-05),
    FLOAT64: (
        1,
        -0.5,
        0.04166666666666658,
        -0.0013888888888871093,
        2.480158728768766e-05,
        -2.755731386021613e-07,
        2.0875659624872645e-09,
        -1.1356504284943274e-11,
    ),
}
# (atan(t) - t) / t ** 3 in powers of t ** 2, for |t| <= 1.
ARCTANGENT = (
    -0.33333153,
    0.19993769,
    -0.14211024,
    0.10665893,
    -0.075519934,
    0.043209426,
    -0.01636652,
    0.0029203598,
)


def _quarter_turn_in_parts(digits: int, count: int) -> list[float]:
    """Numbers of `digits` bits each, whose sum is nearest to pi / 2."""
    parts: list[float] = []
    for _ in range(count):
        mantissa, exponent = math.frexp(QUARTER_TURN - sum(map(Fraction, parts)))
        parts.append(math.ldexp(round(mantissa * 2**digits), exponent - digits))
    return parts


def _periodic(name: str, x: Lanes, choose: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Lanes:
    """`choose(n, sin(r), cos(r))`, where |x| is n quarter turns and a small r."""
    digits = np.finfo(x.dtype).nmant + 1
    # Without FMA, a part must leave room for the digits of n.
    if machine().has("fma") or machine().is_arm:
        parts, limit = _quarter_turn_in_parts(digits, 3), 2.0 ** (digits * 3 // 4)
    else:
        parts, limit = _quarter_turn_in_parts(digits // 2, 5), 2.0 ** (digits // 2)
    r = size = abs_(x)
    turns = Whole(size, 2 / math.pi)
    for part in parts:
        r = fma(turns.value, -part, r)
    square = r * r
    sine = fma(r * square, polynomial(square, SINE[x.dtype]), r)
    result = choose(turns.low_bits, sine, polynomial(square, COSINE[x.dtype]))
    return libm_where((size > limit) & (size < math.inf), name, x, result)


def _sine_after(turns: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
    half_turns = turns << (8 * turns.dtype.itemsize - 2)
    return negated_where(half_turns, select((turns & 1) != 0, cosine, sine))


@builtin
def sin(x: Lanes) -> Lanes:
    return _periodic("sin", x, lambda *reduced: negated_where(bits_of(x), _sine_after(*reduced)))


@builtin
def cos(x: Lanes) -> Lanes:
    return _periodic("cos", x, lambda turns, sine, cosine: _sine_after(turns + 1, sine, cosine))


@builtin
def tan(x: Lanes) -> Lanes:
    def quotient(turns: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
        odd = (turns & 1) != 0
        return negated_where(bits_of(x), select(odd, -cosine, sine) / select(odd, sine, cosine))

    return _periodic("tan", x, quotient)


@builtin
@float32_only
def atan2(y: Lanes, x: Lanes) -> Lanes:
    rise, run = abs_(y), abs_(x)
    steep = rise > run
    slope = select(steep, run, rise) / select(steep, rise, run)
    slope = select(rise == run, (rise != 0).convert(FLOAT32), slope)  # two zeros, two infinities
    square = slope * slope
    angle = fma(slope * square, polynomial(square, ARCTANGENT), slope)
    angle = select(steep, math.pi / 2 - angle, angle)
    return with_sign_of(y, select(bits_of(x) < 0, math.pi - angle, angle))


@builtin
@float32_only
def atan(x: Lanes) -> Lanes:
    return atan2(x, constant(1, x.dtype))


@builtin
@float32_only
def asin(x: Lanes) -> Lanes:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@builtin
@float32_only
def acos(x: Lanes) -> Lanes:
    return atan2(sqrt((1 - x) * (1 + x)), x)
