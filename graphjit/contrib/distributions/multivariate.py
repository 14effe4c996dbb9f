"""Normal distributions of vectors: `loc + scale @ z`, for independent standard normals `z`."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.distributions.base import Family, RegisterKL, floats
from graphjit.distributions.located import HALF_LOG_TWO_PI

__all__ = ["MultivariateNormalDiag", "MultivariateNormalFullCovariance", "MultivariateNormalTriL"]


class _MultivariateNormal(Family):
    """The scale is a lower triangle. If it is diagonal, no matrix is made for it."""

    _event_rank = 1

    def __init__(self, arguments: Any, loc: Any, diagonal: Any, triangle: Any = None) -> None:
        super().__init__(arguments, loc, diagonal)
        self.loc, self._triangle = loc, triangle
        self._diagonal = self._valid(
            diagonal + self._zeros, lambda x: tf.not_equal(x, 0), "The scale must be invertible"
        )

    def _matrix(self) -> Any:
        if self._triangle is None:
            return tf.matrix_diag(self._diagonal)
        return self._triangle + self._zeros[..., None]

    def _whitened(self, x: Any) -> Any:
        if self._triangle is None:
            return x / self._diagonal
        identity = tf.matrix_diag(tf.ones_like(self._diagonal))
        return _product(tf.matrix_triangular_solve(self._matrix(), identity), x)

    def _log_determinant(self) -> Any:
        return tf.reduce_sum(tf.log(tf.abs(self._diagonal)), -1)

    def _size(self) -> Any:
        return tf.cast(tf.shape(self._zeros)[-1], self.dtype)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        z = self._noise(tf.random_normal, n, seed)
        spread = z * self._diagonal if self._triangle is None else _product(self._triangle, z)
        return self.loc + spread

    def _log_prob(self, x: Any) -> Any:
        squares = tf.reduce_sum(tf.square(self._whitened(x - self.loc)), -1)
        return -squares / 2 - self._size() * HALF_LOG_TWO_PI - self._log_determinant()

    def _entropy(self) -> Any:
        return self._size() * (HALF_LOG_TWO_PI + 0.5) + self._log_determinant()

    def _mean(self) -> Any:
        return self.loc + self._zeros

    _mode = _mean

    def _variance(self) -> Any:
        if self._triangle is None:
            return tf.square(self._diagonal)
        return tf.reduce_sum(tf.square(self._matrix()), -1)

    def _covariance(self) -> Any:
        return tf.matmul(self._matrix(), self._matrix(), transpose_b=True)


def _product(matrices: Any, vectors: Any) -> Any:
    return tf.reduce_sum(matrices * vectors[..., None, :], -1)


@RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _between(a: _MultivariateNormal, b: _MultivariateNormal, name: str | None = None) -> Any:
    if b._triangle is None:
        spread = a._variance() / b._variance()
    else:
        zeros = (a._zeros + b._zeros)[..., None]
        ratio = tf.matrix_triangular_solve(b._matrix() + zeros, a._matrix() + zeros)
        spread = tf.reduce_sum(tf.square(ratio), -1)
    terms = spread + tf.square(b._whitened(a.loc - b.loc)) - 1
    return tf.reduce_sum(terms, -1) / 2 + b._log_determinant() - a._log_determinant()


def _or(value: Any, default: float) -> Any:
    return default if value is None else value


class MultivariateNormalDiag(_MultivariateNormal):
    """The scale is `scale_diag + scale_identity_multiplier`, or 1 if neither is given."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        arguments = dict(locals())
        if loc is None and scale_diag is None:
            raise ValueError("Give loc or scale_diag, to say how long the vectors are")
        multiplier = _or(scale_identity_multiplier, 1 if scale_diag is None else 0)
        loc, diagonal, multiplier = floats(_or(loc, 0), _or(scale_diag, 0), multiplier)
        super().__init__(arguments, loc, diagonal + multiplier[..., None])


class MultivariateNormalTriL(_MultivariateNormal):
    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        arguments = dict(locals())
        if loc is None and scale_tril is None:
            raise ValueError("Give loc or a matrix, to say how long the vectors are")
        loc, scale = floats(_or(loc, 0), _or(scale_tril, 1))
        if scale_tril is None:
            super().__init__(arguments, loc, scale)
        else:
            triangle = tf.matrix_band_part(scale, -1, 0)
            super().__init__(arguments, loc, tf.matrix_diag_part(scale), triangle)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        arguments, triangle = dict(locals()), None
        if covariance_matrix is not None:
            _, matrix = floats(_or(loc, 0), covariance_matrix)
            checks = [tf.assert_near(matrix, tf.matrix_transpose(matrix))] if validate_args else []
            with tf.control_dependencies(checks):
                triangle = tf.cholesky(matrix)
        super().__init__(loc, triangle, validate_args, allow_nan_stats, name)
        self._parameters = arguments
