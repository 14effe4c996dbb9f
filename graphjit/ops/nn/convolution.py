"""Convolutions: one grouped N-d contraction of windows with a filter, and its two adjoints.

An input is `[batch, *lengths, groups * depth]`, a filter `[*taps, depth, groups * width]` and an
output `[batch, *counts, groups * width]`. A depthwise filter, `[*taps, groups, width]`, holds the
same numbers as one whose depth is 1.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from typing import Any

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, DType
from graphjit.graph.shapes import Size, Sizes, element_count, merge_size, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.axes import valid_shape, widened
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.nn.sliding import Sliding
from graphjit.ops.nn.windows import Windows
from graphjit.ops.static import shape_from_value

_FEW_CHANNELS = 8


class _Geometry:
    """The shapes of one convolution, and the three contractions over them."""

    def __init__(
        self, ctx: Context, x: ir.Shape, filter: ir.Shape, depthwise: bool, attrs: dict[str, Any]
    ) -> None:
        self.sliding = sliding = Sliding(**attrs)
        if len(filter) != sliding.rank or len(x) != sliding.rank:
            shapes = f"the input {ir.show_shape(x)} and the filter {ir.show_shape(filter)}"
            raise ir.ShapeError(f"{shapes} must both have {sliding.rank} dimensions")
        batch, *lengths, channels = sliding.arranged(x)
        self.windows = sliding.windows(ctx, tuple(lengths), filter[:-2])
        self.groups, self.depth, self.width = _grouping(channels, filter[-2], filter[-1], depthwise)
        self.output_shape = (batch, *self.windows.counts, self.groups * self.width)
        # Labels: n is the batch, g a group, c its input channels and f its output channels.
        self._positions = [("position", axis) for axis in range(len(lengths))]
        self._taps = [("tap", axis) for axis in range(len(lengths))]

    def convolve(self, x: ir.Node, filter: ir.Node) -> ir.Node:
        windows = self.windows.of(self._grouped(x, self.depth))
        filter = self._grouped_filter(filter)
        y = ir.contract(windows, self._windows("c"), filter, self._filter(), self._images("f"))
        return self._ungrouped(y)

    def filter_gradient(self, x: ir.Node, grad: ir.Node) -> ir.Node:
        windows, grad = self.windows.of(self._grouped(x, self.depth)), self._output(grad)
        return ir.contract(windows, self._windows("c"), grad, self._images("f"), self._filter())

    def input_gradient(self, filter: ir.Node, grad: ir.Node) -> ir.Node:
        filter, grad = self._grouped_filter(filter), self._output(grad)
        if self.groups == 1 and isinstance(self.depth, int) and self.depth < _FEW_CHANNELS:
            # So few channels cannot fill a vector, but the taps and the channels together can.
            flat = ir.reshape(filter, (ir.size_of(filter.shape[:-1]), self.width))
            taps = ir.contract(grad, self._images("f"), flat, "cf", self._images("c"))
            return self._ungrouped(
                self.windows.spread(ir.reshape(taps, (*taps.shape[:-1], *filter.shape[:-1])))
            )
        if any(slide.stride != 1 for slide in self.windows.slides):
            # A convolution of the gradient would mostly multiply the zeros between its strides.
            taps = ir.contract(grad, self._images("f"), filter, self._filter(), self._windows("c"))
            return self._ungrouped(self.windows.spread(taps))
        windows = Windows([slide.backward() for slide in self.windows.slides]).of(grad)
        filter = ir.reverse(filter, range(len(self._taps)))
        x = ir.contract(windows, self._windows("f"), filter, self._filter(), self._images("c"))
        return self._ungrouped(x)

    def _images(self, channel: str) -> list[Hashable]:
        return ["n", *self._positions, *self._group("g"), channel]

    def _windows(self, channel: str) -> list[Hashable]:
        return ["n", *self._positions, *self._taps, *self._group("g"), channel]

    def _filter(self) -> list[Hashable]:
        return [*self._taps, "c", *self._group("g"), "f"]

    def _group(self, item: Any) -> list[Any]:
        """The axis of groups is left out where there is one group."""
        return [] if self.groups == 1 else [item]

    def _grouped(self, x: ir.Node, channels: ir.Extent) -> ir.Node:
        x = self.sliding.arranged_node(widened(x))  # before windows repeat its elements
        return ir.reshape(x, (*x.shape[:-1], *self._group(self.groups), channels))

    def _ungrouped(self, x: ir.Node) -> ir.Node:
        axis = self.sliding.rank - 1
        joined = ir.reshape(x, (*x.shape[:axis], ir.size_of(x.shape[axis:])))
        return self.sliding.restored_node(joined)

    def _grouped_filter(self, filter: ir.Node) -> ir.Node:
        shape = (*self.windows.taps, self.depth, *self._group(self.groups), self.width)
        return ir.reshape(widened(filter), shape)

    def _output(self, grad: ir.Node) -> ir.Node:
        expected = self.sliding.restored(self.output_shape)
        if not ir.equal_shapes(grad.shape, expected):
            raise ir.ShapeError(
                f"the convolution with these sizes has an output of {ir.show_shape(expected)}, "
                f"but the tensor that stands for it is {ir.show_shape(grad.shape)}"
            )
        return self._grouped(grad, self.width)


def _grouping(
    channels: ir.Extent, inner: ir.Extent, outer: ir.Extent, depthwise: bool
) -> tuple[ir.Extent, ir.Extent, ir.Extent]:
    """The groups, their depth and their width, for a filter whose shape ends `inner, outer`."""
    if inner and ir.equal(channels, inner):
        return (inner, 1, outer) if depthwise else (1, inner, outer)
    given = f"the input has {ir.first_value(channels)} channels"
    if depthwise or not (inner and channels) or channels % inner:
        raise ir.ShapeError(f"{given}, but the filter is for {ir.first_value(inner)}")
    groups = int(channels // inner)
    if outer % groups:
        raise ir.ShapeError(f"{given} in {groups} groups, which cannot share {int(outer)} filters")
    return groups, inner, outer // groups


class Convolution:
    """Three ops: a convolution and its gradients. Each one's gradients are the other two."""

    def __init__(self, names: Sequence[str], types: frozenset[DType], depthwise: bool) -> None:
        self.depthwise = depthwise
        self.forward = OpDef(
            names[0],
            inputs={"input": "T", "filter": "T"},
            dtypes={"T": types},
            shape=self._forward_shape,
            lower=self._lower_forward,
            gradient=self._forward_gradient,
            takes_wanted=True,
        )
        self.to_input = OpDef(
            names[1],
            inputs={"input_sizes": "Tshape", "filter": "T", "out_backprop": "T"},
            dtypes={"T": types, "Tshape": INDICES},
            shape=self._input_shape,
            lower=self._lower_to_input,
            gradient=self._to_input_gradient,
        )
        self.to_filter = OpDef(
            names[2],
            inputs={"input": "T", "filter_sizes": dtypes.int32, "out_backprop": "T"},
            dtypes={"T": types},
            shape=self._filter_shape,
            lower=self._lower_to_filter,
            gradient=self._to_filter_gradient,
        )

    def _forward_shape(self, x: Tensor, filter: Tensor, **attrs: Any) -> Sizes:
        sliding = Sliding(**attrs)
        batch, *lengths, channels = sliding.arranged_sizes(x.sizes)
        *taps, inner, outer = with_rank(filter.sizes, sliding.rank)
        if channels is not None and inner is not None and outer is not None:
            _grouping(channels, inner, outer, self.depthwise)
        if self.depthwise:
            outer = element_count([merge_size(channels, inner), outer])
        return sliding.restored([batch, *sliding.counts(lengths, taps), outer])

    def _input_shape(self, sizes: Tensor, filter: Tensor, grad: Tensor, **attrs: Any) -> Sizes:
        sliding = Sliding(**attrs)
        batch, *_, channels = sliding.arranged_sizes(grad.sizes)
        *_, inner, outer = with_rank(filter.sizes, sliding.rank)
        merge_size(channels, element_count([inner, outer]) if self.depthwise else outer)
        known = _known_sizes(sizes)
        if known is not None and len(known) == 2 and sliding.rank == 4:
            return sliding.restored([batch, *known, inner])
        wanted = sliding.arranged_sizes(known)
        return sliding.restored([merge_size(wanted[0], batch), *wanted[1:]])

    def _filter_shape(self, x: Tensor, sizes: Tensor, grad: Tensor, **attrs: Any) -> Sizes:
        return with_rank(_known_sizes(sizes), len(attrs["data_format"]))

    def _lower_forward(self, ctx: Context, x: ir.Node, filter: ir.Node, **attrs: Any) -> ir.Node:
        geometry = _Geometry(ctx, x.shape, filter.shape, self.depthwise, attrs)
        return ir.cast(geometry.convolve(x, filter), x.dtype)

    def _lower_to_input(
        self, ctx: Context, sizes: ir.Node, filter: ir.Node, grad: ir.Node, **attrs: Any
    ) -> ir.Node:
        shape = valid_shape(ctx.extents(sizes))
        if len(shape) == 2 and grad.rank == filter.rank == 4:  # just the height and the width
            shape = Sliding(**attrs).restored([grad.shape[0], *shape, filter.shape[2]])
        geometry = _Geometry(ctx, shape, filter.shape, self.depthwise, attrs)
        return ir.cast(geometry.input_gradient(filter, grad), grad.dtype)

    def _lower_to_filter(
        self, ctx: Context, x: ir.Node, sizes: ir.Node, grad: ir.Node, **attrs: Any
    ) -> ir.Node:
        shape = valid_shape(ctx.extents(sizes))
        geometry = _Geometry(ctx, x.shape, shape, self.depthwise, attrs)
        return ir.cast(ir.reshape(geometry.filter_gradient(x, grad), shape), x.dtype)

    def _forward_gradient(self, op: Operation, grad: Tensor, *, wanted: Container[Tensor]) -> Any:
        x, filter = op.inputs
        return (
            self.to_input(array.shape(x), filter, grad, **op.attrs) if x in wanted else None,
            self.to_filter(x, array.shape(filter), grad, **op.attrs) if filter in wanted else None,
        )

    def _to_input_gradient(self, op: Operation, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        _, filter, backprop = op.inputs
        to_filter = self.to_filter(grad, array.shape(filter), backprop, **op.attrs)
        return None, to_filter, self.forward(grad, filter, **op.attrs)

    def _to_filter_gradient(self, op: Operation, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        x, _, backprop = op.inputs
        to_input = self.to_input(array.shape(x), grad, backprop, **op.attrs)
        return to_input, None, self.forward(x, grad, **op.attrs)


def _known_sizes(sizes: Tensor) -> tuple[Size, ...] | None:
    """TensorFlow takes -1 as unknown while building, and refuses it only in a run."""
    known = shape_from_value(sizes)
    return None if known is None else tuple(None if size == -1 else size for size in known)


CONV_2D = Convolution(
    ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"], FLOATS | {dtypes.int32}, False
)
CONV_3D = Convolution(["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"], FLOATS, False)
DEPTHWISE_2D = Convolution(
    [f"DepthwiseConv2dNative{part}" for part in ("", "BackpropInput", "BackpropFilter")],
    FLOATS,
    True,
)
