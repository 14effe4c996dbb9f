"""TensorFlow's convolution functions: many spellings of the three ops of one convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.nn.lifting import in_two_dimensions
from graphjit.ops import array
from graphjit.ops.composite import composite, renamed
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.nn.convolution import CONV_2D, CONV_3D, DEPTHWISE_2D, Convolution
from graphjit.ops.nn.sliding import sliding_attrs

__all__ = [
    "atrous_conv2d",
    "atrous_conv2d_transpose",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv2d_transpose",
    "conv3d",
    "conv3d_backprop_filter",
    "conv3d_backprop_filter_v2",
    "conv3d_transpose",
    "conv_transpose",
    "convolution",
    "depthwise_conv2d",
    "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_backprop_input",
    "depthwise_conv2d_native",
    "depthwise_conv2d_native_backprop_filter",
    "depthwise_conv2d_native_backprop_input",
    "separable_conv2d",
]


def _attrs(
    rank: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    return sliding_attrs(rank, data_format, padding, strides=strides, dilations=dilations)


def _refuse_both(attrs: dict[str, Any]) -> None:
    if max(attrs["strides"]) > 1 and max(attrs["dilations"]) > 1:
        raise ValueError("Strides above 1 cannot be combined with a dilation rate above 1")


def _convolve(
    ops: Convolution, x: Any, filter: Any, attrs: dict[str, Any], name: str | None
) -> Tensor:
    """The forward op, over any number of batch axes."""
    inner = len(attrs["data_format"]) - 1
    if not isinstance(x, Operand) or (x.rank or 0) <= inner + 1:
        return ops.forward(x, filter, name=name, **attrs)
    shape = array.shape(x)
    y = ops.forward(array.reshape(x, array.concat([[-1], shape[-inner:]], 0)), filter, **attrs)
    return array.reshape(y, array.concat([shape[:-inner], array.shape(y)[1:]], 0), name=name)


def _convolve_1d(x: Any, filter: Any, attrs: dict[str, Any], name: str | None) -> Tensor:
    return in_two_dimensions(
        lambda x: _convolve(CONV_2D, x, array.expand_dims(filter, 0), attrs, name),
        x,
        attrs["data_format"],
    )


@composite("convolution", filters="filter", dilations="dilation_rate")
def convolution(
    input: Any,
    filter: Any,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Convolves over 1, 2 or 3 dimensions, as the rank of `filter`, `[*taps, in, out]`, says."""
    x = convert_to_tensor(input, name="input")
    filter = convert_to_tensor(filter, name="filter", preferred_dtype=x.dtype)
    rank = filter.rank or x.rank
    if rank is None:
        raise ValueError("The rank of the input or of the filter must be known")
    attrs = _attrs(rank - 2, strides, padding, data_format, dilation_rate)
    _refuse_both(attrs)
    if rank == 3:
        return _convolve_1d(x, filter, attrs, name)
    return _convolve(CONV_2D if rank == 4 else CONV_3D, x, filter, attrs, name)


@composite("conv1d", input="value")
def conv1d(
    value: Any,
    filters: Any,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Convolves `[batch, width, in]` with filters `[width, in, out]`."""
    return _convolve_1d(value, filters, _attrs(1, stride, padding, data_format, dilations), name)


@renamed(filters="filter")
def conv2d(
    input: Any,
    filter: Any,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Convolves `[batch, height, width, in]` with a filter `[height, width, in / groups, out]`."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return _convolve(CONV_2D, input, filter, attrs, name)


@renamed(filters="filter")
def conv3d(
    input: Any,
    filter: Any,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return _convolve(CONV_3D, input, filter, attrs, name)


def atrous_conv2d(
    value: Any, filters: Any, rate: Any, padding: str, name: str | None = None
) -> Tensor:
    """`conv2d` with a filter whose taps are `rate` apart."""
    return convolution(value, filters, padding, dilation_rate=np.broadcast_to(rate, 2), name=name)


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Convolves each channel alone, with a filter `[height, width, in, multiplier]`."""
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE_2D.forward(input, filter, name=name, **attrs)


@composite("depthwise", dilations="rate")
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, rate)
    _refuse_both(attrs)
    return DEPTHWISE_2D.forward(input, filter, name=name, **attrs)


@composite("separable_conv2d", dilations="rate")
def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Tensor:
    """A depthwise convolution, then one of 1 by 1 that mixes the channels."""
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, rate, data_format=data_format)
    mixing = convert_to_tensor(pointwise_filter, name="pointwise_filter", preferred_dtype=x.dtype)
    merge_sizes(mixing.sizes, (1, 1, None, None))
    return conv2d(x, mixing, 1, "VALID", data_format=data_format, name=name)


# Transposes: the gradient with respect to the input, used as a layer


@composite("conv_transpose")
def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The adjoint of a convolution of `output_shape`. Filters are `[*taps, out, in]`."""
    shape = convert_to_tensor(output_shape, name="output_shape")
    if shape.sizes not in ((3,), (4,), (5,)):
        raise ValueError(f"output_shape must be known to have 3, 4 or 5 elements, unlike {shape!r}")
    transpose = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[int(shape.shape[0]) - 3]
    return transpose(
        input, filters, shape, strides, padding, data_format, dilations=dilations, name=name
    )


@composite("conv1d_transpose")
def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(1, strides, padding, data_format, dilations)
    shape, axis = convert_to_tensor(output_shape), attrs["data_format"].index("H")
    shape = array.concat([shape[:axis], [1], shape[axis:]], 0)
    filters = array.expand_dims(filters, 0)
    return in_two_dimensions(
        lambda x: CONV_2D.to_input(shape, filters, x, name=name, **attrs),
        input,
        attrs["data_format"],
    )


@renamed(input="value", filters="filter")
def conv2d_transpose(
    value: Any,
    filter: Any,
    output_shape: Any,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    name: str | None = None,
    dilations: Any = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.to_input(output_shape, filter, value, name=name or "conv2d_transpose", **attrs)


@renamed(input="value", filters="filter")
def conv3d_transpose(
    value: Any,
    filter: Any,
    output_shape: Any,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    name: str | None = None,
    dilations: Any = None,
) -> Tensor:
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return CONV_3D.to_input(output_shape, filter, value, name=name or "conv3d_transpose", **attrs)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    name = name or "atrous_conv2d_transpose"
    return conv2d_transpose(value, filters, output_shape, 1, padding, name=name, dilations=rate)


# The gradients by their own names


@renamed(filters="filter")
def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.to_input(input_sizes, filter, out_backprop, name=name, **attrs)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.to_filter(input, filter_sizes, out_backprop, name=name, **attrs)


def conv3d_backprop_filter_v2(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return CONV_3D.to_filter(input, filter_sizes, out_backprop, name=name, **attrs)


def depthwise_conv2d_native_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE_2D.to_input(input_sizes, filter, out_backprop, name=name, **attrs)


def depthwise_conv2d_native_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE_2D.to_filter(input, filter_sizes, out_backprop, name=name, **attrs)


conv3d_backprop_filter = conv3d_backprop_filter_v2
depthwise_conv2d_backprop_input = depthwise_conv2d_native_backprop_input
depthwise_conv2d_backprop_filter = depthwise_conv2d_native_backprop_filter
