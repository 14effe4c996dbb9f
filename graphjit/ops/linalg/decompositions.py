"""The Cholesky, QR, singular value and eigenvalue decompositions.

An eigenvector or a singular vector is defined only up to its sign, and ours may differ from TF's.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.graph.shapes import Size, Sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.linalg.matrices import (
    adjoint,
    adjoint_times,
    lapack,
    lower_half,
    matrix_sizes,
    square_shape,
    times_adjoint,
)
from graphjit.ops.linalg.solvers import matrix_triangular_solve

__all__ = ["cholesky", "qr", "self_adjoint_eig", "self_adjoint_eigvals", "svd"]


def _least(a: Size, b: Size) -> Size:
    return None if a is None or b is None else min(a, b)


def _safe_reciprocal(x: Tensor) -> Tensor:
    """1 / x, but 0 at 0: repeated values then leave a gradient finite."""
    return x / (x * x + 1e-20)


def _inverse_gaps(values: Tensor) -> Tensor:
    """Element (i, j) is 1 / (values[j] - values[i]), and the diagonal is 0."""
    inverses = _safe_reciprocal(values[..., None, :] - values[..., None])
    # The diagonal is 0 already, but its huge slope there would drown second derivatives.
    return array.matrix_set_diag(inverses, array.zeros_like(values))


def _cholesky(matrix: ir.Array) -> ir.Array:
    """A matrix that is not positive definite gives a triangle of NaN."""
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrix)
    if matrix.ndim > 2:
        return np.stack([_cholesky(each) for each in matrix])
    return np.tril(np.full_like(matrix, np.nan))


def _cholesky_gradient(op: Operation, grad: Tensor) -> Tensor:
    (factor,) = op.outputs
    left = matrix_triangular_solve(factor, lower_half(adjoint_times(factor, grad)), adjoint=True)
    both = matrix_triangular_solve(factor, adjoint(left), adjoint=True)
    return 0.5 * (both + adjoint(both))


def _qr_shapes(sizes: Sizes, *, full_matrices: bool) -> list[Sizes]:
    batch, rows, columns = matrix_sizes(sizes)
    inner = rows if full_matrices else _least(rows, columns)
    return [(*batch, rows, inner), (*batch, inner, columns)]


def _tall_qr_gradient(q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    half = lower_half(times_adjoint(r, r_grad) - adjoint_times(q_grad, q))
    return adjoint(matrix_triangular_solve(r, adjoint(q_grad + q @ (half + adjoint(half))), False))


def _qr_gradient(op: Operation, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    (matrix,), (q, r) = op.inputs, op.outputs
    _, rows, columns = matrix_sizes(matrix.sizes)
    if rows is None or columns is None or (op.attrs["full_matrices"] and rows > columns):
        raise NotImplementedError(
            f"The gradient of {op.name} needs a known matrix size, and no `full_matrices` if tall"
        )
    if rows >= columns:
        return _tall_qr_gradient(q, r, q_grad, r_grad)
    q_grad += times_adjoint(matrix[..., rows:], r_grad[..., rows:])
    square = _tall_qr_gradient(q, r[..., :rows], q_grad, r_grad[..., :rows])
    return array.concat([square, q @ r_grad[..., rows:]], -1)


def _eigh(matrix: ir.Array, *, compute_v: bool) -> Any:
    if np.isnan(np.tril(matrix)).any():  # LAPACK may give finite nonsense for it
        raise ValueError("a matrix that holds NaN has no eigenvalues")
    return np.linalg.eigh(matrix) if compute_v else (np.linalg.eigvalsh(matrix), np.empty(0))


def _eigh_shapes(sizes: Sizes, *, compute_v: bool) -> list[Sizes]:
    square = square_shape(sizes)
    return [square[:-1], square if compute_v else (0,)]


def _eigh_gradient(op: Operation, values_grad: Tensor, vectors_grad: Tensor) -> Tensor:
    values, vectors = op.outputs if op.attrs["compute_v"] else self_adjoint_eig(op.inputs[0])
    inner = array.matrix_diag(values_grad)
    if op.attrs["compute_v"]:
        inner += _inverse_gaps(values) * adjoint_times(vectors, vectors_grad)
    full = times_adjoint(vectors @ inner, vectors)
    return lower_half(full + adjoint(full))  # only the lower triangle was read


def _svd(matrix: ir.Array, *, compute_uv: bool, full_matrices: bool) -> Any:
    # LAPACK may never return from a matrix that is not finite.
    finite = np.isfinite(matrix).all((-2, -1), keepdims=True)
    matrix, poison = np.where(finite, matrix, 0), np.where(finite, 1, np.float32(np.nan))
    if not compute_uv:
        return np.linalg.svdvals(matrix) * poison[..., 0], np.empty(0), np.empty(0)
    u, s, vh = np.linalg.svd(matrix, full_matrices)
    return s * poison[..., 0], u * poison, vh.mT.conj() * poison


def _svd_shapes(sizes: Sizes, *, compute_uv: bool, full_matrices: bool) -> list[Sizes]:
    batch, *sides = matrix_sizes(sizes)
    inner = _least(*sides)
    bases = [(*batch, side, side if full_matrices else inner) for side in sides]
    return [(*batch, inner), *(bases if compute_uv else [(0,), (0,)])]


def _svd_gradient(op: Operation, s_grad: Tensor, u_grad: Tensor, v_grad: Tensor) -> Tensor:
    if not op.attrs["compute_uv"]:
        _, u, v = svd(op.inputs[0])
        return times_adjoint(u * s_grad[..., None, :], v)
    _, rows, columns = matrix_sizes(op.inputs[0].sizes)
    if op.attrs["full_matrices"] and (rows is None or rows != columns):
        raise NotImplementedError(f"With `full_matrices`, {op.name} has a gradient only if square")
    s, u, v = op.outputs
    row, inverse = s[..., None, :], _safe_reciprocal(s)[..., None, :]
    u_turn, v_turn = adjoint_times(u, u_grad), adjoint_times(v, v_grad)
    u_skew, v_skew = u_turn - adjoint(u_turn), v_turn - adjoint(v_turn)
    inner = array.matrix_diag(s_grad) + _inverse_gaps(s * s) * (
        u_skew * row + s[..., None] * v_skew
    )
    if s.dtype.is_complex:  # the phase that each pair of vectors shares
        inner += 0.5 * array.matrix_band_part(u_skew, 0, 0) * inverse
    left = u @ inner + (u_grad - u @ u_turn) * inverse
    return times_adjoint(left, v) + times_adjoint(u * inverse, v_grad - v @ v_turn)


Cholesky = lapack("Cholesky", _cholesky, square_shape, _cholesky_gradient)
QrOp = lapack(
    "Qr",
    lambda x, *, full_matrices: np.linalg.qr(x, "complete" if full_matrices else "reduced"),
    _qr_shapes,
    _qr_gradient,
    outputs=2,
)
SelfAdjointEig = lapack("SelfAdjointEigV2", _eigh, _eigh_shapes, _eigh_gradient, outputs=2)
Svd = lapack("Svd", _svd, _svd_shapes, _svd_gradient, outputs=3)


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangle `l` for which `l @ adjoint(l)` is the matrix."""
    return Cholesky(input, name=name)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Qr:
    return Qr(*QrOp.many(input, full_matrices=full_matrices, name=name))


def self_adjoint_eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues, ascending, and the eigenvectors as columns, from the lower triangle."""
    values, vectors = SelfAdjointEig.many(tensor, compute_v=True, name=name)
    return values, vectors


def self_adjoint_eigvals(tensor: Any, name: str | None = None) -> Tensor:
    return SelfAdjointEig(tensor, compute_v=False, name=name)


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """`s, u, v`, for which the matrix is `u @ diag(s) @ adjoint(v)`; or `s` alone."""
    s, u, v = Svd.many(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (math.real(s), u, v) if compute_uv else math.real(s)
