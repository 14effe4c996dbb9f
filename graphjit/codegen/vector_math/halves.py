"""Converts between float32 and the bits of float16 and bfloat16, rounding to nearest even."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from llvmlite import ir as llvm

from graphjit.codegen.arithmetic import FOLDS, abs_, minimum, select
from graphjit.codegen.lanes import (
    BUILTINS,
    FLOAT32,
    INT32,
    Lanes,
    builder,
    builtin,
    llvm_type,
    machine,
)
from graphjit.ir.functions import HALVES, UPDATES

UINT16 = np.dtype(np.uint16)

# Of float16: its bit patterns, and how its fields lie in float32's.
SIGN, INFINITY, QUIET_NAN, SMALLEST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400
DROPPED_BITS, REBIAS = 13, (127 - 15) << 23


def _half_type(width: int) -> llvm.Type:
    """Only for CPUs with F16C. On others LLVM would call functions that this process may lack."""
    return llvm.HalfType() if width == 1 else llvm.VectorType(llvm.HalfType(), width)


def _rounded_shift(bits: Lanes, count: int) -> Lanes:
    rounded: Lanes = (bits + (2 ** (count - 1) - 1) + ((bits >> count) & 1)) >> count
    return rounded


@builtin
def from_float16(bits: Lanes) -> Lanes:
    if machine().has("f16c"):
        halves = builder().bitcast(bits.value, _half_type(bits.width))
        return Lanes(builder().fpext(halves, llvm_type(FLOAT32, bits.width)), FLOAT32, bits.width)
    bits = bits.convert(INT32)
    size = bits & (SIGN - 1)
    normal = (size << DROPPED_BITS) + REBIAS
    normal = select(size >= INFINITY, normal + REBIAS, normal)
    denormal = (size.convert(FLOAT32) * 2.0**-24).bitcast(INT32)
    signed: Lanes = select(size < SMALLEST_NORMAL, denormal, normal) | ((bits & SIGN) << 16)
    return signed.bitcast(FLOAT32)


@builtin
def to_float16(x: Lanes) -> Lanes:
    if machine().has("f16c"):
        halves = builder().fptrunc(x.value, _half_type(x.width))
        return Lanes(builder().bitcast(halves, llvm_type(UINT16, x.width)), UINT16, x.width)
    normal = minimum(_rounded_shift(abs_(x).bitcast(INT32) - REBIAS, DROPPED_BITS), INFINITY)
    # Floats next to 0.5 are as far apart as float16's denormals, so the addition rounds.
    denormal = (abs_(x) + 0.5).bitcast(INT32)
    size = select(x != x, QUIET_NAN, select(abs_(x) < 2.0**-14, denormal, normal))
    signed: Lanes = size | ((x.bitcast(INT32) >> 16) & SIGN)
    return signed.convert(UINT16)


@builtin
def from_bfloat16(bits: Lanes) -> Lanes:
    upper: Lanes = bits.convert(INT32) << 16
    return upper.bitcast(FLOAT32)


@builtin
def to_bfloat16(x: Lanes) -> Lanes:
    bits, quiet = x.bitcast(np.uint32), 0x40
    return select(x != x, (bits >> 16) | quiet, _rounded_shift(bits, 16)).convert(UINT16)


def _on_bits(function: str, half: str) -> Callable[[Lanes, Lanes], Lanes]:
    combine = {**FOLDS, "subtract": Lanes.__sub__, "divide": Lanes.__truediv__}[function]
    widen, narrow = BUILTINS[f"from_{half}"], BUILTINS[f"to_{half}"]
    return lambda a, b: narrow(combine(widen(a), widen(b)))


BUILTINS.update({f"{name}_{half}": _on_bits(name, half) for name in UPDATES for half in HALVES})
