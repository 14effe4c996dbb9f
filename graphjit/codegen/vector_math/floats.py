"""The steps that the approximations share: polynomials, and work on the fields of a float."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir as llvm

from graphjit.codegen.arithmetic import abs_, fma, select
from graphjit.codegen.lanes import FLOAT32, INT32, Lanes, Operand, call, llvm_type, machine

AVX512_BYTES = 64
CURRENT_ROUNDING = 4
THREE_QUARTERS_UP, NAN_IF_NEGATIVE = 0b0011, 0b1100  # the choices that `getmant` takes


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """By Horner's rule. The constant term comes first."""
    *lower, second, highest = coefficients
    total = fma(x, highest, second)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def at_most(x: Lanes, bound: float) -> Lanes:
    """One instruction, which keeps a NaN."""
    return select(x > bound, bound, x)


def at_least(x: Lanes, bound: float) -> Lanes:
    return select(x < bound, bound, x)


def bits_of(x: Lanes) -> Lanes:
    return x.bitcast(f"i{x.dtype.itemsize}")


def with_sign_of(x: Lanes, size: Lanes) -> Lanes:
    return size.intrinsic("copysign", x)


def negated_where(top_bits: Lanes, x: Lanes) -> Lanes:
    """`x`, negated where the integer `top_bits` is negative."""
    flipped: Lanes = bits_of(x) ^ (top_bits & int(np.iinfo(top_bits.dtype).min))
    return flipped.bitcast(x.dtype)


class Whole:
    """The whole number nearest to a product. Adding a huge float rounds it, into the lowest bits.

    Unlike a conversion to an integer, that is quick on every CPU, and defined for NaN.
    """

    def __init__(self, x: Lanes, factor: float, offset: int = 0) -> None:
        """`low_bits` hold the number plus `offset`."""
        huge = 1.5 * 2 ** np.finfo(x.dtype).nmant + offset
        shifted = fma(x, factor, huge)
        self.value: Lanes = shifted - huge
        self.low_bits = bits_of(shifted)


class PowerOfTwo(Whole):
    """For n the whole number nearest to a product, 2 ** (n + shift)."""

    def __init__(self, x: Lanes, factor: float, shift: int = 0) -> None:
        self._format, self._shift = np.finfo(x.dtype), shift
        super().__init__(x, factor, self._bias + shift)

    @property
    def _bias(self) -> int:
        return self._format.maxexp - 1

    def as_float(self) -> Lanes:
        """For a normal power. One step below those comes 0, and one above comes infinity."""
        return self._from_field(self.low_bits)

    def times(self, x: Lanes) -> Lanes:
        """For a power that may overflow or underflow by itself."""
        if machine().has("avx512f"):
            return _avx512("scalef", x, self.value + self._shift if self._shift else self.value)
        fields = self.low_bits + self._bias
        half = fields.bitcast(f"u{x.dtype.itemsize}") >> 1
        product: Lanes = x * self._from_field(half) * self._from_field(fields - bits_of(half))
        return product

    def _from_field(self, exponent: Lanes) -> Lanes:
        bits: Lanes = exponent << self._format.nmant
        return bits.bitcast(self.value.dtype)


def mantissa_and_exponent(x: Lanes) -> tuple[Lanes, Lanes]:
    """`x` as m * 2 ** e, where m is from 0.75 to 1.5.

    Zero and infinity have an infinite exponent. If `x` is negative or NaN, one of the two is NaN.
    """
    if machine().has("avx512f"):
        mantissa = _avx512("getmant", x, choice=THREE_QUARTERS_UP | NAN_IF_NEGATIVE)
        return mantissa, _avx512("getexp", x) - _avx512("getexp", mantissa)
    digits, lowest = np.finfo(x.dtype).nmant, x.dtype.type(0.75).view(f"i{x.dtype.itemsize}")
    exponent = (bits_of(x) - int(lowest)) >> digits
    mantissa = (bits_of(x) - (exponent << digits)).bitcast(x.dtype)
    exponent = select(x < math.inf, exponent.convert(INT32).convert(x.dtype), x)
    return mantissa, select(x < 0, math.nan, select(x == 0, -math.inf, exponent))


def unless_tiny(x: Lanes, result: Operand) -> Lanes:
    """For a function that starts out as the identity: keeps a -0, and keeps clear of underflow."""
    return select(abs_(x) < 2.0**-60, x, result)


def _avx512(name: str, *operands: Lanes, choice: int | None = None) -> Lanes:
    """An instruction for whole registers, applied to any number of lanes."""
    dtype, width = operands[0].dtype, operands[0].width
    native = AVX512_BYTES // dtype.itemsize
    symbol = f"llvm.x86.avx512.mask.{name}.{'ps' if dtype == FLOAT32 else 'pd'}.512"
    kind, number = llvm_type(dtype, native), llvm_type(INT32)
    options = [] if choice is None else [number(choice)]
    options += [kind(None), llvm.IntType(native)(-1), number(CURRENT_ROUNDING)]

    def register(x: Lanes, first: int) -> llvm.Value:
        picks = [min(lane, width - 1) for lane in range(first, first + native)]
        return (x.widened(native) if width == 1 else x.shuffle(picks)).value

    pieces = [
        Lanes(call(symbol, kind, *(register(x, first) for x in operands), *options), dtype, native)
        for first in range(0, width, native)
    ]
    while len(pieces) > 1:
        pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
        pieces = [low.shuffle(range(2 * low.width), high) for low, high in pairs]
    return pieces[0].lane(0) if width == 1 else pieces[0].shuffle(range(width))
