"""Distributions that are made of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import graphjit as tf
from graphjit.distributions.base import (
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    kl_divergence,
    next_seed,
)
from graphjit.distributions.discrete import Categorical

__all__ = ["Independent", "Mixture", "MixtureSameFamily"]


class Independent(Distribution):
    """Treats the last axes of a batch, by default all but the first, as part of one event."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: int | None = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        arguments, inner, count = dict(locals()), distribution, reinterpreted_batch_ndims
        options = inner.reparameterization_type, validate_args, inner.allow_nan_stats
        super().__init__(inner.dtype, *options, arguments, inner._graph_parents, name)
        rank = len(inner.batch_shape)
        count = max(rank - 1, 0) if count is None else int(tf.get_static_value(count))
        if not 0 <= count <= rank:
            raise ValueError(f"A batch of shape {inner.batch_shape} has no {count} axes to give")
        self.distribution, self.reinterpreted_batch_ndims, self._kept = inner, count, rank - count
        self._mean, self._mode, self._variance = inner.mean, inner.mode, inner.variance

    def _summed(self, x: Any) -> Any:
        return tf.reduce_sum(x, list(range(-self.reinterpreted_batch_ndims, 0)))

    def _as_value(self, value: Any) -> Any:
        return self.distribution._as_value(value)

    def _batch_shape(self) -> Any:
        return self.distribution.batch_shape[: self._kept]

    def _event_shape(self) -> Any:
        inner = self.distribution
        return inner.batch_shape[self._kept :].concatenate(inner.event_shape)

    def _batch_shape_tensor(self) -> Any:
        return self.distribution.batch_shape_tensor()[: self._kept]

    def _event_shape_tensor(self) -> Any:
        inner = self.distribution
        return tf.concat([inner.batch_shape_tensor()[self._kept :], inner.event_shape_tensor()], 0)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: Any) -> Any:
        return self._summed(self.distribution.log_prob(x))

    def _entropy(self) -> Any:
        return self._summed(self.distribution.entropy())


@RegisterKL(Independent, Independent)
def _between(a: Independent, b: Independent, name: str | None = None) -> Any:
    a.event_shape.assert_is_compatible_with(b.event_shape)
    return a._summed(kl_divergence(a.distribution, b.distribution))


class _Mixture(Distribution):
    """A subclass gives its components' answers along one axis, the last before the event's."""

    def __init__(self, arguments: Any, choice: Any, example: Any) -> None:
        if not isinstance(choice, Categorical):
            raise TypeError(f"A mixture's weights are a Categorical, not {choice!r}")
        options = arguments["validate_args"], arguments["allow_nan_stats"], dict(arguments)
        parents, name = choice._graph_parents, arguments["name"]
        super().__init__(example.dtype, NOT_REPARAMETERIZED, *options, parents, name)
        self._choice, self._example, self._axis = choice, example, -1 - len(example.event_shape)

    def _each(self, method: str) -> Any:
        raise NotImplementedError

    def _each_sample(self, n: Any, seed: int | None) -> Any:
        raise NotImplementedError

    def _each_log_prob(self, x: Any) -> Any:
        raise NotImplementedError

    def _weighted(self, weights: Any, values: Any) -> Any:
        return tf.reduce_sum(weights[(..., *[None] * (-1 - self._axis))] * values, self._axis)

    def _event_shape(self) -> Any:
        return self._example.event_shape

    def _event_shape_tensor(self) -> Any:
        return self._example.event_shape_tensor()

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        logits = self._choice.logits
        shape = tf.concat([self.batch_shape_tensor(), [self._choice.event_size]], 0)
        chosen = Categorical(tf.broadcast_to(logits, shape)).sample(n, seed)
        mask = tf.one_hot(chosen, self._choice.event_size, dtype=self.dtype)
        return self._weighted(mask, self._each_sample(n, next_seed(seed)))

    def _log_prob(self, x: Any) -> Any:
        joint = self._each_log_prob(x) + tf.nn.log_softmax(self._choice.logits)
        return tf.reduce_logsumexp(joint, -1)

    def _mean(self) -> Any:
        return self._weighted(self._choice.probs, self._each("mean"))

    def _variance(self) -> Any:
        offsets = self._each("mean") - tf.expand_dims(self._mean(), self._axis)
        return self._weighted(self._choice.probs, self._each("variance") + tf.square(offsets))


class Mixture(_Mixture):
    """`cat` chooses from a list of distributions that have its batch shape."""

    def __init__(
        self,
        cat: Any,
        components: Sequence[Any],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        if not components:
            raise ValueError("A mixture needs at least one component")
        super().__init__(locals(), cat, components[0])
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        cat.logits.shape[-1:].assert_is_compatible_with([len(components)])

    def _batch_shape_tensor(self) -> Any:
        return self.cat.batch_shape_tensor()

    def _batch_shape(self) -> Any:
        return self.cat.batch_shape

    def _each(self, method: str) -> Any:
        return tf.stack([getattr(each, method)() for each in self.components], self._axis)

    def _each_sample(self, n: Any, seed: int | None) -> Any:
        samples = [each.sample(n, seed := next_seed(seed)) for each in self.components]
        return tf.stack(samples, self._axis)

    def _each_log_prob(self, x: Any) -> Any:
        return tf.stack([each.log_prob(x) for each in self.components], -1)


class MixtureSameFamily(_Mixture):
    """The components are the last batch axis of one distribution."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        super().__init__(locals(), mixture_distribution, components_distribution)
        self.mixture_distribution = mixture_distribution
        self.components_distribution = components_distribution

    def _batch_shape(self) -> Any:
        return self._example.batch_shape[:-1]

    def _batch_shape_tensor(self) -> Any:
        return self._example.batch_shape_tensor()[:-1]

    def _each(self, method: str) -> Any:
        return getattr(self._example, method)()

    def _each_sample(self, n: Any, seed: int | None) -> Any:
        return self._example.sample(n, seed)

    def _each_log_prob(self, x: Any) -> Any:
        return self._example.log_prob(tf.expand_dims(x, self._axis))
