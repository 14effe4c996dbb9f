"""Names that TF1 programs take from NumPy 1. graphjit needs NumPy 2, so users cannot go back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def _asscalar(a: Any) -> Any:
    return a.item()


def _asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def restore_dropped_names() -> None:
    """Gives NumPy each old name that it lacks, with the meaning that it had."""
    old_names: dict[str, Any] = {
        "float": float, "int": int, "complex": complex, "object": object,
        "str": str, "unicode": str, "math": math,
        "float_": np.float64, "complex_": np.complex128, "bool8": np.bool_, "int0": np.intp,
        "string_": np.bytes_, "unicode_": np.str_,
        "Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "PINF": np.inf, "NINF": -np.inf,
        "NaN": np.nan, "NAN": np.nan,
        "product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any,
        "round_": np.round, "mat": np.asmatrix, "row_stack": np.vstack, "trapz": np.trapezoid,
        "asscalar": _asscalar, "asfarray": _asfarray, "in1d": _in1d,
    }  # fmt: skip
    for name, meaning in old_names.items():
        vars(np).setdefault(name, meaning)
