"""The dense and convolutional layers: weights, then a bias or a normalizer, then an activation."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import graphjit as tf
from graphjit.contrib.framework.arg_scopes import add_arg_scope
from graphjit.contrib.framework.variables import model_variable
from graphjit.contrib.layers import parts
from graphjit.contrib.layers.initializers import xavier_initializer

__all__ = [
    "conv1d", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "convolution",
    "convolution1d", "convolution2d", "convolution2d_transpose", "convolution3d",
    "convolution3d_transpose", "fully_connected", "linear", "relu", "relu6", "separable_conv2d",
    "separable_convolution2d",
]  # fmt: skip

Layer = Callable[..., Any]
_XAVIER = xavier_initializer()


@dataclass
class _Options:
    """The arguments that every one of these layers ends with."""

    activation_fn: Any = tf.nn.relu
    normalizer_fn: Any = None
    normalizer_params: Any = None
    weights_initializer: Any = _XAVIER
    pointwise_initializer: Any = None  # for separable layers only
    weights_regularizer: Any = None
    biases_initializer: Any = parts.ZEROS
    biases_regularizer: Any = None
    reuse: Any = None
    variables_collections: Any = None
    outputs_collections: Any = None
    trainable: bool = True
    scope: Any = None

    @property
    def has_biases(self) -> bool:
        return not self.normalizer_fn and self.biases_initializer is not None

    def apply(self, kind: Layer, inputs: tf.Tensor, *settings: Any, **named: Any) -> Any:
        """Runs a layer of tf.layers, in the scope that is open."""
        kernels = ["depthwise", "pointwise"] if kind is tf.layers.SeparableConv2D else ["kernel"]
        for kernel in kernels:
            named.setdefault(f"{kernel}_initializer", self.weights_initializer)
            named[f"{kernel}_regularizer"] = self.weights_regularizer
        scope = tf.get_variable_scope()
        layer = kind(
            *settings,
            use_bias=self.has_biases,
            bias_initializer=self.biases_initializer,
            bias_regularizer=self.biases_regularizer,
            trainable=self.trainable,
            name=scope.name,
            _scope=scope,
            **named,
        )
        outputs = layer(inputs)
        parts.list_weights(layer, self.variables_collections)
        return outputs

    def variable(self, role: str, name: str, shape: Any, dtype: tf.DType) -> Any:
        initializer, regularizer = (
            vars(self)[f"{role}_{x}"] for x in ("initializer", "regularizer")
        )
        collections = parts.get_variable_collections(self.variables_collections, role)
        return model_variable(
            name, shape, dtype, initializer, regularizer, self.trainable, collections
        )


def _layer(default_scope: str, separable: bool = False) -> Callable[[Layer], Layer]:
    """Makes a layer of a function that applies the weights. Its `options` become parameters."""

    def decorate(function: Layer) -> Layer:
        own = list(inspect.signature(function).parameters.values())[1:]
        shared = dict(inspect.signature(_Options).parameters)
        if not separable:
            del shared["pointwise_initializer"]
        signature = inspect.Signature([*own, *shared.values()])

        @functools.wraps(function)
        def layer(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            options = _Options(**{name: given.pop(name) for name in shared if name in given})
            inputs = given.pop("inputs")
            with parts.layer_scope(options.scope, default_scope, inputs, options.reuse):
                outputs = function(options, tf.convert_to_tensor(inputs), **given)
                if options.normalizer_fn is not None:
                    outputs = options.normalizer_fn(outputs, **(options.normalizer_params or {}))
                return parts.finished(outputs, options.activation_fn, options.outputs_collections)

        vars(layer)["__signature__"] = signature
        return add_arg_scope(layer)

    return decorate


@_layer("fully_connected")
def fully_connected(options: _Options, inputs: Any, num_outputs: int) -> Any:
    """A dense layer over the last axis. Unlike tf.layers.dense, it ends in a ReLU by default."""
    return options.apply(tf.layers.Dense, inputs, num_outputs)


def _convolution(name: str, default_scope: str, kinds: dict[int, Layer]) -> Layer:
    """`kinds` has the layer for each rank of input."""

    def convolve(
        options: _Options,
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
    ) -> Any:
        if inputs.rank not in kinds:
            raise ValueError(f"{name} takes inputs of a rank in {[*kinds]}, not {inputs!r}")
        settings = num_outputs, kernel_size, stride, padding, parts.channel_order(data_format)
        return options.apply(kinds[inputs.rank], inputs, *settings, rate)

    convolve.__name__ = convolve.__qualname__ = name  # `repeat` names its scopes after it
    return _layer(default_scope)(convolve)


def _transposed(name: str, default_scope: str, kind: Layer) -> Layer:
    def convolve(
        options: _Options,
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
    ) -> Any:
        settings = num_outputs, kernel_size, stride, padding, parts.channel_order(data_format)
        return options.apply(kind, inputs, *settings)

    convolve.__name__ = convolve.__qualname__ = name
    return _layer(default_scope)(convolve)


@_layer("SeparableConv2d", separable=True)
def separable_convolution2d(
    options: _Options,
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
) -> Any:
    """Convolves each channel on its own, then mixes the channels unless `num_outputs` is None."""
    if num_outputs is not None:
        settings = num_outputs, kernel_size, stride, padding, parts.channel_order(data_format)
        return options.apply(
            tf.layers.SeparableConv2D,
            inputs,
            *settings,
            rate,
            depth_multiplier,
            pointwise_initializer=options.pointwise_initializer or options.weights_initializer,
        )
    channels = inputs.shape[parts.channel_axis(inputs, data_format)]
    window, strides, rates = map(parts.two_element_tuple, (kernel_size, stride, rate))
    shape = [*window, channels, depth_multiplier]
    weights = options.variable("weights", "depthwise_weights", shape, inputs.dtype)
    outputs = tf.nn.depthwise_conv2d(inputs, weights, strides, padding, rates, None, data_format)
    if not options.has_biases:
        return outputs
    biases = options.variable("biases", "biases", [channels * depth_multiplier], inputs.dtype)
    return tf.nn.bias_add(outputs, biases, data_format)


_PLAIN: dict[int, Layer] = {3: tf.layers.Conv1D, 4: tf.layers.Conv2D, 5: tf.layers.Conv3D}
convolution = _convolution("convolution", "Conv", _PLAIN)
conv1d = convolution1d = _convolution("convolution1d", "Conv", {3: _PLAIN[3]})
conv2d = convolution2d = _convolution("convolution2d", "Conv", {4: _PLAIN[4]})
conv3d = convolution3d = _convolution("convolution3d", "Conv", {5: _PLAIN[5]})
conv2d_transpose = convolution2d_transpose = _transposed(
    "convolution2d_transpose", "Conv2d_transpose", tf.layers.Conv2DTranspose
)
conv3d_transpose = convolution3d_transpose = _transposed(
    "convolution3d_transpose", "Conv3d_transpose", tf.layers.Conv3DTranspose
)
separable_conv2d = separable_convolution2d

linear = functools.partial(fully_connected, activation_fn=None)
relu = functools.partial(fully_connected, activation_fn=tf.nn.relu)
relu6 = functools.partial(fully_connected, activation_fn=tf.nn.relu6)
