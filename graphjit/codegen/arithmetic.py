"""The builtins of the kernel language that take an instruction or a few."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from graphjit.codegen.lanes import (
    BOOL,
    BUILTINS,
    INT32,
    INT64,
    Lanes,
    Operand,
    alike,
    builder,
    builtin,
    call,
    llvm_type,
    machine,
)
from graphjit.ir.node import DType

NUMBER_TYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
NUMBER_TYPES += [np.dtype(np.float32), np.dtype(np.float64), BOOL]


@builtin
def select(condition: Lanes, if_true: Operand, if_false: Operand) -> Lanes:
    a, b = alike(if_true, if_false)
    width, weak = max(a.width, condition.width), a.weak
    a, b = a.widened(width), b.widened(width)
    return Lanes(builder().select(condition.value, a.value, b.value), a.dtype, width, weak)


@builtin
def fma(a: Operand, b: Operand, c: Operand) -> Lanes:
    """`a * b + c`, rounded once where the CPU can."""
    x, y, z = alike(a, b, c)
    return x.intrinsic("fmuladd", y, z) if x.dtype.kind == "f" else x * y + z


@builtin
def maximum(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    return _keeping_nan(y, select(y > x, y, x))


@builtin
def minimum(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    return _keeping_nan(y, select(y < x, y, x))


@builtin
def running_maximum(a: Operand, b: Operand) -> Lanes:
    return _either_way(operator.gt, *alike(a, b))


@builtin
def running_minimum(a: Operand, b: Operand) -> Lanes:
    return _either_way(operator.lt, *alike(a, b))


def _either_way(beats: Callable[[Lanes, Lanes], Lanes], x: Lanes, y: Lanes) -> Lanes:
    """For folds, as it needs no mask. The two orders differ only at NaN, which survives an OR."""
    first, second = select(beats(x, y), x, y), select(beats(y, x), y, x)
    if x.dtype.kind != "f":
        return first
    bits = f"int{8 * x.dtype.itemsize}"
    merged: Lanes = first.bitcast(bits) | second.bitcast(bits)
    return merged.bitcast(x.dtype)


def _keeping_nan(y: Lanes, chosen: Lanes) -> Lanes:
    # The comparison has kept a NaN in the first operand. With a constant second one, this folds.
    return select(y != y, y, chosen) if y.dtype.kind == "f" else chosen


@builtin
def abs_(x: Lanes) -> Lanes:
    if x.dtype.kind != "f":
        return select(x < 0, -x, x)
    if not machine().is_gpu:
        return x.intrinsic("fabs")
    size: Lanes = x.bitcast(f"u{x.dtype.itemsize}") << 1 >> 1  # NVVM lacks that intrinsic
    return size.bitcast(x.dtype)


@builtin
def floor(x: Lanes) -> Lanes:
    return x.intrinsic("floor")


@builtin
def ceil(x: Lanes) -> Lanes:
    return x.intrinsic("ceil")


@builtin
def rint(x: Lanes) -> Lanes:
    return x.intrinsic("rint")


@builtin
def sqrt(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


@builtin
def truncate_divide(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    quotient = x / _harmless_divisor(y)
    if x.dtype.kind == "i":
        quotient = select(y == -1, -x, quotient)
    return select(y == 0, 0, quotient)


@builtin
def remainder(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    rest: Lanes = x % (y if x.dtype.kind == "f" else _harmless_divisor(y))
    return rest


def _harmless_divisor(y: Lanes) -> Lanes:
    """x86 traps on a divisor of 0, and on the most negative number over -1."""
    return select((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


@builtin
def shift_left(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    shifted: Lanes = x << (y & (8 * x.dtype.itemsize - 1))
    return shifted


@builtin
def shift_right(a: Operand, b: Operand) -> Lanes:
    x, y = alike(a, b)
    shifted: Lanes = x >> (y & (8 * x.dtype.itemsize - 1))
    return shifted


@builtin
def bitcast(x: Lanes, dtype: str) -> Lanes:
    return x.bitcast(dtype)


def cast(x: Lanes, dtype: DType) -> Lanes:
    """As `graphjit.ir.functions.convert` defines it."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.convert(dtype)
    register = INT64 if dtype.itemsize == 8 or dtype == np.uint32 else INT32
    lowest = np.iinfo(register).min
    if dtype == np.uint64:
        x = select(x >= 2.0**63, x - 2.0**64, x)
    return select(abs_(x) < -lowest, x.convert(register), lowest).convert(dtype)


def _cast_to(dtype: DType) -> Callable[[Lanes], Lanes]:
    def convert(x: Lanes) -> Lanes:
        return cast(x, dtype)

    return convert


BUILTINS.update({dtype.name.replace("bool", "boolean"): _cast_to(dtype) for dtype in NUMBER_TYPES})

FOLDS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "maximum": running_maximum,
    "minimum": running_minimum,
}


@builtin
def splat(x: Lanes, width: int) -> Lanes:
    return x.widened(width)


@builtin
def across_lanes(function: str, x: Lanes) -> Lanes:
    """Folds the lanes into one, half against half."""
    fold = FOLDS[function]
    while x.width > 2:
        half = x.width // 2
        x = fold(x.shuffle(range(half)), x.shuffle(range(half, x.width)))
    return x if x.width == 1 else fold(x.lane(0), x.lane(1))


def any_lane(mask: Lanes) -> Lanes:
    if mask.width == 1:
        return mask
    return Lanes(call(f"llvm.vector.reduce.or.{mask.suffix}", llvm_type(BOOL), mask.value), BOOL)
