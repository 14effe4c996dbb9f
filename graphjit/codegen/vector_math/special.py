"""The error functions and the logarithm of the gamma function."""

from __future__ import annotations

from graphjit.codegen.arithmetic import abs_, select
from graphjit.codegen.lanes import FLOAT32, Lanes, builtin
from graphjit.codegen.vector_math.exponential import exp_of_sum
from graphjit.codegen.vector_math.floats import at_most, bits_of, polynomial, with_sign_of
from graphjit.codegen.vector_math.libm import by_libm, float32_only

# erf(x) / x as a quotient in powers of x ** 2, for |x| <= 3.92. Beyond that it rises past 1.
ERF_ABOVE = (1.1283791, 0.19040686, 0.05274878, 0.0037656357, 0.00028488343, 2.050088e-06)
ERF_BELOW = (1, 0.50207645, 0.114109285, 0.014969254, 0.0011625405, 3.8091755e-05)
ERF_SATURATED = 4.5
# erfc(x) * exp(x ** 2) * (x + 2) in powers of x / (x + 2), for 0 <= x <= 9.3.
ERFC = (
    2,
    -2.5135124,
    0.972792,
    0.42585507,
    -0.2148714,
    -0.124035746,
    -0.1427244,
    0.19392093,
    -0.0027130677,
    -0.030595116,
)
ERFC_UNDERFLOWS = 9.5


@builtin
@float32_only
def erf(x: Lanes) -> Lanes:
    size = at_most(abs_(x), ERF_SATURATED)
    square = size * size
    quotient = size * polynomial(square, ERF_ABOVE) / polynomial(square, ERF_BELOW)
    return with_sign_of(x, at_most(quotient, 1))


@builtin
@float32_only
def erfc(x: Lanes) -> Lanes:
    size = at_most(abs_(x), ERFC_UNDERFLOWS)
    high = (bits_of(size) & -(2**12)).bitcast(FLOAT32)  # half the digits, so its square is exact
    bell = exp_of_sum(-high * high, (high - size) * (high + size))
    tail = bell * polynomial(size / (size + 2), ERFC) / (size + 2)
    return select(x < 0, 2 - tail, tail)


@builtin
def lgamma(x: Lanes) -> Lanes:
    return by_libm("lgamma", x)
