"""What every distribution has, the base of the built-in ones, and the table of divergences."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import graphjit as tf
from graphjit.ops.basic import with_dependencies

__all__ = [
    "FULLY_REPARAMETERIZED",
    "NOT_REPARAMETERIZED",
    "Distribution",
    "RegisterKL",
    "ReparameterizationType",
    "kl_divergence",
]

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class ReparameterizationType:
    """Says whether gradients flow from samples to parameters."""

    rep_type: str


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def _public(method: str, other: str = "", convert: Any = None) -> Callable[..., Any]:
    """Calls `_<method>`, or for a class that lacks it, converts what `_<other>` gives."""
    takes_value = method.endswith(("prob", "cdf", "function", "quantile"))

    def call(self: Distribution, name: str, *values: Any) -> Any:
        with self._name_scope(name):
            values = tuple(map(self._as_value, values))
            if hasattr(self, f"_{method}"):
                return getattr(self, f"_{method}")(*values)
            if other and hasattr(self, f"_{other}"):
                return convert(getattr(self, f"_{other}")(*values))
        raise NotImplementedError(f"{type(self).__name__} has no {method}")

    def of_value(self: Distribution, value: Any, name: str = method) -> Any:
        return call(self, name, value)

    def statistic(self: Distribution, name: str = method) -> Any:
        return call(self, name)

    return of_value if takes_value else statistic


class Distribution:
    """A batch of distributions. Samples have the shape `sample_shape + batch_shape + event_shape`.

    A subclass defines `_sample_n`, and the methods that it supports, with `_` before their names.
    """

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Mapping[str, Any] | None = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.reparameterization_type = dtype, reparameterization_type
        self.validate_args, self.allow_nan_stats = validate_args, allow_nan_stats
        self._parameters, self._graph_parents = parameters or {}, graph_parents or []
        with tf.name_scope(name or type(self).__name__, values=self._graph_parents) as self.name:
            pass

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that it was made with."""
        return {key: x for key, x in self._parameters.items() if key not in ("self", "__class__")}

    def copy(self, **override_parameters_kwargs: Any) -> Self:
        return type(self)(**(self.parameters | override_parameters_kwargs))

    def _name_scope(self, name: str) -> Any:
        return tf.name_scope(f"{self.name}{name}", values=self._graph_parents)

    def _as_value(self, value: Any) -> tf.Tensor:
        return tf.convert_to_tensor(value, name="value", preferred_dtype=self.dtype)

    def _batch_shape(self) -> Any:
        return None

    def _event_shape(self) -> Any:
        return None

    @property
    def batch_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self._event_shape())

    def _batch_shape_tensor(self) -> Any:
        return tf.constant(self.batch_shape.as_list(), tf.int32)

    def _event_shape_tensor(self) -> Any:
        return tf.constant(self.event_shape.as_list(), tf.int32)

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Any:
        return tf.equal(tf.size(self.batch_shape_tensor()), 0, name=name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Any:
        return tf.equal(tf.size(self.event_shape_tensor()), 0, name=name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        """`n` samples, along the first axis."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled")

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Any:
        with self._name_scope(name):
            sizes = tf.reshape(tf.convert_to_tensor(sample_shape, tf.int32), [-1])
            samples = self._sample_n(tf.reduce_prod(sizes), seed)
            return tf.reshape(samples, tf.concat([sizes, tf.shape(samples)[1:]], 0))

    batch_shape_tensor = _public("batch_shape_tensor")
    event_shape_tensor = _public("event_shape_tensor")
    prob = _public("prob", "log_prob", tf.exp)
    log_prob = _public("log_prob", "prob", tf.log)
    cdf = _public("cdf", "log_cdf", tf.exp)
    log_cdf = _public("log_cdf", "cdf", tf.log)
    survival_function = _public("survival_function", "cdf", lambda cdf: 1 - cdf)
    log_survival_function = _public("log_survival_function", "cdf", lambda cdf: tf.log1p(-cdf))
    quantile = _public("quantile")
    entropy = _public("entropy")
    mean = _public("mean")
    mode = _public("mode")
    variance = _public("variance", "stddev", tf.square)
    stddev = _public("stddev", "variance", tf.sqrt)
    covariance = _public("covariance")

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Any:
        return kl_divergence(self, other, self.allow_nan_stats, name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Any:
        with self._name_scope(name):
            return self.entropy() + self.kl_divergence(other)

    def __repr__(self) -> str:
        shapes = f"batch_shape={self.batch_shape} event_shape={self.event_shape}"
        return f"<tf.distributions.{type(self).__name__} {self.name!r} {shapes}>"


class Family(Distribution):
    """A built-in distribution, whose shapes are those of its parameters broadcast together."""

    _event_rank: ClassVar[int] = 0
    _is_reparameterized: ClassVar[bool] = True

    def __init__(self, arguments: Mapping[str, Any], *parameters: Any, dtype: Any = None) -> None:
        """`arguments` are the constructor's, by name."""
        kind = FULLY_REPARAMETERIZED if self._is_reparameterized else NOT_REPARAMETERIZED
        dtype = tf.as_dtype(dtype or parameters[0].dtype)
        options = arguments["validate_args"], arguments.get("allow_nan_stats", True)
        super().__init__(dtype, kind, *options, dict(arguments), parameters, arguments["name"])
        self._zeros: Any = functools.reduce(tf.add, map(tf.zeros_like, parameters))

    def _batch_shape(self) -> Any:
        return self._zeros.shape[: -self._event_rank or None]

    def _event_shape(self) -> Any:
        return self._zeros.shape[-self._event_rank :] if self._event_rank else ()

    def _batch_shape_tensor(self) -> Any:
        return tf.shape(self._zeros)[: -self._event_rank or None]

    def _event_shape_tensor(self) -> Any:
        return tf.shape(self._zeros)[tf.rank(self._zeros) - self._event_rank :]

    def _as_value(self, value: Any) -> tf.Tensor:
        return tf.convert_to_tensor(value, name="value", preferred_dtype=self._zeros.dtype)

    def _noise(self, draw: Callable[..., Any], n: Any, seed: int | None, *limits: Any) -> Any:
        """A draw for each element of `n` samples."""
        shape = tf.concat([[n], tf.shape(self._zeros)], 0)
        return draw(shape, *limits, dtype=self._zeros.dtype, seed=seed)

    def _valid(self, x: Any, holds: Callable[[Any], Any], requirement: str) -> Any:
        """`x`, which under `validate_args` fails a run unless it meets the requirement."""
        return _checked(x, holds(x), requirement) if self.validate_args else x

    def _positive(self, x: Any, name: str) -> Any:
        return self._valid(x, lambda x: x > 0, f"{name} must be positive")

    def _where_defined(self, is_defined: Any, statistic: Any) -> Any:
        if self.allow_nan_stats:
            return tf.where_v2(is_defined, statistic, math.nan)
        return _checked(statistic, is_defined, "The statistic is undefined for these parameters")


def _checked(x: Any, holds: Any, message: str) -> Any:
    return with_dependencies([tf.Assert(tf.reduce_all(holds), [message, x])], x)


def floats(*values: Any) -> list[Any]:
    """The parameters as tensors. Python's numbers take the dtype of the others."""
    dtypes = [tf.as_dtype(x.dtype).base_dtype for x in values if hasattr(x, "dtype")]
    tensors = [tf.convert_to_tensor(x, dtypes[0] if dtypes else tf.float32) for x in values]
    if not tensors[0].dtype.is_floating:
        raise ValueError(f"A distribution's parameters must be floats, unlike {tensors[0]!r}")
    return tensors


def next_seed(seed: int | None) -> int | None:
    """For a second stream in one sample."""
    return None if seed is None else seed + 1


_DIVERGENCES: dict[tuple[type, type], Callable[..., Any]] = {}


class RegisterKL:
    """Decorates the function `(a, b, name=None)` that gives the divergence for two classes."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Function) -> Function:
        if not callable(kl_fn):
            raise TypeError(f"A divergence must be callable, unlike {kl_fn!r}")
        if self._key in _DIVERGENCES:
            raise ValueError(f"{self._key} already have a divergence")
        _DIVERGENCES[self._key] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Any:
    """KL(a || b), by the function that is registered for their nearest classes."""
    first, second = type(distribution_a), type(distribution_b)
    known = [key for key in itertools.product(first.mro(), second.mro()) if key in _DIVERGENCES]
    if not known:
        raise NotImplementedError(f"No divergence from {first.__name__} to {second.__name__}")
    key = min(known, key=lambda key: first.mro().index(key[0]) + second.mro().index(key[1]))
    with tf.name_scope("KullbackLeibler", values=distribution_a._graph_parents):
        result = _DIVERGENCES[key](distribution_a, distribution_b, name=name)
        return result if allow_nan_stats else _checked(result, ~tf.is_nan(result), "KL is NaN")
