"""The gamma distribution, and those whose samples are made from its samples."""

from __future__ import annotations

from typing import Any

import numpy as np

import graphjit as tf
from graphjit.distributions.base import Family, RegisterKL, floats

__all__ = ["Beta", "Dirichlet", "Exponential", "Gamma"]


class Gamma(Family):
    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        super().__init__(locals(), *floats(concentration, rate))
        names = "concentration", "rate"
        self.concentration, self.rate = map(self._positive, self._graph_parents, names)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_normalization(self) -> Any:
        return tf.lgamma(self.concentration) - self.concentration * tf.log(self.rate)

    def _log_prob(self, x: Any) -> Any:
        x = self._positive(x, "A sample")
        return tf.math.xlogy(self.concentration - 1, x) - self.rate * x - self._log_normalization()

    def _cdf(self, x: Any) -> Any:
        return tf.igamma(self.concentration, self.rate * self._positive(x, "A sample"))

    def _entropy(self) -> Any:
        shape = self.concentration
        return shape - tf.log(self.rate) + tf.lgamma(shape) + (1 - shape) * tf.digamma(shape)

    def _mean(self) -> Any:
        return self.concentration / self.rate

    def _variance(self) -> Any:
        return self.concentration / tf.square(self.rate)

    def _mode(self) -> Any:
        return self._where_defined(self.concentration > 1, (self.concentration - 1) / self.rate)


@RegisterKL(Gamma, Gamma)
def _between_gammas(a: Gamma, b: Gamma, name: str | None = None) -> Any:
    mean_log = tf.digamma(a.concentration) - tf.log(a.rate)
    linear = (a.concentration - b.concentration) * mean_log + (b.rate - a.rate) * a._mean()
    return linear + b._log_normalization() - a._log_normalization()


class Exponential(Gamma):
    def __init__(
        self,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Exponential",
    ) -> None:
        super().__init__(1, rate, validate_args, allow_nan_stats, name)
        self._parameters = self.parameters
        del self._parameters["concentration"]

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return -tf.log(open_uniform(self, n, seed)) / self.rate

    def _cdf(self, x: Any) -> Any:
        return -tf.expm1(self._log_survival_function(x))

    def _log_survival_function(self, x: Any) -> Any:
        return -self.rate * self._positive(x, "A sample")


def open_uniform(family: Family, n: Any, seed: int | None) -> Any:
    """Uniform noise that is never 0, so that it has a logarithm."""
    tiny = np.finfo(family._zeros.dtype.as_numpy_dtype).tiny
    return family._noise(tf.random_uniform, n, seed, tiny, 1)


class Beta(Family):
    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        super().__init__(locals(), *floats(concentration1, concentration0))
        ones, zeros = (self._positive(x, "A concentration") for x in self._graph_parents)
        self.concentration1, self.concentration0 = ones, zeros
        self.total_concentration = ones + zeros

    def _as_dirichlet(self) -> Dirichlet:
        pair = [x + self._zeros for x in (self.concentration1, self.concentration0)]
        return Dirichlet(tf.stack(pair, -1), allow_nan_stats=self.allow_nan_stats)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self._as_dirichlet()._sample_n(n, seed)[..., 0]

    def _log_prob(self, x: Any) -> Any:
        x = self._valid(x, lambda x: (x > 0) & (x < 1), "A sample must be between 0 and 1")
        ones, zeros = self.concentration1, self.concentration0
        log_beta = tf.lgamma(ones) + tf.lgamma(zeros) - tf.lgamma(self.total_concentration)
        return tf.math.xlogy(ones - 1, x) + (zeros - 1) * tf.log1p(-x) - log_beta

    def _cdf(self, x: Any) -> Any:
        zeros = self._zeros + tf.zeros_like(x)
        return tf.betainc(self.concentration1 + zeros, self.concentration0 + zeros, x + zeros)

    def _entropy(self) -> Any:
        return self._as_dirichlet()._entropy()

    def _mean(self) -> Any:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Any:
        return self._as_dirichlet()._mode()[..., 0]


@RegisterKL(Beta, Beta)
def _between_betas(a: Beta, b: Beta, name: str | None = None) -> Any:
    return _between_dirichlets(a._as_dirichlet(), b._as_dirichlet())


class Shares(Family):
    """Its samples are vectors with a fixed sum."""

    _event_rank = 1

    def _shares_and_spread(self) -> tuple[Any, Any]:
        """The mean share of each class, and the covariance as a multiple of one draw's."""
        raise NotImplementedError

    def _variance(self) -> Any:
        shares, spread = self._shares_and_spread()
        return spread * shares * (1 - shares)

    def _covariance(self) -> Any:
        shares, spread = self._shares_and_spread()
        products = (spread * shares)[..., None] * shares[..., None, :]
        return tf.matrix_set_diag(-products, self._variance())


class Dirichlet(Shares):
    def __init__(
        self,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Dirichlet",
    ) -> None:
        super().__init__(locals(), *floats(concentration))
        self.concentration = self._positive(self._graph_parents[0], "concentration")
        self.total_concentration = tf.reduce_sum(self.concentration, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        weights = tf.random_gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return weights / tf.reduce_sum(weights, -1, keepdims=True)

    def _log_prob(self, x: Any) -> Any:
        x = self._valid(self._positive(x, "A sample"), sums_to_one, "A sample must sum to 1")
        terms = tf.math.xlogy(self.concentration - 1, x)
        return tf.reduce_sum(terms, -1) - tf.lbeta(self.concentration)

    def _mean_log(self) -> Any:
        return tf.digamma(self.concentration) - tf.digamma(self.total_concentration)[..., None]

    def _entropy(self) -> Any:
        terms = (self.concentration - 1) * self._mean_log()
        return tf.lbeta(self.concentration) - tf.reduce_sum(terms, -1)

    def _mean(self) -> Any:
        return self.concentration / self.total_concentration[..., None]

    def _shares_and_spread(self) -> tuple[Any, Any]:
        return self._mean(), 1 / (1 + self.total_concentration[..., None])

    def _mode(self) -> Any:
        excess = self.concentration - 1
        is_defined = tf.reduce_all(excess > 0, -1, keepdims=True)
        return self._where_defined(is_defined, excess / tf.reduce_sum(excess, -1, keepdims=True))


def sums_to_one(x: Any) -> Any:
    return tf.abs(tf.reduce_sum(x, -1) - 1) < 20 * np.finfo(x.dtype.as_numpy_dtype).eps


@RegisterKL(Dirichlet, Dirichlet)
def _between_dirichlets(a: Dirichlet, b: Dirichlet, name: str | None = None) -> Any:
    linear = tf.reduce_sum((a.concentration - b.concentration) * a._mean_log(), -1)
    return linear + tf.lbeta(b.concentration) - tf.lbeta(a.concentration)
