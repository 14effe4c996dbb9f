"""The distributions that are a standard one, moved and stretched."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import graphjit as tf
from graphjit.distributions.base import Family, RegisterKL, floats, next_seed

__all__ = ["Laplace", "Normal", "StudentT", "Uniform"]

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Symmetric(Family):
    """A subclass describes its standard member, which has `loc` 0 and `scale` 1."""

    _standard_entropy: float
    _standard_stddev: float

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(locals(), *floats(loc, scale))
        self.loc, scale = self._graph_parents
        self.scale = self._positive(scale, "scale")

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        raise NotImplementedError

    def _standard_log_prob(self, z: Any) -> Any:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Any) -> Any:
        raise NotImplementedError

    def _z(self, x: Any) -> Any:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self._standard_sample(n, seed) * self.scale + self.loc

    def _log_prob(self, x: Any) -> Any:
        return self._standard_log_prob(self._z(x)) - tf.log(self.scale)

    def _log_cdf(self, x: Any) -> Any:
        return self._standard_log_cdf(self._z(x))

    def _log_survival_function(self, x: Any) -> Any:
        return self._standard_log_cdf(-self._z(x))

    def _survival_function(self, x: Any) -> Any:
        return tf.exp(self._log_survival_function(x))

    def _entropy(self) -> Any:
        return self._standard_entropy + tf.log(self.scale + self._zeros)

    def _stddev(self) -> Any:
        return self._standard_stddev * self.scale + self._zeros

    def _mean(self) -> Any:
        return self.loc + self._zeros

    _mode = _mean


class Normal(Symmetric):
    _standard_entropy, _standard_stddev = HALF_LOG_TWO_PI + 0.5, 1.0

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        return self._noise(tf.random_normal, n, seed)

    def _standard_log_prob(self, z: Any) -> Any:
        return -0.5 * tf.square(z) - HALF_LOG_TWO_PI

    def _standard_log_cdf(self, z: Any) -> Any:
        # Each formula sees only its own range, so that the others' gradients stay finite.
        edge = -20 if z.dtype == tf.float64 else -10  # beyond it, the tail soon underflows
        far, near = tf.minimum(z, edge), tf.clip_by_value(z, edge, 0)
        series = 1 - far**-2 + 3 * far**-4 - 15 * far**-6
        tail = self._standard_log_prob(far) + tf.log(series / -far)
        lower = tf.where_v2(z < edge, tail, tf.log(_normal_cdf(near)))
        return tf.where_v2(z > 0, tf.log1p(-_normal_cdf(-tf.maximum(z, 0))), lower)

    def _cdf(self, x: Any) -> Any:
        return _normal_cdf(self._z(x))

    def _quantile(self, p: Any) -> Any:
        return tf.math.ndtri(p) * self.scale + self.loc


def _normal_cdf(z: Any) -> Any:
    return 0.5 * tf.erfc(-z * math.sqrt(0.5))


@RegisterKL(Normal, Normal)
def _between_normals(a: Normal, b: Normal, name: str | None = None) -> Any:
    ratio = tf.square(a.scale / b.scale)
    return 0.5 * (tf.square(b._z(a.loc)) + (ratio - 1 - tf.log(ratio)))


class Laplace(Symmetric):
    _standard_entropy, _standard_stddev = math.log(2) + 1, math.sqrt(2)

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        above_minus_one = np.nextafter(*np.array([-1, 0], self.dtype.as_numpy_dtype))
        uniform = self._noise(tf.random_uniform, n, seed, above_minus_one, 1)
        return -tf.sign(uniform) * tf.log1p(-tf.abs(uniform))

    def _standard_log_prob(self, z: Any) -> Any:
        return -tf.abs(z) - math.log(2)

    def _standard_log_cdf(self, z: Any) -> Any:
        return tf.where_v2(z < 0, z - math.log(2), tf.log1p(-0.5 * tf.exp(-tf.maximum(z, 0))))


class StudentT(Family):
    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        super().__init__(locals(), *floats(df, loc, scale))
        df, self.loc, self.scale = self._graph_parents
        self.df = self._positive(df, "df")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        normal, df = self._noise(tf.random_normal, n, seed), self.df + self._zeros
        chi_squared = tf.random_gamma([n], df / 2, 0.5, self.dtype, next_seed(seed))
        return normal * tf.rsqrt(chi_squared / df) * self.scale + self.loc

    def _log_normalization(self) -> Any:
        log_beta = math.log(math.pi) / 2 + tf.lgamma(self.df / 2) - tf.lgamma((self.df + 1) / 2)
        return tf.log(tf.abs(self.scale)) + tf.log(self.df) / 2 + log_beta

    def _log_prob(self, x: Any) -> Any:
        squared = tf.square((x - self.loc) / self.scale)
        return -(self.df + 1) / 2 * tf.log1p(squared / self.df) - self._log_normalization()

    def _cdf(self, x: Any) -> Any:
        z = (x - self.loc) / tf.abs(self.scale)
        share = self.df / (z * z + self.df)
        tail = tf.betainc(self.df / 2 + tf.zeros_like(share), 0.5, share) / 2
        return tf.where_v2(z < 0, tail, 1 - tail)

    def _entropy(self) -> Any:
        half = (self.df + 1) / 2 + self._zeros
        return self._log_normalization() + half * (tf.digamma(half) - tf.digamma(self.df / 2))

    def _mean(self) -> Any:
        return self._where_defined(self.df > 1, self.loc + self._zeros)

    def _variance(self) -> Any:
        is_finite = self.df > 2
        finite = tf.square(self.scale) * self.df / tf.where_v2(is_finite, self.df - 2, 1)
        variance = tf.where_v2(is_finite, finite + self._zeros, math.inf)
        return self._where_defined(self.df > 1, variance)

    def _mode(self) -> Any:
        return tf.identity(self.loc)


class Uniform(Family):
    """Over `[low, high)`."""

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        super().__init__(locals(), *floats(low, high))
        low, self.high = self._graph_parents
        self.low = self._valid(low, lambda low: low < self.high, "low must be less than high")

    def range(self, name: str = "range") -> Any:
        return tf.subtract(self.high, self.low, name=name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.low + self.range() * self._noise(tf.random_uniform, n, seed)

    def _prob(self, x: Any) -> Any:
        density = tf.where_v2((x < self.low) | (x >= self.high), self._zeros, 1 / self.range())
        return tf.where_v2(tf.is_nan(x), x, density)

    def _cdf(self, x: Any) -> Any:
        return tf.clip_by_value((x - self.low) / self.range(), 0, 1)

    def _entropy(self) -> Any:
        return tf.log(self.range())

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _variance(self) -> Any:
        return tf.square(self.range()) / 12
