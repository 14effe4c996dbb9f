"""The exponential, the logarithm and the square root of a square matrix, by SciPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.linalg.matrices import adjoint, lapack, square_shape

__all__ = ["matrix_square_root"]


def _gradient(op: Operation, grad: Tensor) -> Tensor:
    """For any function f, the corner of f([[A, E], [0, A]]) is the slope of f at A along E."""
    a = adjoint(op.inputs[0])
    rows = [array.concat([a, grad], -1), array.concat([array.zeros_like(a), a], -1)]
    top = array.split(op.definition(array.concat(rows, -2)), 2, axis=-2)[0]
    return array.split(top, 2, axis=-1)[1]


def _matrix_function(type: str, function: str) -> Callable[..., Tensor]:
    def compute(x: ir.Array) -> ir.Array:
        import scipy.linalg

        result = np.full_like(x, np.nan)  # stays where a real matrix has no real result
        for index in np.ndindex(x.shape[:-2]):
            if x.size and np.isfinite(x[index]).all():
                value = getattr(scipy.linalg, function)(x[index].astype(np.result_type(x, float)))
                if np.iscomplexobj(x) or np.isrealobj(value := np.real_if_close(value)):
                    result[index] = value
        return result

    definition = lapack(type, compute, square_shape, _gradient)

    def call(input: Any, name: str | None = None) -> Tensor:
        return definition(input, name=name)

    return call


expm = _matrix_function("MatrixExponential", "expm")
logm = _matrix_function("MatrixLogarithm", "logm")
matrix_square_root = _matrix_function("MatrixSquareRoot", "sqrtm")
