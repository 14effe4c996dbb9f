"""The logistic and Poisson distributions, one-hot choices, and choices that have gradients."""

from __future__ import annotations

import math
from typing import Any

import graphjit as tf
from graphjit.distributions.base import Family, floats
from graphjit.distributions.discrete import Choice, Odds, draw_classes
from graphjit.distributions.gammas import Shares, open_uniform
from graphjit.distributions.located import Symmetric

__all__ = [
    "Logistic",
    "OneHotCategorical",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
]


class Logistic(Symmetric):
    _standard_entropy, _standard_stddev = 2.0, math.pi / math.sqrt(3)

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        return _logit(open_uniform(self, n, seed))

    def _standard_log_prob(self, z: Any) -> Any:
        return tf.log_sigmoid(z) + tf.log_sigmoid(-z)

    def _standard_log_cdf(self, z: Any) -> Any:
        return tf.log_sigmoid(z)


def _logit(p: Any) -> Any:
    return tf.log(p) - tf.log1p(-p)


class Poisson(Family):
    _is_reparameterized = False

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Give either rate or log_rate")
        super().__init__(locals(), *floats(log_rate if rate is None else rate))
        (given,) = self._graph_parents
        self.rate = tf.exp(given) if rate is None else self._positive(given, "rate")
        self.log_rate = given if rate is None else tf.log(self.rate)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.random_poisson(self.rate, [n], self.dtype, seed)

    def _log_prob(self, x: Any) -> Any:
        x = self._valid(x, lambda x: x >= 0, "A count must not be negative")
        return x * self.log_rate - tf.lgamma(x + 1) - self.rate

    def _cdf(self, x: Any) -> Any:
        return tf.igammac(x + 1, self.rate)

    def _mean(self) -> Any:
        return tf.identity(self.rate)

    _variance = _mean

    def _mode(self) -> Any:
        return tf.floor(self.rate)


class OneHotCategorical(Choice, Shares):
    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.one_hot(draw_classes(self.logits, n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Any) -> Any:
        return tf.reduce_sum(tf.cast(x, self.logits.dtype) * tf.nn.log_softmax(self.logits), -1)

    def _mean(self) -> Any:
        return tf.identity(self.probs)

    def _shares_and_spread(self) -> tuple[Any, Any]:
        return self.probs, 1

    def _mode(self) -> Any:
        return tf.one_hot(tf.argmax(self.logits, -1), self.event_size, dtype=self.dtype)


class RelaxedBernoulli(Odds):
    """Samples lie in (0, 1), and come closer to a Bernoulli's as the temperature falls."""

    _is_reparameterized, _has_classes = True, False

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        super().__init__(locals(), temperature)
        self.temperature = self._positive(self._other, "temperature")
        self._logistic = Logistic(self.logits / self.temperature, 1 / self.temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.sigmoid(self._logistic._sample_n(n, seed))

    def _log_prob(self, x: Any) -> Any:
        return self._logistic._log_prob(_logit(x)) - tf.log(x) - tf.log1p(-x)

    def _log_cdf(self, x: Any) -> Any:
        return self._logistic._log_cdf(_logit(x))


class RelaxedOneHotCategorical(Odds):
    """The Gumbel softmax: samples come closer to one-hot vectors as the temperature falls."""

    _is_reparameterized, _event_rank = True, 1

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedOneHotCategorical",
    ) -> None:
        super().__init__(locals(), temperature)
        if dtype is not None and self.dtype != dtype:
            raise ValueError(f"dtype must be that of the parameters, {self.dtype.name}")
        self.temperature = self._positive(self._other, "temperature")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        gumbel = -tf.log(-tf.log(open_uniform(self, n, seed)))
        return tf.nn.softmax((self.logits + gumbel) / self.temperature[..., None])

    def _log_prob(self, x: Any) -> Any:
        classes, log_x = tf.cast(self.event_size, self.dtype), tf.log(x)
        terms = tf.nn.log_softmax(self.logits - self.temperature[..., None] * log_x) - log_x
        constant = tf.lgamma(classes) + (classes - 1) * tf.log(self.temperature)
        return constant + tf.reduce_sum(terms, -1)
