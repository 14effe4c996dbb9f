"""Putting complex numbers together and taking them apart."""

# The rows of the tables refer to one another, in an order that mypy cannot follow.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import COMPLEX, NUMBERS
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.elementwise import elementwise
from graphjit.ops.math.tables import operands

__all__ = ["angle", "complex", "conj", "imag", "real"]

_COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


def conjugate(z: ir.Node) -> ir.Node:
    if z.dtype.kind != "c":
        return z
    return ir.apply("complex", ir.apply("real", z), ir.apply("negative", ir.apply("imag", z)))


def _part(
    type: str, lower: Callable[[ir.Node], ir.Node], gradient: Callable[[Tensor, Tensor], Tensor]
) -> Callable[[Tensor, str | None], Tensor]:
    """An op from complex numbers to real ones, with `gradient(grad, z)`."""
    op = elementwise(
        type,
        COMPLEX,
        lambda ctx, z, Tout: lower(z),
        lambda grad, z, y, Tout: gradient(grad, z),
        output="Tout",
    )
    return lambda z, name: op(z, Tout=z.dtype.real_dtype, name=name)


_real = _part("Real", lambda z: ir.apply("real", z), lambda grad, z: complex(grad, 0))
_imag = _part("Imag", lambda z: ir.apply("imag", z), lambda grad, z: complex(0, grad))
_angle = _part(
    "Angle",
    lambda z: ir.apply("atan2", ir.apply("imag", z), ir.apply("real", z)),
    lambda grad, z: complex(0, grad) / conj(z),
)
modulus = _part(
    "ComplexAbs", lambda z: ir.apply("abs", z), lambda grad, z: complex(grad, 0) * math.sign(z)
)
Conj = elementwise("Conj", COMPLEX, lambda ctx, z: conjugate(z), lambda grad, z, y: conj(grad))
Complex = elementwise(
    "Complex",
    frozenset(_COMPLEX_OF),
    lambda ctx, real, imag, Tout: ir.apply("complex", real, imag),
    lambda grad, *values, Tout: (real(grad), imag(grad)),
    inputs=("real", "imag"),
    output="Tout",
)


@composite("Complex")
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    real, imag = operands(real, imag, ("real", "imag"))
    return Complex(real, imag, Tout=_COMPLEX_OF.get(real.dtype.base_dtype), name=name)


@composite("Real")
def real(input: Any, name: str | None = None) -> Tensor:
    z = _number(input)
    return _real(z, name) if z.dtype.is_complex else z


@composite("Imag")
def imag(input: Any, name: str | None = None) -> Tensor:
    z = _number(input)
    return _imag(z, name) if z.dtype.is_complex else array.zeros_like(z)


@composite("Angle")
def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of each number: for a real one, pi if it is negative and otherwise 0."""
    z = _number(input)
    return _angle(z, name) if z.dtype.is_complex else math.cast(z < 0, z.dtype) * np.pi


@composite("Conj")
def conj(x: Any, name: str | None = None) -> Tensor:
    z = _number(x)
    return Conj(z, name=name) if z.dtype.is_complex else z


def _number(value: Any) -> Tensor:
    z = convert_to_tensor(value, name="input")
    if z.dtype.base_dtype not in NUMBERS:
        raise TypeError(f"Expected numbers, but got {z!r}")
    return z
