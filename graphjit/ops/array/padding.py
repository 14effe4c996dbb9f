"""Padding, reversing and rolling."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.dtypes import INDICES
from graphjit.graph.shapes import Sizes, merge_size, merge_sizes, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops.array.filling import scalar
from graphjit.ops.axes import (
    check_range,
    distinct_axes,
    gather_along,
    normal_axis,
    positions,
    require_same_shape,
    unknown_sizes,
    valid_shape,
    without,
    zeros,
)
from graphjit.ops.composite import renamed
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import partial_value, static_value

__all__ = ["pad", "reverse", "reverse_sequence", "reverse_v2", "roll"]


def _padded(x: Tensor, paddings: Tensor, *fill: Tensor, **attrs: Any) -> Sizes:
    rank = with_rank(merge_sizes(paddings.sizes, (x.rank, 2)), 2)[0]
    amounts = partial_value(paddings)
    if amounts is not None:
        valid_shape(amount for amount in amounts if amount is not None)
    if x.sizes is None or amounts is None:
        return unknown_sizes(rank)
    rows: Any = zip(amounts[::2], x.sizes, amounts[1::2], strict=True)
    return tuple(None if None in row else sum(row) for row in rows)


def amounts_of(ctx: Context, paddings: ir.Node, count: int) -> tuple[ir.Shape, ir.Shape]:
    """The amounts before and after each of `count` axes."""
    require_same_shape(paddings.shape, (count, 2))
    amounts = valid_shape(ctx.extents(paddings))
    return amounts[::2], amounts[1::2]


def _lower_pad(ctx: Context, x: ir.Node, paddings: ir.Node, fill: ir.Node | None = None) -> ir.Node:
    fill = zeros((), x.dtype) if fill is None else scalar(fill, "constant_values")
    return ir.pad(x, *amounts_of(ctx, paddings, x.rank), fill)


def _lower_mirror_pad(ctx: Context, x: ir.Node, paddings: ir.Node, *, mode: str) -> ir.Node:
    skipped = int(mode == "REFLECT")  # the edge itself is not repeated
    for axis, (before, after) in enumerate(zip(*amounts_of(ctx, paddings, x.rank), strict=True)):
        if before == 0 and after == 0:
            continue
        room = x.shape[axis] - skipped
        if before > room or after > room:
            most, shape = ir.first_value(room), ir.show_shape(x.shape)
            raise ir.ShapeError(f"{mode} can add at most {most} to axis {axis} of {shape}")
        head = ir.narrow(x, axis, before - 1 + skipped, before, -1)
        x = ir.concat([head, x, ir.narrow(x, axis, room - 1, after, -1)], axis)
    return x


def _reversed_shape(x: Tensor, axes: Tensor) -> Sizes:
    with_rank(axes.sizes, 1)
    if x.rank is not None and (known := static_value(axes)) is not None:
        distinct_axes(known, x.rank)
    return x.sizes


def _lower_roll(ctx: Context, x: ir.Node, shift: ir.Node, axes: ir.Node) -> ir.Node:
    require_same_shape(shift.shape, axes.shape)
    for place, given in enumerate(ctx.integers(axes)):
        axis = normal_axis(given, x.rank)
        extent = x.shape[axis]
        if not extent:
            continue
        if ctx.known(shift) is None:
            amount = ir.view(ir.reshape(shift, [shift.size]), (), (), (place,))
            x = _roll_by_gather(x, axis, amount)
        else:
            tail = ctx.extents(shift)[place] % extent
            head = extent - tail
            x = ir.concat([ir.narrow(x, axis, head, tail), ir.narrow(x, axis, 0, head)], axis)
    return x


def _roll_by_gather(x: ir.Node, axis: int, shift: ir.Node) -> ir.Node:
    extent = x.shape[axis]
    offset = ir.apply("subtract", extent, ir.apply("remainder", shift, extent))
    sources = ir.apply("remainder", ir.apply("add", ir.iota(extent, shift.dtype), offset), extent)
    return gather_along(x, axis, sources)


def _sequences_shape(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Sizes:
    if x.sizes is not None:
        batch, _ = distinct_axes([batch_dim, seq_dim], len(x.sizes))
        merge_size(x.sizes[batch], with_rank(lengths.sizes, 1)[0])
    return x.sizes


def _lower_reverse_sequence(
    ctx: Context, x: ir.Node, lengths: ir.Node, *, seq_dim: int, batch_dim: int
) -> ir.Node:
    leading = distinct_axes([batch_dim, seq_dim], x.rank)
    order = [*leading, *without(range(x.rank), leading)]
    x = ir.transpose(x, order)
    grid = x.shape[:2]
    require_same_shape(lengths.shape, grid[:1])
    check_range(ctx, "seq_lengths", lengths, 0, grid[1] + 1)
    steps, last = positions(grid, 1, lengths.dtype), ir.apply("subtract", lengths, 1)
    mirrored = ir.apply("subtract", ir.expand(last, grid, [1]), steps)
    sources = ir.apply("select", ir.apply("less", mirrored, 0), steps, mirrored)
    reversed_ = ir.gather(x, positions(grid, 0, lengths.dtype), sources)
    return ir.transpose(reversed_, np.argsort(order).tolist())


_PAD: dict[str, Any] = {"dtypes": {"Tpaddings": INDICES}, "shape": _padded}
Pad = LinearOp("Pad", inputs={"input": "T", "paddings": "Tpaddings"}, lower=_lower_pad, **_PAD)
PadV2 = OpDef(
    "PadV2",
    inputs={**Pad.inputs, "constant_values": "T"},
    lower=_lower_pad,
    gradient=lambda op, grad: Pad.adjoint(grad, *op.inputs[:2]),
    **_PAD,
)
MirrorPad = LinearOp("MirrorPad", inputs=Pad.inputs, lower=_lower_mirror_pad, **_PAD)
Reverse = LinearOp(
    "ReverseV2",
    inputs={"tensor": "T", "axis": "Tidx"},
    dtypes={"Tidx": INDICES},
    shape=_reversed_shape,
    lower=lambda ctx, x, axes: ir.reverse(x, distinct_axes(ctx.integers(axes), x.rank)),
)
Roll = OpDef(
    "Roll",
    inputs={"input": "T", "shift": "Tshift", "axis": "Taxis"},
    dtypes={"Tshift": INDICES, "Taxis": INDICES},
    lower=_lower_roll,
    gradient=lambda op, grad: roll(grad, -op.inputs[1], op.inputs[2]),
)
ReverseSequence: OpDef = OpDef(
    "ReverseSequence",
    inputs={"input": "T", "seq_lengths": "Tlen"},
    dtypes={"Tlen": INDICES},
    shape=_sequences_shape,
    lower=_lower_reverse_sequence,
    gradient=lambda op, grad: ReverseSequence(grad, op.inputs[1], **op.attrs),
)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """Adds `paddings[axis]`, a pair, before and after each axis: a constant or a mirror image."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return MirrorPad(tensor, paddings, mode=mode, name=name)
    if mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    if not isinstance(constant_values, Operand) and np.array_equal(constant_values, 0):
        return Pad(tensor, paddings, name=name)
    return PadV2(tensor, paddings, constant_values, name=name)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverses the order along each of a list of axes."""
    return Reverse(tensor, axis, name=name)


reverse_v2 = reverse


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Moves elements `shift` places up `axis`. Those that fall off the end come round."""
    return Roll(input, shift, axis, name=name)


@renamed(seq_dim="seq_axis", batch_dim="batch_axis")
def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of each sequence `i`."""
    if seq_axis is None:
        raise TypeError("reverse_sequence needs a seq_axis")
    return ReverseSequence(
        input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0, name=name
    )
