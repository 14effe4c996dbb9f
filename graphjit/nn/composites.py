"""Short pieces of networks: affine maps, the activations made from others, and dropout."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from graphjit.graph.shapes import dimension_value, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, math, random
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.nn.activations import bias_add, relu

__all__ = ["crelu", "dropout", "relu_layer", "silu", "swish", "xw_plus_b"]


@composite("xw_plus_b")
def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    return bias_add(math.matmul(x, weights), biases, name=name)


@composite("relu_layer")
def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    return relu(bias_add(math.matmul(x, weights), biases), name=name)


@composite("CRelu")
def crelu(features: Any, name: str | None = None, axis: int = -1) -> Tensor:
    """The positive part of `features` and the negative part, side by side along `axis`."""
    x = convert_to_tensor(features, name="features")
    return relu(array.concat([x, -x], axis, name=name))


def swish(features: Any, beta: Any = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`."""
    x = convert_to_tensor(features, name="features")
    return x * math.sigmoid(math.cast(beta, x.dtype) * x)


silu = swish


@composite("dropout")
def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, or `1 - keep_prob`, and scales up the rest.

    Along an axis where `noise_shape` is 1, elements are kept or dropped together.
    """
    keep_prob, rate = (n[()] if isinstance(n, np.ndarray) else n for n in (keep_prob, rate))
    given = [value for value in (keep_prob, rate) if value is not None]
    if len(given) != 1 or not isinstance(given[0], numbers.Real | Operand):
        raise ValueError(f"Give either keep_prob or rate, as a number or a tensor, not {given}")
    rate = 1.0 - keep_prob if rate is None else rate
    return _dropout(convert_to_tensor(x, name="x"), rate, noise_shape, seed)


def _dropout(x: Tensor, rate: Any, noise_shape: Any, seed: int | None) -> Tensor:
    if not x.dtype.is_floating:
        raise ValueError(f"Dropout scales its input, which must hold floats, unlike {x!r}")
    if isinstance(rate, Operand):
        with_rank(rate.sizes, 0)
        rate = convert_to_tensor(rate, x.dtype)
        scaled = x * math.reciprocal(1 - rate)
    elif not 0 <= rate < 1:
        raise ValueError(f"The rate of dropout must be in [0, 1), but is {rate:g}")
    elif rate == 0:
        random.get_seed(seed)  # later ops draw the same numbers whatever the rate is
        return x
    else:
        scaled = x * (1 / (1 - rate))
    noise = random.random_uniform(_noise_shape(x, noise_shape), dtype=x.dtype, seed=seed)
    result = array.where_v2(noise >= rate, scaled, 0)
    result.set_shape(x.sizes)
    return result


def _noise_shape(x: Tensor, wanted: Any) -> Any:
    if wanted is None or isinstance(wanted, Operand):
        return array.shape(x) if wanted is None else wanted
    sizes = [dimension_value(size) for size in wanted]
    return [array.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes)]
