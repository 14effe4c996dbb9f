"""Compares gradients with finite differences, in the default session."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from graphjit.graph.tensor import Tensor
from graphjit.ir import Array
from graphjit.ops.basic import placeholder
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.gradients import gradients

__all__ = ["compute_gradient", "compute_gradient_error"]


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Sequence[int],
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The Jacobian by `tf.gradients` and by differences; a list of such pairs if `x` is a list.

    Each has a row for each element of `x` and a column for each of `y`. A complex element has two.
    """
    for target in init_targets or ():
        target.run()
    feeds = extra_feed_dict or {}
    if not isinstance(x, list):
        return _jacobians(x, x_shape, x_init_value, y, y_shape, delta, feeds)
    inputs = zip(x, x_shape, x_init_value or [None] * len(x), strict=True)
    return [_jacobians(*each, y, y_shape, delta, feeds) for each in inputs]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Sequence[int],
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The largest difference between the two Jacobians."""
    found = compute_gradient(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    pairs = found if isinstance(x, list) else [found]
    return np.max([np.abs(derived - measured).max(initial=0) for derived, measured in pairs])


def _reals(array: Any) -> Array:
    """A flat view, with the two parts of a complex number side by side."""
    flat: Array = np.ravel(array)
    return flat.view(flat.real.dtype)


def _starting_point(x: Any, shape: Sequence[int], given: Any) -> Array:
    dtype = x.dtype.as_numpy_dtype
    if given is None:
        point = np.empty(tuple(shape), dtype)
        _reals(point)[:] = np.random.random_sample(prod(shape) * (1 + x.dtype.is_complex))
        return point
    if list(np.shape(given)) != list(shape):
        raise ValueError(f"`x_init_value` has shape {np.shape(given)}, but `x_shape` is {shape}")
    return np.array(given, dtype, order="C")


def _jacobians(
    x: Any, x_shape: Any, start: Any, y: Tensor, y_shape: Any, delta: float, feeds: Any
) -> tuple[Array, Array]:
    if not all(each.dtype.is_floating or each.dtype.is_complex for each in (x, y)):
        raise TypeError(f"Only floats have gradients, not {x.dtype.name} and {y.dtype.name}")
    point, weights = _starting_point(x, x_shape, start), np.zeros(y_shape, y.dtype.as_numpy_dtype)
    seed = placeholder(y.dtype.base_dtype, y_shape)
    slope = convert_to_tensor(gradients(y, x, seed, unconnected_gradients="zero")[0])
    feeds = {**feeds, x: point, seed: weights}
    inputs, outputs = _reals(point), _reals(weights)
    derived, measured = np.zeros((2, len(inputs), len(outputs)), inputs.dtype)

    def moved(elements: Array, index: int, step: float, result: Tensor) -> Array:
        before = elements[index]
        elements[index] += step
        value = result.eval(feeds)
        elements[index] = before
        return _reals(value)

    for column in range(len(outputs)):
        derived[:, column] = moved(outputs, column, 1, slope)
    for row in range(len(inputs)):
        measured[row] = (moved(inputs, row, delta, y) - moved(inputs, row, -delta, y)) / (2 * delta)
    return derived, measured
