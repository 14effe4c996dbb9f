"""Inverses, determinants and the solutions of square systems."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.graph.shapes import Sizes, broadcast_sizes, merge_size, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.linalg.matrices import (
    adjoint_times,
    lapack,
    matrix_sizes,
    square_shape,
    times_adjoint,
)

__all__ = ["matrix_determinant", "matrix_inverse", "matrix_solve", "matrix_triangular_solve"]


def _oriented(matrix: ir.Array, adjoint: bool) -> ir.Array:
    return matrix.mT.conj() if adjoint else matrix


def _solve(matrix: ir.Array, rhs: ir.Array | None = None, *, adjoint: bool) -> ir.Array:
    """With no right-hand side, the inverse."""
    matrix = _oriented(matrix, adjoint)
    if not np.isnan(matrix[..., :1, :1]).any():  # TF counts a first pivot of NaN as a zero one
        with suppress(np.linalg.LinAlgError):
            return np.linalg.inv(matrix) if rhs is None else np.linalg.solve(matrix, rhs)
    raise ValueError("Input is not invertible")


def _inverse_gradient(op: Operation, grad: Tensor) -> Tensor:
    (inverse,) = op.outputs
    if op.attrs["adjoint"]:
        return -(times_adjoint(inverse, grad) @ inverse)
    return -adjoint_times(inverse, times_adjoint(grad, inverse))


def _log_determinant_gradient(op: Operation, _: Any, grad: Tensor) -> Tensor:
    return grad[..., None, None] * matrix_inverse(op.inputs[0], adjoint=True)


def _determinant_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _log_determinant_gradient(op, None, grad * math.conj(op.outputs[0]))


def _solve_shape(matrix: Sizes, rhs: Sizes, **attrs: Any) -> Sizes:
    """Only a triangular system broadcasts its batch."""
    *batch, order, _ = square_shape(matrix)
    rhs_batch, rows, columns = matrix_sizes(rhs)
    common = (broadcast_sizes if "lower" in attrs else merge_sizes)(tuple(batch), rhs_batch)
    return (*(common or ()), merge_size(order, rows), columns)


def _solve_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    (matrix, rhs), (solution,), adjoint = op.inputs, op.outputs, op.attrs["adjoint"]
    rhs_grad = op.definition(matrix, grad, **{**op.attrs, "adjoint": not adjoint})
    matrix_grad = -times_adjoint(*((solution, rhs_grad) if adjoint else (rhs_grad, solution)))
    if "lower" in op.attrs:
        band = (-1, 0) if op.attrs["lower"] else (0, -1)
        matrix_grad = array.matrix_band_part(matrix_grad, *band)
    return [array.sum_like(matrix_grad, matrix), array.sum_like(rhs_grad, rhs)]


def _substitute(triangle: ir.Array, x: ir.Array, lower: bool) -> None:
    """Solves in place, by halves, so that nearly all the work is in matrix products."""
    order = triangle.shape[-1]
    if order == 1:
        x /= triangle
    elif order:
        first, second = [slice(order // 2), slice(order // 2, None)][:: 1 if lower else -1]
        _substitute(triangle[..., first, first], x[..., first, :], lower)
        x[..., second, :] -= triangle[..., second, first] @ x[..., first, :]
        _substitute(triangle[..., second, second], x[..., second, :], lower)


def _triangular_solve(matrix: ir.Array, rhs: ir.Array, *, lower: bool, adjoint: bool) -> ir.Array:
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    solution = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    _substitute(_oriented(matrix, adjoint), solution, lower != adjoint)
    return solution


MatrixInverse = lapack("MatrixInverse", _solve, square_shape, _inverse_gradient)
MatrixDeterminant = lapack(
    "MatrixDeterminant",
    np.linalg.det,
    lambda sizes: square_shape(sizes)[:-2],
    _determinant_gradient,
)
LogMatrixDeterminant = lapack(
    "LogMatrixDeterminant",
    np.linalg.slogdet,
    lambda sizes: [square_shape(sizes)[:-2]] * 2,
    _log_determinant_gradient,
    outputs=2,
)
MatrixSolve = lapack("MatrixSolve", _solve, _solve_shape, _solve_gradient, inputs=["matrix", "rhs"])
MatrixTriangularSolve = lapack(
    "MatrixTriangularSolve",
    _triangular_solve,
    _solve_shape,
    _solve_gradient,
    inputs=["matrix", "rhs"],
)


class SignAndLog(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


def matrix_inverse(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    return MatrixInverse(input, adjoint=adjoint, name=name)


def matrix_determinant(input: Any, name: str | None = None) -> Tensor:
    return MatrixDeterminant(input, name=name)


def slogdet(input: Any, name: str | None = None) -> SignAndLog:
    """The determinant as `sign * exp(log_abs_determinant)`, which does not overflow."""
    return SignAndLog(*LogMatrixDeterminant.many(input, name=name))


def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x` is `rhs`."""
    return MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


@composite("triangular_solve")
def matrix_triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`matrix_solve`, reading only the lower or the upper triangle."""
    return MatrixTriangularSolve(matrix, rhs, lower=bool(lower), adjoint=bool(adjoint))
