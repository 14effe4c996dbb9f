"""The scalar functions of complex numbers, in real arithmetic.

The root, tanh and the inverse functions follow Kahan, so that the sign of a zero picks the side of
a branch cut.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from graphjit.passes.legalise.formulas import Complex, Real, apply, scaled, select

TANH_SATURATES = 20


def equal(z: Complex, w: Complex) -> Real:
    return z.real.equals(w.real) & z.imag.equals(w.imag)


def sqrt(z: Complex) -> Complex:
    infinite = abs(z.imag).equals(math.inf)
    half_modulus = abs(Complex(z.real * 0.5, z.imag * 0.5))
    larger = apply("sqrt", abs(z.real) * 0.5 + half_modulus)
    smaller = apply("select", larger.equals(0), 0, abs(z.imag) * 0.5 / larger)
    root = select(z.real < 0, Complex(smaller, larger), Complex(larger, smaller))
    real, imag = (apply("select", infinite, math.inf, part) for part in (root.real, root.imag))
    return Complex(real, imag.signed_like(z.imag))


def exp(z: Complex) -> Complex:
    return Complex.polar(apply("exp", z.real), z.imag)


def expm1(z: Complex) -> Complex:
    half_sine = apply("sin", z.imag * 0.5)
    real = apply("expm1", z.real) * apply("cos", z.imag) - 2 * half_sine * half_sine
    return Complex(real, exp(z).imag)


def log(z: Complex) -> Complex:
    longer, slope = z.longer_side()
    return Complex(apply("log", longer) + 0.5 * apply("log1p", slope * slope), z.angle)


def log1p(z: Complex) -> Complex:
    plain, small = log(z + 1), abs(z.real) + abs(z.imag) < 0.5
    careful = 0.5 * apply("log1p", z.real * (z.real + 2) + z.imag * z.imag)
    return Complex(select(small, careful, plain.real), plain.imag)


def power(z: Complex, w: Complex) -> Complex:
    result = select(z.is_zero() & (w.real > 0), z.filled(0), exp(w * log(z)))
    return select(w.is_zero(), z.filled(1), result)


def sigmoid(z: Complex) -> Complex:
    negative = z.real < 0
    small = exp(select(negative, z, -z))
    return select(negative, small, z.filled(1)) / (small + 1)


def sinh(z: Complex) -> Complex:
    real = apply("sinh", z.real) * apply("cos", z.imag)
    return Complex(real, scaled(apply("sin", z.imag), apply("cosh", z.real)))


def cosh(z: Complex) -> Complex:
    real = apply("cosh", z.real) * apply("cos", z.imag)
    return Complex(real, scaled(apply("sin", z.imag), apply("sinh", z.real)))


def tanh(z: Complex) -> Complex:
    tangent, rising = apply("tan", z.imag), apply("sinh", z.real)
    secant_squared = 1 + tangent * tangent
    scale = 1 + secant_squared * rising * rising
    real = secant_squared * rising * apply("sqrt", 1 + rising * rising) / scale
    real = select(abs(z.real) > TANH_SATURATES, real.filled(1).signed_like(z.real), real)
    return Complex(real, tangent / scale)


def asin(z: Complex) -> Complex:
    below, above = sqrt(-z + 1), sqrt(z + 1)
    real = apply("atan2", z.real, (below * above).real)
    return Complex(real, apply("asinh", (below.conjugate() * above).imag))


def acos(z: Complex) -> Complex:
    below, above = sqrt(-z + 1), sqrt(z + 1)
    real = 2 * apply("atan2", below.real, above.real)
    return Complex(real, apply("asinh", (above.conjugate() * below).imag))


def acosh(z: Complex) -> Complex:
    angle = acos(z)
    return Complex(abs(angle.imag), angle.real.signed_like(z.imag))


def atanh(z: Complex) -> Complex:
    # The difference of two logarithms would cancel far from 0, so each part has its own formula.
    x, y = abs(z.real), z.imag
    distance = abs(Complex(1 - x, y))
    real = 0.25 * apply("log1p", x / distance / distance * 4)
    return Complex(real.signed_like(z.real), 0.5 * apply("atan2", 2 * y, (1 - x) * (1 + x) - y * y))


def _turned(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """The circular twin of an odd hyperbolic function, or the reverse."""
    return lambda z: function(z.times_i()).over_i()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": power,
    "negative": operator.neg,
    "abs": abs,
    "sqrt": sqrt,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "sigmoid": sigmoid,
    "sin": _turned(sinh),
    "cos": lambda z: cosh(z.times_i()),
    "tan": _turned(tanh),
    "asin": asin,
    "acos": acos,
    "atan": _turned(atanh),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": _turned(asin),
    "acosh": acosh,
    "atanh": atanh,
    "equal": equal,
    "not_equal": lambda z, w: apply("not", equal(z, w)),
    "select": select,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "complex": Complex,
}
