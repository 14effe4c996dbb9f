"""The convolutional layers: plain, transposed and separable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from graphjit import nn
from graphjit.graph.shapes import TensorShape
from graphjit.graph.tensor import Tensor
from graphjit.layers.base import InputSpec
from graphjit.layers.standard import ZEROS, StandardLayer, function_of, layout, one_of, per_axis
from graphjit.nn.lifting import in_two_dimensions
from graphjit.ops import array

__all__ = [
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "SeparableConv1D",
    "SeparableConv2D",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "separable_conv1d",
    "separable_conv2d",
]


@dataclass(eq=False, repr=False)
class _Convolutional(StandardLayer):
    """Subclasses add their own settings, make their kernels and say how they convolve."""

    rank: ClassVar[int]

    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"

    def __post_init__(self) -> None:
        super().__post_init__()
        (self.filters,) = per_axis("filters", int(self.filters), 1)
        self.kernel_size = per_axis("kernel_size", self.kernel_size, self.rank)
        self.strides = per_axis("strides", self.strides, self.rank)
        self._rates = per_axis("dilation_rate", vars(self).get("dilation_rate", 1), self.rank)
        paddings = ["valid", "same", "causal"] if self.rank == 1 else ["valid", "same"]
        self.padding = one_of("padding", self.padding, *paddings)
        self._layout = layout(self.data_format, self.rank)
        self._channel_axis = self._layout.index("C")
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def build(self, input_shape: Any) -> None:
        self._add_kernels(self._fix_size(TensorShape(input_shape), self._channel_axis))
        self.bias = self._add("bias", [self.filters]) if vars(self)["use_bias"] else None
        self.built = True

    def call(self, inputs: Tensor) -> Any:
        if self.padding == "causal":  # no output sees a later input
            past = (self.kernel_size[0] - 1) * self._rates[0]
            inputs = array.pad(inputs, [[past if axis == "W" else 0, 0] for axis in self._layout])
        y = self._convolve(inputs, "SAME" if self.padding == "same" else "VALID")
        y = y if self.bias is None else nn.bias_add(y, self.bias, self._layout)
        activation = vars(self)["activation"]
        return y if activation is None else activation(y)

    def _add_kernels(self, channels: int) -> None:
        raise NotImplementedError

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class _Plain(_Convolutional):
    dilation_rate: Any = 1
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = ZEROS
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    trainable: bool = True
    name: Any = None

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, channels, self.filters])

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        name = f"Conv{self.rank}D"
        return nn.convolution(
            x, self.kernel, padding, self.strides, self._rates, name, self._layout
        )


@dataclass(eq=False, repr=False)
class _Transposed(_Convolutional):
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = ZEROS
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    trainable: bool = True
    name: Any = None

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, self.filters, channels])

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        shape: list[Any] = array.unstack(array.shape(x))
        shape[self._channel_axis] = self.filters
        axes = [axis for axis in range(1, len(shape)) if axis != self._channel_axis]
        for axis, size, stride in zip(axes, self.kernel_size, self.strides, strict=True):
            overhang = max(size - stride, 0) if padding == "VALID" else 0
            shape[axis] = shape[axis] * stride + overhang
        transpose = nn.conv2d_transpose if self.rank == 2 else nn.conv3d_transpose
        return transpose(x, self.kernel, shape, self.strides, padding, self._layout)


@dataclass(eq=False, repr=False)
class _Separable(_Convolutional):
    dilation_rate: Any = 1
    depth_multiplier: int = 1
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = None
    pointwise_initializer: Any = None
    bias_initializer: Any = ZEROS
    depthwise_regularizer: Any = None
    pointwise_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    depthwise_constraint: Any = None
    pointwise_constraint: Any = None
    bias_constraint: Any = None
    trainable: bool = True
    name: Any = None

    def _add_kernels(self, channels: int) -> None:
        depthwise = [*self.kernel_size, channels, self.depth_multiplier]
        pointwise = [*[1] * self.rank, channels * self.depth_multiplier, self.filters]
        self.depthwise_kernel = self._add("depthwise", depthwise, "depthwise_kernel")
        self.pointwise_kernel = self._add("pointwise", pointwise, "pointwise_kernel")

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        kernels = [self.depthwise_kernel, self.pointwise_kernel]
        strides, rates, planar = self.strides, self._rates, layout(self.data_format, 2)
        if self.rank == 1:
            kernels = [array.expand_dims(kernel, 0) for kernel in kernels]
            strides, rates = (1, *strides), (1, *rates)

        def convolve(x: Tensor) -> Tensor:
            depthwise, pointwise = kernels
            return nn.separable_conv2d(
                x, depthwise, pointwise, strides, padding, rates, None, planar
            )

        return in_two_dimensions(convolve, x, planar) if self.rank == 1 else convolve(x)


class Conv1D(_Plain):
    """A convolution over sequences, a bias and an activation. Its padding may be "causal"."""

    rank = 1


class Conv2D(_Plain):
    """A convolution over images, a bias and an activation."""

    rank = 2


class Conv3D(_Plain):
    """A convolution over volumes, a bias and an activation."""

    rank = 3


class Conv2DTranspose(_Transposed):
    """The adjoint of a convolution, which enlarges images by its strides."""

    rank = 2


class Conv3DTranspose(_Transposed):
    """The adjoint of a convolution, which enlarges volumes by its strides."""

    rank = 3


class SeparableConv1D(_Separable):
    """Convolves each channel of a sequence on its own, then mixes the channels."""

    rank = 1


class SeparableConv2D(_Separable):
    """Convolves each channel of an image on its own, then mixes the channels."""

    rank = 2


conv1d = function_of(Conv1D, "conv1d", "reuse")
conv2d = function_of(Conv2D, "conv2d", "reuse")
conv3d = function_of(Conv3D, "conv3d", "reuse")
conv2d_transpose = function_of(Conv2DTranspose, "conv2d_transpose", "reuse")
conv3d_transpose = function_of(Conv3DTranspose, "conv3d_transpose", "reuse")
separable_conv1d = function_of(SeparableConv1D, "separable_conv1d", "reuse")
separable_conv2d = function_of(SeparableConv2D, "separable_conv2d", "reuse")
