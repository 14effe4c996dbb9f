"""Real and complex values with operators, so that formulas which build nodes read as formulas."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from graphjit import ir
from graphjit.ir import Node

Value = TypeVar("Value", "Real", "Complex")


def apply(function: str, *operands: Real | float) -> Real:
    return Real(ir.apply(function, *(x.node if isinstance(x, Real) else x for x in operands)))


def _operator(function: str, flip: bool = False) -> Callable[[Real, Real | float], Real]:
    return lambda a, b: apply(function, b, a) if flip else apply(function, a, b)


@dataclass(frozen=True)
class Real:
    node: Node

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", flip=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", flip=True)
    __lt__, __gt__ = _operator("less"), _operator("less", flip=True)
    __and__, __or__, equals = _operator("and"), _operator("or"), _operator("equal")

    def __neg__(self) -> Real:
        return apply("negative", self)

    def __abs__(self) -> Real:
        return apply("abs", self)

    def cast(self, dtype: Any) -> Real:
        return Real(ir.cast(self.node, dtype))

    def filled(self, number: float) -> Real:
        return Real(ir.full(self.node.shape, number, self.node.dtype))

    def signed_like(self, other: Real) -> Real:
        """`self`, negated where the sign bit of `other` is set."""
        bits = Real(ir.bitcast(other.node, f"i{other.node.dtype.itemsize}"))
        return select(bits < 0, -self, self)


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real

    @classmethod
    def of(cls, real: Node, imag: Node) -> Complex:
        return cls(Real(real), Real(imag))

    @classmethod
    def polar(cls, modulus: Real, angle: Real) -> Complex:
        return cls(modulus * apply("cos", angle), scaled(apply("sin", angle), modulus))

    @property
    def nodes(self) -> tuple[Node, Node]:
        return self.real.node, self.imag.node

    @property
    def angle(self) -> Real:
        return apply("atan2", self.imag, self.real)

    def __add__(self, other: Complex | float) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex) -> Complex:
        return self.times(other, operator.mul)

    def __truediv__(self, other: Complex) -> Complex:
        """Smith's method, which never squares the divisor."""
        steep = abs(other.real) < abs(other.imag)
        top, bottom = select(steep, self.times_i(), self), select(steep, other.times_i(), other)
        by_zero = bottom.real.equals(0)
        slope = apply("select", by_zero, 0, bottom.imag / bottom.real)
        scale = apply("select", by_zero, 0, bottom.real + bottom.imag * slope)
        return Complex((top.real + top.imag * slope) / scale, (top.imag - top.real * slope) / scale)

    def __abs__(self) -> Real:
        longer, slope = self.longer_side()
        return longer * apply("sqrt", 1 + slope * slope)

    def longer_side(self) -> tuple[Real, Real]:
        """The larger size of a part, and the smaller one over it. Infinity wins over NaN."""
        a, b = abs(self.real), abs(self.imag)
        infinite = a.equals(math.inf) | b.equals(math.inf)
        longer = apply("select", infinite, math.inf, apply("maximum", a, b))
        slope = apply("minimum", a, b) / longer
        return longer, apply("select", infinite | longer.equals(0), 0, slope)

    def times(self, other: Complex, product: Callable[[Real, Real], Real]) -> Complex:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(product(a, c) - product(b, d), product(a, d) + product(b, c))

    def times_i(self) -> Complex:
        return Complex(-self.imag, self.real)

    def over_i(self) -> Complex:
        return Complex(self.imag, -self.real)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def is_zero(self) -> Real:
        return self.real.equals(0) & self.imag.equals(0)

    def cast(self, dtype: Any) -> Complex:
        return Complex(self.real.cast(dtype), self.imag.cast(dtype))

    def filled(self, number: float) -> Complex:
        return Complex(self.real.filled(number), self.real.filled(0))


def select(condition: Real, a: Value, b: Value) -> Value:
    if isinstance(a, Complex):
        return Complex(select(condition, a.real, b.real), select(condition, a.imag, b.imag))
    return apply("select", condition, a, b)


def scaled(x: Real, factor: Real) -> Real:
    """`x * factor`, where a zero stays zero though the factor has overflowed."""
    return select(x.equals(0), x, x * factor)
