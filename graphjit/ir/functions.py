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
from graphjit.ir.philox import philox as philox

HALVES = ("float16", "bfloat16")  # by name, since ml_dtypes takes long to import
UPDATES = ("add", "subtract", "multiply", "divide", "maximum", "minimum")  # what `scatter` folds by


@dataclass(frozen=True)
class Function:
    numpy: Callable[..., Any]
    cost: int = 1  # in simple vector instructions that take as long, on float32
    result: Callable[[DType], Any] | None = None  # from the last operand's dtype, if not that


def is_half(dtype: DType) -> bool:
    return dtype.type.__name__ in HALVES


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
    if x.dtype.kind == "c" and dtype.kind != "c":  # as in TF, even for a bool
        x = x.real
    if is_half(x.dtype) or is_half(dtype):  # as in TF, though that rounds a float64 twice
        x = x.astype(np.float32)
    if not (is_float(x.dtype) and dtype.kind in "iu"):
        return x.astype(dtype)
    x = x.astype(np.float64)
    register = np.iinfo(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    if dtype == np.uint64:
        x = np.where(x >= 2.0**63, x - 2.0**64, x)
    fits = (x >= register.min) & (x < -float(register.min))
    return np.where(fits, x, register.min).astype(register.dtype).astype(dtype)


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


def real_part(dtype: DType) -> DType:
    return np.zeros((), dtype).real.dtype


def _predicate(numpy: Callable[..., Any]) -> Function:
    return Function(numpy, result=lambda _: np.bool_)


@dataclass(frozen=True)
class _OnBits:
    """A binary ufunc for halves that are held as uint16."""

    ufunc: Any
    half: str

    def __call__(self, x: Array, y: Array) -> Any:
        return self.ufunc(x.view(self.half), y.view(self.half)).view(np.uint16)

    def at(self, x: Array, places: Any, y: Array) -> None:
        self.ufunc.at(x.view(self.half), places, y.view(self.half))


def _on_bits(half: str) -> dict[str, Function]:
    """What remains of a half dtype once a program is legalised."""
    return {
        f"from_{half}": Function(lambda x: x.view(half).astype("f4"), 2, lambda _: np.float32),
        f"to_{half}": Function(lambda x: x.astype(half).view("u2"), 4, lambda _: np.uint16),
        **{f"{name}_{half}": Function(_OnBits(FUNCTIONS[name].numpy, half), 9) for name in UPDATES},
    }


FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add),
    "subtract": Function(np.subtract),
    "multiply": Function(np.multiply),
    "divide": Function(np.divide, 6),  # floats and complex numbers
    "truncate_divide": Function(_truncate_divide, 60),  # integers
    "remainder": Function(np.fmod, 60),  # has the sign of the dividend
    "power": Function(_power, 160),  # a negative integer exponent counts as 0
    "negative": Function(np.negative),
    "abs": Function(np.abs, result=real_part),
    "maximum": Function(np.maximum, 2),  # NaN wins, here and in minimum
    "minimum": Function(np.minimum, 2),
    "floor": Function(np.floor),
    "ceil": Function(np.ceil),
    "rint": Function(np.rint),
    "sqrt": Function(np.sqrt, 11),
    "exp": Function(np.exp, 14),
    "expm1": Function(np.expm1, 18),
    "log": Function(np.log, 13),
    "log1p": Function(np.log1p, 20),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x)), 16),
    "sin": Function(np.sin, 24),
    "cos": Function(np.cos, 23),
    "tan": Function(np.tan, 28),
    "asin": Function(np.arcsin, 40),
    "acos": Function(np.arccos, 40),
    "atan": Function(np.arctan, 21),
    "atan2": Function(np.arctan2, 26),
    "sinh": Function(np.sinh, 25),
    "cosh": Function(np.cosh, 21),
    "tanh": Function(np.tanh, 16),
    "asinh": Function(np.arcsinh, 56),
    "acosh": Function(np.arccosh, 46),
    "atanh": Function(np.arctanh, 38),
    "erf": Function(_each(math.erf), 20),
    "erfc": Function(_each(math.erfc), 43),
    "lgamma": Function(_each(_lgamma), 1100),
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
    "real": Function(np.real, result=real_part),
    "imag": Function(np.imag, result=real_part),
    "complex": Function(_complex, result=lambda dtype: np.result_type(dtype, np.complex64)),
    "philox": Function(philox, 116),  # uint64, then three uint32
    # The node's dtype is the target of these two.
    "cast": Function(convert),
    "bitcast": Function(lambda x, dtype: x.view(dtype)),
}
FUNCTIONS |= _on_bits("float16") | _on_bits("bfloat16")
CONVERSIONS = ("cast", "bitcast")
