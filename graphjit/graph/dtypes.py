"""Element types, their NumPy storage, and the families that ops accept."""

from __future__ import annotations

import builtins
from functools import cached_property
from typing import Any

import numpy as np

__all__ = [
    "DType",
    "as_dtype",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "double",
    "float16",
    "float32",
    "float64",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "qint8",
    "qint16",
    "qint32",
    "quint8",
    "quint16",
    "resource",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "variant",
]

_REFERENCE = 100  # TF numbers the type of a variable's own tensor this far above its base type
_by_spelling: dict[Any, DType] = {}


class DType:
    """One element type. There is one instance of each, so `is` compares them."""

    def __init__(self, name: str, number: int, storage: Any, base: DType | None = None) -> None:
        self.name, self.as_datatype_enum = name, number
        self._storage = storage
        self.base_dtype: DType = base or self
        self.is_quantized = name.startswith("q")
        self.is_floating = "float" in name
        self.is_complex = name.startswith("complex")
        self.is_bool = name.startswith("bool")
        self.is_integer = name.startswith(("int", "uint"))
        self.is_unsigned = name.startswith("uint")
        self.is_numpy_compatible = not name.startswith(("resource", "variant"))
        self._is_ref_dtype = base is not None
        self._as_ref: DType = (
            self if base else DType(f"{name}_ref", number + _REFERENCE, storage, self)
        )
        _by_spelling[name] = _by_spelling[number] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """How arrays hold it. A string is a `bytes` object."""
        storage: np.dtype[Any] = np.dtype(self._storage or _ml_dtypes().bfloat16)
        return storage

    @property
    def as_numpy_dtype(self) -> Any:
        return object if self.numpy.kind == "O" else self.numpy.type

    @property
    def real_dtype(self) -> DType:
        return as_dtype(np.finfo(self.numpy).dtype) if self.is_complex else self

    @property
    def size(self) -> int:
        return 0 if self.numpy.kind == "O" else self.numpy.itemsize

    @property
    def min(self) -> Any:
        return self.info().min

    @property
    def max(self) -> Any:
        return self.info().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of intensities in an image of this type."""
        return (0, self.max if self.is_integer else 1)

    def info(self) -> Any:
        """NumPy's `finfo` or `iinfo`."""
        if self.is_floating:
            return (np if self._storage else _ml_dtypes()).finfo(self.numpy)
        if self.is_integer:
            return np.iinfo(self.numpy)
        raise TypeError(f"{self.name} has no smallest or largest value")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


def _ml_dtypes() -> Any:
    import ml_dtypes  # only bfloat16 needs it, and it takes longer to import than all the rest

    return ml_dtypes


def as_dtype(type_value: Any) -> DType:
    """The DType for a name, a NumPy or Python type, or TF's number for it."""
    if isinstance(type_value, DType):
        return type_value
    try:
        if type_value in _by_spelling:
            return _by_spelling[type_value]
        if type_value is not None and not isinstance(type_value, str | int):
            storage = np.dtype(type_value)
            return string if storage.kind in "OSU" else _by_spelling[storage.name]
    except (TypeError, ValueError, KeyError):
        pass
    raise TypeError(f"Cannot convert {type_value!r} to a DType")


float16 = half = DType("float16", 19, np.float16)
bfloat16 = DType("bfloat16", 14, None)
float32 = DType("float32", 1, np.float32)
float64 = double = DType("float64", 2, np.float64)
complex64 = DType("complex64", 8, np.complex64)
complex128 = DType("complex128", 18, np.complex128)
int8 = DType("int8", 6, np.int8)
int16 = DType("int16", 5, np.int16)
int32 = DType("int32", 3, np.int32)
int64 = DType("int64", 9, np.int64)
uint8 = DType("uint8", 4, np.uint8)
uint16 = DType("uint16", 17, np.uint16)
uint32 = DType("uint32", 22, np.uint32)
uint64 = DType("uint64", 23, np.uint64)
bool = DType("bool", 10, np.bool_)
string = DType("string", 7, object)
qint8 = DType("qint8", 11, np.int8)
qint16 = DType("qint16", 15, np.int16)
qint32 = DType("qint32", 13, np.int32)
quint8 = DType("quint8", 12, np.uint8)
quint16 = DType("quint16", 16, np.uint16)
resource = DType("resource", 20, object)
variant = DType("variant", 21, object)

FLOATS = frozenset({float16, bfloat16, float32, float64})
COMPLEX = frozenset({complex64, complex128})
SIGNED = frozenset({int8, int16, int32, int64})
UNSIGNED = frozenset({uint8, uint16, uint32, uint64})
INDICES = frozenset({int32, int64})
INTEGERS = SIGNED | UNSIGNED
INEXACT = FLOATS | COMPLEX
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX

_by_spelling.update({dtype.numpy: dtype for dtype in NUMBERS - {bfloat16} | {bool}})
_by_spelling.update({"half": float16, "float": float32, "double": float64, float: float32})
