"""The ops that normalise: over the batch, over neighbouring channels, and the L2 loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS
from graphjit.graph.shapes import Sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import widened
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.nn.activations import along_channels, channel_axis, other_axes, with_channels


def _lower_l2_loss(ctx: Context, t: ir.Node) -> ir.Node:
    total = ir.reduce("add", ir.apply("multiply", widened(t), widened(t)), range(t.rank))
    return ir.cast(ir.apply("multiply", total, 0.5), t.dtype)


L2Loss = OpDef(
    "L2Loss",
    inputs={"t": "T"},
    dtypes={"T": FLOATS},
    shape=lambda t: (),
    lower=_lower_l2_loss,
    gradient=lambda op, grad: op.inputs[0] * grad,
)


# Over neighbouring channels


def _neighbour_sum(ctx: Context, x: ir.Node, *, depth_radius: int) -> ir.Node:
    if x.rank != 4 or depth_radius < 0:
        given = f"{ir.show_shape(x.shape)} and {depth_radius}"
        raise ir.ShapeError(f"expected 4 dimensions and a depth_radius of 0 or more, not {given}")
    radius = min(depth_radius, x.shape[-1])
    margins = (0, 0, 0, radius)
    padded = ir.pad(x, margins, margins, ir.constant(0, x.dtype))
    moves = tuple(((axis, 1),) for axis in (0, 1, 2, 3, 3))
    # The taps come before the channels, so that vectors run along the channels.
    taps = ir.view(padded, (*x.shape[:-1], 2 * radius + 1, x.shape[-1]), moves)
    return ir.reduce("add", taps, [3])


def _lower_lrn(
    ctx: Context, x: ir.Node, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> ir.Node:
    wide = widened(x)
    energy = _neighbour_sum(ctx, ir.apply("multiply", wide, wide), depth_radius=depth_radius)
    norm = ir.apply("add", ir.apply("multiply", energy, alpha), bias)
    return ir.cast(ir.apply("multiply", wide, ir.apply("power", norm, -beta)), x.dtype)


def _lrn_gradient(op: Operation, grad: Tensor) -> Tensor:
    x, y = op.inputs[0], op.outputs[0]
    radius, bias, alpha, beta = (op.attrs[key] for key in ("depth_radius", "bias", "alpha", "beta"))
    norm = NeighbourSum(x * x, depth_radius=radius) * alpha + bias
    through_norms = NeighbourSum(grad * y / norm, depth_radius=radius)
    return grad * math.pow(norm, -beta) - x * through_norms * float(2 * alpha * beta)


NeighbourSum: OpDef = OpDef(
    "NeighbourSum",
    inputs={"input": "T"},
    lower=_neighbour_sum,
    gradient=lambda op, grad: NeighbourSum(grad, **op.attrs),
)
LRN = OpDef(
    "LRN",
    inputs={"input": "T"},
    dtypes={"T": FLOATS},
    shape=lambda x, **_: with_rank(x.sizes, 4),
    lower=_lower_lrn,
    gradient=_lrn_gradient,
)


# Over the batch


def _batch_norm_shapes(
    x: Tensor, scale: Tensor, offset: Tensor, *moments: Tensor, data_format: str, **attrs: Any
) -> list[Sizes]:
    blends = not attrs["is_training"] or attrs["exponential_avg_factor"] != 1
    sizes = with_channels(x, scale, offset, *(moments if blends else ()), data_format=data_format)
    sizes = with_rank(sizes, len(data_format))
    return [sizes, *[(sizes[channel_axis(len(sizes), data_format)],)] * 4, None]


def _lower_batch_norm(
    ctx: Context,
    x: ir.Node,
    scale: ir.Node,
    offset: ir.Node,
    mean: ir.Node,
    variance: ir.Node,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[ir.Node]:
    if x.rank != len(data_format):
        raise ir.ShapeError(f"the shape {ir.show_shape(x.shape)} is not {data_format}")
    wide, axes = widened(x), other_axes(x.rank, data_format)
    count = ir.constant(ir.size_of(x.shape[axis] for axis in axes), np.float32)

    def each(vector: ir.Node) -> ir.Node:
        return along_channels(vector, x, data_format)

    def average(values: ir.Node) -> ir.Node:
        return ir.apply("divide", ir.reduce("add", values, axes), count)

    def blended(old: ir.Node, new: ir.Node) -> ir.Node:
        if exponential_avg_factor == 1:
            return new
        each(old)
        kept = ir.apply("multiply", old, 1 - exponential_avg_factor)
        return ir.apply("add", kept, ir.apply("multiply", new, exponential_avg_factor))

    running = [mean, variance]
    mean = average(wide) if is_training else mean
    centred = ir.apply("subtract", wide, each(mean))
    if is_training:
        variance = average(ir.apply("multiply", centred, centred))
        freedom = ir.apply("maximum", ir.apply("subtract", count, 1), 1)
        unbiased = ir.apply("multiply", variance, ir.apply("divide", count, freedom))
        running = [blended(running[0], mean), blended(running[1], unbiased)]
    deviation = ir.apply("sqrt", ir.apply("add", each(variance), epsilon))
    gain = ir.apply("divide", each(scale), deviation)
    y = ir.apply("add", ir.apply("multiply", centred, gain), each(offset))
    return [ir.cast(y, x.dtype), *running, mean, variance, ir.constant(0, np.float32)]


def _batch_norm_gradient(op: Operation, grad: Tensor | None, *unused: Any) -> tuple[Tensor, ...]:
    """As in TensorFlow, only the first output carries a gradient, and the moments get none."""
    x, scale, _, mean, variance = op.inputs
    data_format, is_training = op.attrs["data_format"], op.attrs["is_training"]
    axes = other_axes(len(data_format), data_format)
    wide = math.cast(x, dtypes.float32)
    grad = array.zeros_like(wide) if grad is None else math.cast(grad, dtypes.float32)

    def each(vector: Tensor) -> Tensor:
        return array.reshape(vector, [1 if n in axes else -1 for n in range(len(data_format))])

    # The moments are worked out again, so that they can be differentiated; the compiler merges
    # them with those of the forward pass.
    centred = wide - each(math.reduce_mean(wide, axes) if is_training else mean)
    variance = math.reduce_mean(centred * centred, axes) if is_training else variance
    sharpness = math.rsqrt(variance + op.attrs["epsilon"])
    normalized = centred * each(sharpness)
    to_offset, to_scale = math.reduce_sum(grad, axes), math.reduce_sum(grad * normalized, axes)
    if is_training:
        count = math.cast(array.size(x) // array.size(scale), dtypes.float32)
        grad -= each(to_offset / count) + normalized * each(to_scale / count)
    return math.cast(grad * each(scale * sharpness), x.dtype), to_scale, to_offset


FusedBatchNormV3 = OpDef(
    "FusedBatchNormV3",
    inputs={"x": "T", "scale": "U", "offset": "U", "mean": "U", "variance": "U"},
    dtypes={"T": FLOATS - {dtypes.float64}, "U": frozenset({dtypes.float32})},
    outputs=("T", "U", "U", "U", "U", "U"),
    shape=_batch_norm_shapes,
    lower=_lower_batch_norm,
    gradient=_batch_norm_gradient,
    takes_none=True,
)
