"""Pooling: the maximum or the mean of each window, and the morphological dilation."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import UnimplementedError
from graphjit.graph.dtypes import FLOATS, INDICES, REALS, as_dtype
from graphjit.graph.shapes import Sizes, merge_size, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.functions import is_float
from graphjit.ops import array
from graphjit.ops.axes import above_lowest, widened
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.linear import LinearOp
from graphjit.ops.nn.sliding import Sliding
from graphjit.ops.nn.windows import Windows

_TIE_3D = 1e-5  # in three dimensions, TensorFlow sends a gradient to all that are this near the top


def _pooled_shape(x: Tensor, **attrs: Any) -> Sizes:
    sliding = Sliding(**attrs)
    batch, *lengths = sliding.arranged_sizes(x.sizes)
    return sliding.restored([batch, *sliding.counts(lengths, sliding.arranged(attrs["ksize"])[1:])])


def _pooling(ctx: Context, shape: ir.Shape, attrs: dict[str, Any]) -> tuple[Sliding, Windows]:
    sliding = Sliding(**attrs)
    lengths, taps = sliding.arranged(shape), sliding.arranged(attrs["ksize"])
    if taps[0] != 1:
        raise ctx.error("pooling along the batch is not supported", UnimplementedError)
    if taps[-1] != 1 and (sliding.strides[-1] != taps[-1] or lengths[-1] % taps[-1]):
        message = "windows along the channels must divide them evenly, without overlap"
        raise ctx.error(message, UnimplementedError)
    pairs = zip(sliding.paddings, taps, strict=True)
    if any(isinstance(amounts, tuple) and max(amounts) >= size for amounts, size in pairs):
        raise ctx.error("the padding must be smaller than the window")
    end = -1 if taps[-1] == 1 else None
    return sliding, sliding.windows(ctx, lengths[1:end], taps[1:end])


def _inside(windows: Windows, x: ir.Node, dtype: Any) -> ir.Node:
    """1 for the taps that read `x` and 0 for those that read padding, ready to broadcast."""
    channels = (1,) * (x.rank - 1 - len(windows.slides))
    return windows.of(ir.full((1, *windows.lengths, *channels), 1, dtype))


# The maximum


def _lowest(x: ir.Node) -> Any:
    return as_dtype(x.dtype).min


def _is_volume(windows: Windows, x: ir.Node) -> bool:
    return len(windows.slides) == 3 and x.rank == 5


def _maximum(windows: Windows, x: ir.Node) -> ir.Node:
    """NaN is passed over. So is -inf, unless the windows have three dimensions."""
    taps = windows.of(x, _lowest(x))
    if _is_volume(windows, x) and is_float(x.dtype):
        taps = ir.apply("select", _is_nan(taps), -np.inf, taps)
    else:
        taps = above_lowest(taps)
    return ir.reduce("maximum", taps, windows.tap_axes)


def _is_nan(x: ir.Node) -> ir.Node:
    return ir.apply("not_equal", x, x)


def _tap_numbers(windows: Windows, rank: int) -> ir.Node:
    channels = (1,) * (rank - windows.tap_axes.stop)
    return ir.reshape(ir.iota(ir.size_of(windows.taps)), (*windows.taps, *channels))


def _first(windows: Windows, chosen: ir.Node) -> ir.Node:
    """The number of the first true tap of each window."""
    numbers = _tap_numbers(windows, chosen.rank)
    return ir.reduce("minimum", ir.apply("select", chosen, numbers, numbers.size), windows.tap_axes)


def _only(windows: Windows, number: ir.Node) -> ir.Node:
    """For each tap, whether it has the number that is given for its window."""
    numbers = windows.at_every_tap(number)
    return ir.apply("equal", _tap_numbers(windows, numbers.rank), numbers)


def _winners(windows: Windows, x: ir.Node) -> ir.Node:
    """For each tap, whether it is the one whose value its window takes."""
    top, taps = _maximum(windows, x), windows.of(x, _lowest(x))
    if _is_volume(windows, x):
        gaps = ir.apply("subtract", windows.at_every_tap(widened(top)), widened(taps))
        return ir.apply("less", gaps, _TIE_3D)
    highest = _first(windows, ir.apply("equal", windows.at_every_tap(top), taps))
    # TensorFlow takes the first tap that is not padding, and then any that is greater. So that one
    # stays if it is NaN, or if nothing is above the padding.
    opening = _first(windows, _inside(windows, x, bool)) if windows.is_padded else 0
    stays = ir.apply("or", _is_nan(windows.openings(x)), ir.apply("equal", top, _lowest(x)))
    return _only(windows, ir.apply("select", stays, opening, highest))


def _to_winners(windows: Windows, winners: ir.Node, grad: ir.Node) -> ir.Node:
    return ir.apply("select", winners, windows.at_every_tap(grad), 0)


def _lower_max(ctx: Context, x: ir.Node, **attrs: Any) -> ir.Node:
    sliding, windows = _pooling(ctx, x.shape, attrs)
    return sliding.restored_node(_maximum(windows, sliding.arranged_node(x)))


def _lower_max_grad(ctx: Context, x: ir.Node, grad: ir.Node, **attrs: Any) -> ir.Node:
    sliding, windows = _pooling(ctx, x.shape, attrs)
    winners = _winners(windows, sliding.arranged_node(x))
    taps = _to_winners(windows, winners, sliding.arranged_node(grad))
    return sliding.restored_node(windows.spread(taps))


def _lower_argmax(ctx: Context, x: ir.Node, **attrs: Any) -> tuple[ir.Node, ir.Node]:
    _, windows = _pooling(ctx, x.shape, attrs)
    numbered = x.shape if attrs["include_batch_in_index"] else (1, *x.shape[1:])
    places = ir.reshape(ir.iota(ir.size_of(numbered), attrs["Targmax"].numpy), numbered)
    winners = _winners(windows, x)

    def of_winner(values: ir.Node) -> ir.Node:
        taps = ir.apply("select", winners, windows.of(values), 0)
        return ir.reduce("add", taps, windows.tap_axes)

    return of_winner(x), of_winner(places)


def _max_gradient(op: Operation, grad: Tensor, *_: Any) -> Tensor:
    return MaxPoolScatter(*op.inputs, grad, **op.attrs)


def _max_grad_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    return array.zeros_like(op.inputs[0]), MaxPoolScatter.adjoint(grad, *op.inputs, **op.attrs)


MaxPool, MaxPool3D = (
    OpDef(
        name,
        inputs={"input": "T"},
        dtypes={"T": REALS},
        shape=_pooled_shape,
        lower=_lower_max,
        gradient=_max_gradient,
    )
    for name in ("MaxPool", "MaxPool3D")
)
MaxPoolScatter = LinearOp(
    "MaxPoolScatter",
    inputs={"input": "T", "out_backprop": "T"},
    operand=1,
    lower=_lower_max_grad,
    gradient=_max_grad_gradient,
)
MaxPoolWithArgmax = OpDef(
    "MaxPoolWithArgmax",
    inputs={"input": "T"},
    dtypes={"T": REALS, "Targmax": INDICES},
    outputs=("T", "Targmax"),
    shape=lambda x, **attrs: [_pooled_shape(x, **attrs)] * 2,
    lower=_lower_argmax,
    gradient=_max_gradient,
)


# The mean


def _lower_mean(ctx: Context, x: ir.Node, **attrs: Any) -> ir.Node:
    sliding, windows = _pooling(ctx, x.shape, attrs)
    total = ir.reduce("add", windows.of(widened(sliding.arranged_node(x))), windows.tap_axes)
    count: ir.Node | ir.Extent = ir.size_of(windows.taps)
    if windows.is_padded:
        count = ir.reduce("add", _inside(windows, x, total.dtype), windows.tap_axes)
    return sliding.restored_node(ir.cast(ir.apply("divide", total, count), x.dtype))


AvgPool, AvgPool3D = (
    LinearOp(
        name, inputs={"value": "T"}, dtypes={"T": FLOATS}, shape=_pooled_shape, lower=_lower_mean
    )
    for name in ("AvgPool", "AvgPool3D")
)


# The dilation: a maximum over each window plus a filter


def _dilation_shape(x: Tensor, filter: Tensor, *, rates: list[int], **attrs: Any) -> Sizes:
    batch, *lengths, channels = with_rank(x.sizes, 4)
    *taps, depth = with_rank(filter.sizes, 3)
    counts = Sliding(dilations=rates, **attrs).counts(lengths, taps)
    return (batch, *counts, merge_size(channels, depth))


def _raised(
    ctx: Context, x: ir.Node, filter: ir.Node, *, rates: list[int], **attrs: Any
) -> tuple[Windows, ir.Node]:
    if (x.rank, filter.rank) != (4, 3) or not ir.equal(x.shape[-1], filter.shape[-1]):
        shapes = f"{ir.show_shape(x.shape)} by {ir.show_shape(filter.shape)}"
        raise ir.ShapeError(f"cannot dilate {shapes}")
    windows = Sliding(dilations=rates, **attrs).windows(ctx, x.shape[1:3], filter.shape[:2])
    return windows, ir.apply("add", windows.of(x, -np.inf), filter)


def _lower_dilation(ctx: Context, x: ir.Node, filter: ir.Node, **attrs: Any) -> ir.Node:
    windows, taps = _raised(ctx, x, filter, **attrs)
    return ir.reduce("maximum", taps, windows.tap_axes)


def _lower_dilation_grad(
    ctx: Context, x: ir.Node, filter: ir.Node, grad: ir.Node, **attrs: Any
) -> tuple[ir.Node, ir.Node]:
    windows, taps = _raised(ctx, x, filter, **attrs)
    top = windows.at_every_tap(ir.reduce("maximum", taps, windows.tap_axes))
    winners = _only(windows, _first(windows, ir.apply("equal", top, taps)))
    shares = _to_winners(windows, winners, grad)
    return windows.spread(shares), ir.reduce("add", shares, range(windows.tap_axes.start))


Dilation2DGrad = OpDef(
    "Dilation2DGrad",
    inputs={"input": "T", "filter": "T", "out_backprop": "T"},
    outputs=("T", "T"),
    shape=lambda x, filter, grad, **_: (x.sizes, filter.sizes),
    lower=_lower_dilation_grad,
)
Dilation2D = OpDef(
    "Dilation2D",
    inputs={"input": "T", "filter": "T"},
    dtypes={"T": FLOATS},
    shape=_dilation_shape,
    lower=_lower_dilation,
    gradient=lambda op, grad: Dilation2DGrad.many(*op.inputs, grad, **op.attrs),
)
