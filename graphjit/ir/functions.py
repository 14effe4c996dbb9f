"""The scalar functions that `elementwise`, `reduce`, `scan` and `scatter` apply.

None of them fails: integer arithmetic wraps, and an integer divided by zero gives 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphjit.ir.node import Array, DType


@dataclass(frozen=True)
class Function:
    numpy: Callable[..., Any]
    cost: int = 1  # roughly, in vector instructions
    result: Callable[[DType], Any] | None = None  # from the last operand's dtype, if not that


def is_half(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16")


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_half(dtype)


def identity_of(function: str, dtype: DType) -> Array:
    """What a reduction of no elements gives."""
    if function in ("maximum", "minimum"):
        bounds = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else None
        return np.array((bounds or (-np.inf, np.inf))[function == "minimum"], dtype)
    return np.array({"add": 0, "multiply": 1, "or": 0, "and": 1}[function], dtype)


def convert(x: Array, dtype: DType) -> Array:
    """A cast as x86 does it: floats that the integer register cannot hold become its minimum."""
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if not (is_float(x.dtype) and dtype.kind in "iu"):
        return x.astype(dtype)
    x = x.astype(np.float64)
    register = np.iinfo(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    if dtype == np.uint64:
        x = np.where(x >= 2.0**63, x - 2.0**64, x)
    fits = (x >= register.min) & (x < -float(register.min))
    return np.where(fits, x, register.min).astype(register.dtype).astype(dtype)


def philox(block: Array, word: Array, key: Array, stream: Array) -> Array:
    """Word `word` (0 to 3) of block `block` of TensorFlow's Philox4x32-10 stream."""
    low = np.uint64(0xFFFFFFFF)
    x0, x1, x2, x3 = block & low, block >> 32, stream.astype(np.uint64), np.uint64(0)
    k0 = key.astype(np.uint64)
    for turn in range(10):
        p, q = x0 * np.uint64(0xD2511F53), x2 * np.uint64(0xCD9E8D57)
        x0 = (q >> 32) ^ x1 ^ ((k0 + np.uint64(turn * 0x9E3779B9)) & low)
        x1, x2, x3 = q & low, (p >> 32) ^ x3 ^ np.uint64(turn * 0xBB67AE85 % 2**32), p & low
    return np.choose(word & 3, [x0, x1, x2, x3]).astype(np.uint32)


def _truncate_divide(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    return np.power(x, np.maximum(y, 0) if y.dtype.kind == "i" else y)


def _complex(real: Array, imaginary: Array) -> Array:
    z = real.astype(np.result_type(real, np.complex64))
    z.imag = imaginary
    return z


def _lgamma(x: float) -> float:
    return math.inf if (x <= 0 and x % 1 == 0) or x > 2.5e305 else math.lgamma(x)


def _each(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.vectorize(function, otypes=[np.float64])


def _real_part(dtype: DType) -> DType:
    return np.zeros((), dtype).real.dtype


def _predicate(numpy: Callable[..., Any]) -> Function:
    return Function(numpy, result=lambda _: np.bool_)


FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add),
    "subtract": Function(np.subtract),
    "multiply": Function(np.multiply),
    "divide": Function(np.divide, 8),  # floats and complex numbers
    "truncate_divide": Function(_truncate_divide, 60),  # integers
    "remainder": Function(np.fmod, 60),  # has the sign of the dividend
    "power": Function(_power, 60),  # a negative integer exponent counts as 0
    "negative": Function(np.negative),
    "abs": Function(np.abs, result=_real_part),
    "maximum": Function(np.maximum, 2),  # NaN wins, here and in minimum
    "minimum": Function(np.minimum, 2),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "rint": Function(np.rint),
    "sqrt": Function(np.sqrt, 12),
    "exp": Function(np.exp, 14),
    "expm1": Function(np.expm1, 20),
    "log": Function(np.log, 20),
    "log1p": Function(np.log1p, 28),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x)), 22),
    "sin": Function(np.sin, 30),
    "cos": Function(np.cos, 30),
    "tan": Function(np.tan, 40),
    "asin": Function(np.arcsin, 100),
    "acos": Function(np.arccos, 100),
    "atan": Function(np.arctan, 100),
    "atan2": Function(np.arctan2, 100),
    "sinh": Function(np.sinh, 100),
    "cosh": Function(np.cosh, 100),
    "tanh": Function(np.tanh, 20),
    "asinh": Function(np.arcsinh, 100),
    "acosh": Function(np.arccosh, 100),
    "atanh": Function(np.arctanh, 100),
    "erf": Function(_each(math.erf), 20),
    "erfc": Function(_each(math.erfc), 100),
    "lgamma": Function(_each(_lgamma), 200),
    "equal": _predicate(np.equal),
    "not_equal": _predicate(np.not_equal),
    "less": _predicate(np.less),
    "less_equal": _predicate(np.less_equal),
    "and": Function(np.bitwise_and),  # these four are logical on bools, bitwise on integers
    "or": Function(np.bitwise_or),
    "xor": Function(np.bitwise_xor),
    "not": Function(np.invert),
    "shift_left": Function(np.left_shift),  # by less than the width
    "shift_right": Function(np.right_shift),
    "select": Function(np.where),
    "real": Function(np.real, result=_real_part),
    "imag": Function(np.imag, result=_real_part),
    "complex": Function(_complex, result=lambda dtype: np.result_type(dtype, np.complex64)),
    "philox": Function(philox, 120),  # uint64, then three uint32
    # The node's dtype is the target of these two.
    "cast": Function(convert),
    "bitcast": Function(lambda x, dtype: x.view(dtype)),
}
CONVERSIONS = ("cast", "bitcast")
