"""Activations, and the bias that comes before them.

Where it can, a gradient reads the op's output and not its input, so that a layer keeps one of the
two for the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, NUMBERS, REALS, DType
from graphjit.graph.shapes import Sizes, merge_size, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import widened
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.elementwise import elementwise
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import constant_value

__all__ = ["bias_add", "elu", "leaky_relu", "relu", "relu6", "selu", "softplus", "softsign"]

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554804934193349852946, -1.7580993408473768599402175208123


def _activation(
    name: str, types: frozenset[DType], value: Callable[..., ir.Node], slope: Callable[..., Tensor]
) -> OpDef:
    """`value(x, **attrs)` is in IR, and its derivative `slope(x, y, **attrs)` in ops."""
    return elementwise(
        name,
        types,
        lambda ctx, x, **attrs: ir.cast(value(widened(x), **attrs), x.dtype),
        lambda grad, x, y, **attrs: grad * slope(x, y, **attrs),
        inputs=["features"],
    )


def _relu(x: ir.Node) -> ir.Node:
    return ir.apply("maximum", x, 0)


def _leaky_relu(x: ir.Node, *, alpha: float) -> ir.Node:
    return ir.apply("select", ir.apply("less", 0, x), x, ir.apply("multiply", x, alpha))


def _leaky_relu_slope(x: Tensor, y: Tensor, *, alpha: float) -> Tensor:
    one = convert_to_tensor(1, y.dtype)
    return array.where_v2((y if alpha >= 0 else x) > 0, one, alpha)


def _exponential_unit(name: str, scale: float, floor: float) -> OpDef:
    """`scale * x` above zero, and below it an exponential that sinks toward `floor`."""

    def value(x: ir.Node) -> ir.Node:
        below = ir.apply("multiply", ir.apply("expm1", x), -floor)
        return ir.apply("select", ir.apply("less", x, 0), below, ir.apply("multiply", x, scale))

    return _activation(name, FLOATS, value, lambda x, y: array.where_v2(y >= 0, scale, y - floor))


def _softplus(x: ir.Node) -> ir.Node:
    tail = ir.apply("exp", ir.apply("negative", ir.apply("abs", x)))
    return ir.apply("add", _relu(x), ir.apply("log1p", tail))


Relu = _activation("Relu", REALS, _relu, lambda x, y: math.cast(y > 0, y.dtype))
Relu6 = _activation(
    "Relu6",
    REALS,
    lambda x: ir.apply("minimum", _relu(x), 6),
    lambda x, y: math.cast((y > 0) & (y < 6), y.dtype),
)
LeakyRelu = _activation("LeakyRelu", FLOATS, _leaky_relu, _leaky_relu_slope)
Elu = _exponential_unit("Elu", 1, -1)
Selu = _exponential_unit("Selu", _SELU_SCALE, _SELU_FLOOR)
Softplus = _activation("Softplus", FLOATS, _softplus, lambda x, y: math.sigmoid(x))
Softsign = _activation(
    "Softsign",
    FLOATS,
    lambda x: ir.apply("divide", x, ir.apply("add", ir.apply("abs", x), 1)),
    lambda x, y: math.reciprocal(math.square(abs(x) + 1)),
)


def relu(features: Any, name: str | None = None) -> Tensor:
    """`max(features, 0)`."""
    return Relu(features, name=name)


def relu6(features: Any, name: str | None = None) -> Tensor:
    """`min(max(features, 0), 6)`."""
    return Relu6(features, name=name)


@composite("LeakyRelu")
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """`features` where positive, else `alpha * features`. `alpha` may be a tensor."""
    x = convert_to_tensor(features, name="features")
    x = math.cast(x, dtypes.float32) if x.dtype.is_integer else x
    if isinstance(alpha, Operand) and constant_value(alpha) is None:
        return array.where_v2(x > 0, x, alpha * x, name=name)
    return LeakyRelu(x, alpha=float(np.float32(constant_value(alpha))), name=name)


def elu(features: Any, name: str | None = None) -> Tensor:
    """`features` where positive, else `exp(features) - 1`."""
    return Elu(features, name=name)


def selu(features: Any, name: str | None = None) -> Tensor:
    """An `elu` scaled so that it keeps a mean of 0 and a variance of 1."""
    return Selu(features, name=name)


def softplus(features: Any, name: str | None = None) -> Tensor:
    """`log(1 + exp(features))`, without overflow."""
    return Softplus(features, name=name)


def softsign(features: Any, name: str | None = None) -> Tensor:
    """`features / (1 + abs(features))`."""
    return Softsign(features, name=name)


def channel_axis(rank: int, data_format: str) -> int:
    if rank < 2:
        raise ir.ShapeError(f"there must be a batch and channels, but the rank is {rank}")
    return 1 if data_format.startswith("NC") else rank - 1


def along_channels(vector: ir.Node, x: ir.Node, data_format: str) -> ir.Node:
    """Repeats one value for each channel to the shape of `x`."""
    axis = channel_axis(x.rank, data_format)
    if not ir.equal_shapes(vector.shape, (x.shape[axis],)):
        shapes = f"{ir.show_shape(x.shape)}, but got shape {ir.show_shape(vector.shape)}"
        raise ir.ShapeError(f"expected one value for each channel of {shapes}")
    return ir.expand(vector, x.shape, other_axes(x.rank, data_format))


def other_axes(rank: int, data_format: str) -> list[int]:
    return [axis for axis in range(rank) if axis != channel_axis(rank, data_format)]


def with_channels(x: Tensor, *vectors: Tensor, data_format: str) -> Sizes:
    """The shape of `x`, given that each of `vectors` has one value for each of its channels."""
    lengths = [with_rank(vector.sizes, 1)[0] for vector in vectors]
    if x.sizes is None:
        return None
    sizes, axis = list(x.sizes), channel_axis(len(x.sizes), data_format)
    for length in lengths:
        sizes[axis] = merge_size(sizes[axis], length)
    return tuple(sizes)


def _lower_bias_add(ctx: Context, x: ir.Node, bias: ir.Node, *, data_format: str) -> ir.Node:
    return ir.apply("add", x, along_channels(bias, x, data_format))


def _channels_shape(x: Tensor, *, data_format: str) -> Sizes:
    return (None if x.sizes is None else x.sizes[channel_axis(len(x.sizes), data_format)],)


BiasAddGrad = LinearOp(
    "BiasAddGrad",
    inputs={"out_backprop": "T"},
    shape=_channels_shape,
    lower=lambda ctx, x, *, data_format: ir.reduce("add", x, other_axes(x.rank, data_format)),
)
BiasAdd = OpDef(
    "BiasAdd",
    inputs={"value": "T", "bias": "T"},
    dtypes={"T": NUMBERS},
    shape=with_channels,
    lower=_lower_bias_add,
    gradient=lambda op, grad: (grad, BiasAddGrad(grad, **op.attrs)),
)


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds the vector `bias` along the channels: the last axis, or the second for "NC..."."""
    layout = data_format or "NHWC"
    if not (layout.startswith("NC") or (layout.startswith("N") and layout.endswith("C"))):
        raise ValueError(f'data_format must be like "NHWC" or "NCHW", not {data_format!r}')
    return BiasAdd(value, bias, data_format="NCHW" if layout[1] == "C" else "NHWC", name=name)
