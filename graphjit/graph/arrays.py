"""Turns Python values into arrays, choosing and checking dtypes as TensorFlow does."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Dimension
from graphjit.ir import Array


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """A new array. NumPy values may be cast to `dtype`; Python values must fit its kind."""
    typed = hasattr(value, "__array__")
    array = np.array(value, order="C")
    if array.dtype.kind in "OSU":
        array, typed = _from_objects(np.array(value, object), dtype), False
    elif not typed and array.dtype == np.float64 and array.ndim and (array >= 2.0**63).any():
        items = np.array(value, object)  # NumPy makes floats of a mix of int64 and uint64
        if all(isinstance(item, int) and 0 <= item < 2**64 for item in items.flat):
            array = items.astype(np.uint64)
    if dtype is None:
        storage = dtypes.as_dtype(array.dtype).numpy if typed else _default(array)
        return array.astype(storage, copy=False)
    if array.size and not _fits(array, dtype, typed):
        raise TypeError(f"Expected {dtype.name}, but got {reprlib.repr(value)}")
    if array.dtype == dtype.numpy:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy)


def as_strings(value: Any) -> Array:
    """An array of `bytes` objects. NumPy's own string types would drop trailing zero bytes."""
    items = np.array(value, object)
    return np.array([_as_bytes(item) for item in items.flat], object).reshape(items.shape)


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    raise TypeError(f"Expected a string, but got {reprlib.repr(item)}")


def _from_objects(items: Array, dtype: DType | None) -> Array:
    values = [item.value if isinstance(item, Dimension) else item for item in items.flat]
    if any(value is None for value in values):
        if items.ndim:
            raise TypeError(
                f"Cannot convert {reprlib.repr(items.tolist())} to a tensor: it holds None. "
                "Use -1 or tf.shape(x) for an unknown dimension"
            )
        raise ValueError("None values not supported.")
    if not values or isinstance(values[0], str | bytes):
        return as_strings(items)
    numbers = np.array(values)
    if numbers.dtype.kind == "O" and dtype is not None and dtype.is_floating:
        numbers = numbers.astype(np.float64)  # integers beyond 64 bits
    if numbers.dtype.kind in "OSU" or numbers.ndim != 1:
        raise TypeError(f"Cannot convert {reprlib.repr(items.tolist())} to a tensor")
    return numbers.reshape(items.shape)


def _default(array: Array) -> Any:
    """Python's floats become float32, and its integers int32 if they fit."""
    if array.dtype == np.float64:
        return np.float32
    if array.dtype == np.int64 and (array.astype(np.int32) == array).all():
        return np.int32
    return array.dtype


def _fits(array: Array, dtype: DType, typed: bool) -> bool:
    kind = array.dtype.kind
    if (kind == "O") != (dtype.numpy.kind == "O"):
        return False
    if typed or kind in "bO" or dtype.is_complex:
        return True
    return kind != "c" if dtype.is_floating else kind in "iu" and not dtype.is_bool
