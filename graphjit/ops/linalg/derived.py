"""What follows from a decomposition: least squares, pseudo-inverses, ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.control import cond
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.linalg.decompositions import cholesky, svd
from graphjit.ops.linalg.matrices import adjoint_times, matrix_sizes, times_adjoint
from graphjit.ops.linalg.solvers import matrix_triangular_solve

__all__ = ["cholesky_solve", "matrix_solve_ls"]


@composite("cholesky_solve")
def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """`matrix_solve`, given the matrix's Cholesky factor."""
    return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)


@composite("logdet")
def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of a positive definite matrix."""
    diagonal = array.matrix_diag_part(cholesky(matrix))
    return math.cast(2 * math.reduce_sum(math.log(math.real(diagonal)), -1), diagonal.dtype)


@composite("matrix_solve_ls")
def matrix_solve_ls(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The shortest `x` that brings `matrix @ x` nearest to `rhs`.

    `fast` solves the normal equations, so it needs full rank. As in TF, only it is regularised.
    """
    a = convert_to_tensor(matrix, name="matrix")
    b = convert_to_tensor(rhs, a.dtype, "rhs")
    if not fast:
        return pinv(a, _noise_level(a)) @ b

    ridge = convert_to_tensor(l2_regularizer, preferred_dtype=a.dtype)

    def solve(gram: Tensor, rhs: Tensor) -> Tensor:
        diagonal = array.matrix_diag_part(gram) + math.cast(ridge, gram.dtype)
        return cholesky_solve(cholesky(array.matrix_set_diag(gram, diagonal)), rhs)

    def tall() -> Tensor:
        return solve(adjoint_times(a, a), adjoint_times(a, b))

    def wide() -> Tensor:
        return adjoint_times(a, solve(times_adjoint(a, a), b))

    _, rows, columns = matrix_sizes(a.sizes)
    if rows is not None and columns is not None:
        return tall() if rows >= columns else wide()
    solution: Tensor = cond(array.shape(a)[-2] >= array.shape(a)[-1], tall, wide)
    return solution


def _noise_level(a: Tensor) -> Tensor:
    """The share of the largest singular value that rounding alone can give another."""
    real = a.dtype.base_dtype.real_dtype
    return math.cast(math.reduce_max(array.shape(a)[-2:]), real) * float(np.finfo(real.numpy).eps)


@composite("pinv")
def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values under `rcond` times the largest count as zero."""
    a = convert_to_tensor(a, name="a")
    s, u, v = svd(a)
    rcond = 10 * _noise_level(a) if rcond is None else convert_to_tensor(rcond, s.dtype)
    cutoff = rcond * math.reduce_max(s, -1)
    inverse = 1 / array.where_v2(s > cutoff[..., None], s, np.inf)
    return times_adjoint(v * math.cast(inverse, v.dtype)[..., None, :], u)


@composite("matrix_rank")
def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of singular values above `tol`."""
    a = convert_to_tensor(a, name="a")
    s = svd(a, compute_uv=False)
    tol = _noise_level(a) * math.reduce_max(s, -1, keepdims=True) if tol is None else tol
    return math.reduce_sum(math.cast(s > tol, dtypes.int32), -1)
