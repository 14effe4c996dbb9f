"""Learning rates that change with the step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from math import pi
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math, random
from graphjit.ops.composite import Function, composite
from graphjit.ops.definition import convert_to_tensor

__all__ = [
    "cosine_decay",
    "cosine_decay_restarts",
    "exponential_decay",
    "inverse_time_decay",
    "linear_cosine_decay",
    "natural_exp_decay",
    "noisy_linear_cosine_decay",
    "piecewise_constant",
    "piecewise_constant_decay",
    "polynomial_decay",
]


def _schedule(default_name: str) -> Callable[[Function], Function]:
    """In eager mode a schedule gives a function, which an optimizer calls for each step's rate."""

    def decorate(formula: Function) -> Any:
        scoped = composite(default_name)(formula)

        @functools.wraps(formula)
        def schedule(*args: Any, **kwargs: Any) -> Any:
            rate = functools.partial(scoped, *args, **kwargs)
            return rate if get_default_graph().eager else rate()

        return schedule

    return decorate


def _alike(learning_rate: Any, global_step: Any, *settings: Any) -> list[Tensor]:
    """All of them as tensors of the rate's dtype."""
    if global_step is None:
        raise ValueError("A schedule needs a global_step")
    rate = convert_to_tensor(learning_rate, name="learning_rate")
    return [rate, *(math.cast(x, rate.dtype.base_dtype) for x in (global_step, *settings))]


def _periods(step: Tensor, steps: Tensor, staircase: bool) -> Tensor:
    return math.floor(step / steps) if staircase else step / steps


def _progress(step: Tensor, steps: Tensor) -> Tensor:
    return math.minimum(step, steps) / steps


def _cosine_fall(progress: Tensor) -> Tensor:
    """From 1 to 0, as `progress` goes from 0 to 1."""
    return 0.5 * (1 + math.cos(pi * progress))


@_schedule("ExponentialDecay")
def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate, multiplied by `decay_rate` every `decay_steps`."""
    rate, step, steps, decay = _alike(learning_rate, global_step, decay_steps, decay_rate)
    return math.multiply(rate, decay ** _periods(step, steps, staircase), name)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate, multiplied by `exp(-decay_rate)` every `decay_steps`."""
    factor = math.exp(math.negative(decay_rate))
    return exponential_decay(learning_rate, global_step, decay_steps, factor, staircase, name)


@_schedule("InverseTimeDecay")
def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate over `1 + decay_rate * global_step / decay_steps`."""
    rate, step, steps, decay = _alike(learning_rate, global_step, decay_steps, decay_rate)
    return math.realdiv(rate, 1 + decay * _periods(step, steps, staircase), name)


@_schedule("PolynomialDecay")
def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """Falls to the end rate at `decay_steps`; with `cycle`, at each multiple of it."""
    settings = decay_steps, end_learning_rate, power
    rate, step, steps, end, power = _alike(learning_rate, global_step, *settings)
    if cycle:
        steps *= math.maximum(math.ceil(step / steps), 1)
    return math.add((rate - end) * (1 - _progress(step, steps)) ** power, end, name)


@_schedule("PiecewiseConstant")
def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """`values[0]` until `x` passes `boundaries[0]`, then `values[1]`, and so on."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"{len(boundaries)} boundaries need one more value, not {len(values)}")
    x, (rate, *later) = convert_to_tensor(x), map(convert_to_tensor, values)
    for boundary, value in zip(map(convert_to_tensor, boundaries), later, strict=True):
        if boundary.dtype is dtypes.int32 and x.dtype.base_dtype is dtypes.int64:
            boundary = math.cast(boundary, dtypes.int64)
        boundary, value = convert_to_tensor(boundary, x.dtype), convert_to_tensor(value, rate.dtype)
        rate = array.where_v2(x > boundary, value, rate)
    return rate


piecewise_constant_decay = piecewise_constant


@_schedule("CosineDecay")
def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """Falls along half a cosine to `alpha` times the rate."""
    rate, step, steps, floor = _alike(learning_rate, global_step, decay_steps, alpha)
    return rate * ((1 - floor) * _cosine_fall(_progress(step, steps)) + floor)


@_schedule("SGDRDecay")
def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cosine falls, each `t_mul` times as long and `m_mul` times as high as the one before."""
    settings = first_decay_steps, t_mul, m_mul, alpha
    rate, step, steps, longer, higher, alpha = _alike(learning_rate, global_step, *settings)
    time, is_periodic = step / steps, math.equal(longer, 1)
    geometric = math.log(1 - time * (1 - longer)) / math.log(longer)
    restarts = math.floor(array.where_v2(is_periodic, time, geometric))
    length = longer**restarts
    began = array.where_v2(is_periodic, restarts, (1 - length) / (1 - longer))
    height = higher**restarts * _cosine_fall((time - began) / length)
    return math.multiply(rate, (1 - alpha) * height + alpha, name)


@_schedule("LinearCosineDecay")
def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """A cosine under a falling line."""
    settings = decay_steps, num_periods, alpha, beta
    rate, step, steps, periods, alpha, beta = _alike(learning_rate, global_step, *settings)
    progress = _progress(step, steps)
    height = (alpha + (1 - progress)) * _cosine_fall(2 * periods * progress)
    return math.multiply(rate, height + beta, name)


@_schedule("NoisyLinearCosineDecay")
def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """`linear_cosine_decay`, with normal noise of a falling variance added to the line."""
    settings = decay_steps, initial_variance, variance_decay, alpha
    rate, step, steps, variance, decay, alpha = _alike(learning_rate, global_step, *settings)
    deviation = math.sqrt(variance / (1 + math.minimum(step, steps)) ** decay)
    noise = random.random_normal([], stddev=deviation, dtype=rate.dtype)
    return linear_cosine_decay(rate, step, steps, num_periods, alpha + noise, beta, name)
