"""Distributions over outcomes, and over counts of outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import graphjit as tf
from graphjit.distributions.base import Family, RegisterKL, floats, next_seed
from graphjit.distributions.gammas import Dirichlet, Shares, sums_to_one

__all__ = ["Bernoulli", "Categorical", "DirichletMultinomial", "Multinomial"]


class Odds(Family):
    """Given `logits` or `probs`, it has both: of one outcome, or of classes on the last axis."""

    _is_reparameterized, _has_classes = False, True

    def __init__(self, arguments: Mapping[str, Any], other: Any = 0, dtype: Any = None) -> None:
        """`other` is one more parameter, with a value for each distribution of the batch."""
        logits, probs = arguments["logits"], arguments["probs"]
        if (logits is None) == (probs is None):
            raise ValueError("Give either logits or probs")
        given, self._other = floats(probs if logits is None else logits, other)
        aligned = self._other[..., None] if self._has_classes else self._other
        super().__init__(arguments, given, aligned, dtype=dtype)
        if probs is None:
            self.logits: Any = given
            self.probs: Any = tf.nn.softmax(given) if self._has_classes else tf.sigmoid(given)
            return
        probs = self._valid(given, lambda p: (p >= 0) & (p <= 1), "probs must be in [0, 1]")
        if self._has_classes:
            self.probs = self._valid(probs, sums_to_one, "probs must sum to 1")
            self.logits = tf.log(self.probs)
        else:
            self.probs, self.logits = probs, tf.log(probs) - tf.log1p(-probs)

    @property
    def event_size(self) -> Any:
        return tf.shape(self.logits)[-1]


class Bernoulli(Odds):
    _has_classes = False

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__(locals(), dtype=dtype)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.cast(self._noise(tf.random_uniform, n, seed) < self.probs, self.dtype)

    def _log_prob(self, event: Any) -> Any:
        event = tf.cast(event, self.logits.dtype)
        event = self._valid(event, lambda x: tf.equal(x * x, x), "An event must be 0 or 1")
        labels, logits = event + self._zeros, self.logits + tf.zeros_like(event)
        return -tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def _entropy(self) -> Any:
        return self.logits * tf.sigmoid(-self.logits) + tf.nn.softplus(-self.logits)

    def _mean(self) -> Any:
        return tf.identity(self.probs)

    def _variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Any:
        return tf.cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _between_bernoullis(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Any:
    def term(ours: Any, theirs: Any) -> Any:
        return tf.sigmoid(ours) * (tf.log_sigmoid(ours) - tf.log_sigmoid(theirs))

    return term(a.logits, b.logits) + term(-a.logits, -b.logits)


def draw_classes(logits: Any, n: Any, seed: int | None) -> Any:
    """`n` for each vector of logits, along a new first axis."""
    shape = tf.shape(logits)
    draws = tf.multinomial(tf.reshape(logits, [-1, shape[-1]]), n, seed, output_dtype=tf.int32)
    return tf.reshape(tf.transpose(draws), tf.concat([[n], shape[:-1]], 0))


class Choice(Odds):
    """One class, however it is written."""

    _event_rank = 1

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(locals(), dtype=dtype)

    def _entropy(self) -> Any:
        return -tf.reduce_sum(tf.nn.log_softmax(self.logits) * self.probs, -1)


@RegisterKL(Choice, Choice)
def _between_choices(a: Choice, b: Choice, name: str | None = None) -> Any:
    log_ratios = tf.nn.log_softmax(a.logits) - tf.nn.log_softmax(b.logits)
    return tf.reduce_sum(tf.nn.softmax(a.logits) * log_ratios, -1)


class Categorical(Choice):
    """The number of a class."""

    def _event_shape(self) -> Any:
        return ()

    def _event_shape_tensor(self) -> Any:
        return tf.zeros([0], tf.int32)

    def _as_value(self, value: Any) -> Any:
        value = tf.convert_to_tensor(value, name="value")
        if value.dtype.is_floating:
            value = self._valid(value, _is_count, "A class must be a whole number")
        return tf.cast(value, tf.int32)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.cast(draw_classes(self.logits, n, seed), self.dtype)

    def _log_prob(self, k: Any) -> Any:
        logits = self.logits + tf.zeros_like(k, self.logits.dtype)[..., None]
        labels = tf.broadcast_to(k, tf.shape(logits)[:-1])
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    def _cdf(self, k: Any) -> Any:
        """As in TensorFlow 1, class `k` itself is left out."""
        is_before = tf.range(self.event_size) < k[..., None]
        return tf.reduce_sum(tf.where_v2(is_before, self.probs, 0), -1)

    def _mode(self) -> Any:
        return tf.cast(tf.argmax(self.logits, -1), self.dtype)


def _is_count(x: Any) -> Any:
    return (x >= 0) & tf.equal(x, tf.floor(x))


class _Counts(Shares):
    """How often each class comes up in `total_count` draws."""

    _is_reparameterized = False
    total_count: Any

    def _counted(self, logits: Any, seed: int | None) -> Any:
        """A sample for each vector of logits."""
        totals = tf.cast(self.total_count, tf.int32)
        most = tf.reduce_max(totals)
        draws = draw_classes(logits, most, seed)
        order = tf.reshape(
            tf.range(most), tf.concat([[most], tf.ones_like(tf.shape(draws)[1:])], 0)
        )
        draws = tf.where_v2(order < totals, draws, -1)
        return tf.reduce_sum(tf.one_hot(draws, tf.shape(logits)[-1], dtype=self.dtype), 0)

    def _log_orderings(self, counts: Any) -> Any:
        def is_complete(counts: Any) -> Any:
            total = tf.equal(tf.reduce_sum(counts, -1), self.total_count)
            return total & tf.reduce_all(_is_count(counts), -1)

        counts = self._valid(counts, is_complete, "Counts must be whole, and sum to total_count")
        return tf.lgamma(self.total_count + 1) - tf.reduce_sum(tf.lgamma(counts + 1), -1)

    def _mean(self) -> Any:
        return self.total_count[..., None] * self._shares_and_spread()[0]


class Multinomial(Odds, _Counts):
    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        super().__init__(locals(), total_count)
        self.total_count = self._valid(self._other, _is_count, "total_count must be whole")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        shape = tf.concat([[n], tf.shape(self._zeros)], 0)
        return self._counted(tf.broadcast_to(self.logits, shape), seed)

    def _log_prob(self, counts: Any) -> Any:
        ordered = tf.reduce_sum(counts * tf.nn.log_softmax(self.logits), -1)
        return ordered + self._log_orderings(counts)

    def _shares_and_spread(self) -> tuple[Any, Any]:
        return self.probs, self.total_count[..., None]


class DirichletMultinomial(_Counts):
    """A multinomial whose probabilities are themselves drawn from a Dirichlet distribution."""

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        arguments = dict(locals())
        concentration, total_count = floats(concentration, total_count)
        super().__init__(arguments, concentration, total_count[..., None])
        self.total_count = self._valid(total_count, _is_count, "total_count must be whole")
        self._prior = Dirichlet(concentration + self._zeros, validate_args)
        self.concentration = self._prior.concentration
        self.total_concentration = self._prior.total_concentration

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self._counted(tf.log(self._prior._sample_n(n, seed)), next_seed(seed))

    def _log_prob(self, counts: Any) -> Any:
        ordered = tf.lbeta(self.concentration + counts) - tf.lbeta(self.concentration)
        return ordered + self._log_orderings(counts)

    def _shares_and_spread(self) -> tuple[Any, Any]:
        draws, prior = self.total_count, self.total_concentration
        return self._prior._mean(), (draws * (draws + prior) / (1 + prior))[..., None]
