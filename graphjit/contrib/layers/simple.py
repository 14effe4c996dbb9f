"""Pooling, dropout, embeddings and the other small layers, and ways to pile layers up."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import graphjit as tf
from graphjit.contrib.framework.arg_scopes import add_arg_scope
from graphjit.contrib.framework.variables import model_variable
from graphjit.contrib.layers import parts
from graphjit.graph.nest import as_list
from graphjit.layers.standard import per_axis

__all__ = [
    "avg_pool2d", "avg_pool3d", "bias_add", "dense_to_sparse", "dropout", "embed_sequence",
    "flatten", "max_pool2d", "max_pool3d", "maxout", "one_hot_encoding", "pool", "repeat",
    "softmax", "stack", "unit_norm",
]  # fmt: skip

Layer = Callable[..., Any]


def _pooling(name: str, default_scope: str, kind: Layer) -> Layer:
    def layer(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str | None = None,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Any:
        with tf.name_scope(scope, default_scope, [inputs]) as entered:
            pooling = kind(kernel_size, stride, padding, parts.channel_order(data_format))
            outputs = pooling.call(tf.convert_to_tensor(inputs))
            return parts.collect_named_outputs(outputs_collections, entered, outputs)

    layer.__name__ = layer.__qualname__ = name
    return add_arg_scope(layer)


avg_pool2d = _pooling("avg_pool2d", "AvgPool2D", tf.layers.AveragePooling2D)
avg_pool3d = _pooling("avg_pool3d", "AvgPool3D", tf.layers.AveragePooling3D)
max_pool2d = _pooling("max_pool2d", "MaxPool2D", tf.layers.MaxPooling2D)
max_pool3d = _pooling("max_pool3d", "MaxPool3D", tf.layers.MaxPooling3D)


@add_arg_scope
def pool(
    inputs: Any,
    kernel_size: Any,
    pooling_type: str,
    padding: str = "VALID",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    stride: Any = 1,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, f"{pooling_type.lower()}_pool", [inputs]) as name:
        x = tf.convert_to_tensor(inputs)
        given = {"kernel_size": kernel_size, "dilation_rate": dilation_rate, "stride": stride}
        window, rates, strides = (per_axis(*each, len(x.shape) - 2) for each in given.items())
        outputs = tf.nn.pool(x, window, pooling_type, padding, rates, strides, name, data_format)
        return parts.collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Any:
    with tf.variable_scope(scope, "Dropout", [inputs]):
        layer = tf.layers.Dropout(1 - keep_prob, noise_shape, seed, name="Dropout")
        outputs = layer.call(tf.convert_to_tensor(inputs), is_training)
        return parts.finished(outputs, None, outputs_collections)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Any:
    with tf.name_scope(scope, "Flatten", [inputs]) as name:
        outputs = tf.layers.flatten(tf.convert_to_tensor(inputs))
        return parts.collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = parts.ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    with tf.variable_scope(scope, "BiasAdd", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        shape = [x.shape[parts.channel_axis(x, data_format)]]
        keys = parts.get_variable_collections(variables_collections, "biases")
        biases = model_variable("biases", shape, x.dtype, initializer, regularizer, trainable, keys)
        outputs = tf.nn.bias_add(x, biases, data_format)
        return parts.finished(outputs, activation_fn, outputs_collections)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> tf.Tensor:
    """Looks `ids` up in a table of its own. `unique` is a hint that changes nothing."""
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    if not (shape or reuse):
        raise ValueError("A new table of embeddings needs vocab_size and embed_dim")
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = model_variable("embeddings", shape, tf.float32, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Any:
    with tf.name_scope(scope, "OneHotEncoding", [labels, num_classes]) as name:
        outputs = tf.one_hot(labels, num_classes, on_value, off_value)
        return parts.collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def dense_to_sparse(
    tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None
) -> Any:
    """The elements that are not `eos_token`."""
    with tf.variable_scope(scope, "dense_to_sparse", [tensor]):
        x = tf.convert_to_tensor(tensor)
        indices = tf.where(tf.not_equal(x, eos_token))
        outputs = tf.SparseTensor(indices, tf.gather_nd(x, indices), tf.shape(x, out_type=tf.int64))
        return parts.finished(outputs, None, outputs_collections)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Any:
    with tf.variable_scope(scope, "softmax", [logits]):
        # Frozen classifiers are fetched by the name of the second reshape: "Predictions/Reshape_1".
        rows = tf.reshape(logits, [-1, parts.last_dimension(logits.shape, min_rank=2)])
        return tf.reshape(tf.nn.softmax(rows), tf.shape(logits))


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Any:
    with tf.variable_scope(scope, "UnitNorm", [inputs]):
        return inputs / tf.sqrt(epsilon + tf.reduce_sum(tf.square(inputs), dim, keepdims=True))


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Any:
    """The maximum of each of `num_units` runs of features."""
    with tf.variable_scope(scope, "MaxOut", [inputs]):
        x = tf.convert_to_tensor(inputs)
        features, sizes = x.shape.as_list()[axis], tf.unstack(tf.shape(x))
        if features is None or features % num_units:
            raise ValueError(f"Cannot make {num_units} units along axis {axis} of {x!r}")
        sizes[axis] = tf.constant(num_units)
        return tf.reduce_max(tf.reshape(x, [*sizes, features // num_units]), -1)


def repeat(inputs: Any, repetitions: int, layer: Layer, *args: Any, **kwargs: Any) -> Any:
    """Applies `layer` again and again, in numbered scopes."""
    return _pile("Repeat", inputs, layer, [args] * repetitions, **kwargs)


def stack(inputs: Any, layer: Layer, stack_args: Any, **kwargs: Any) -> Any:
    """Applies `layer` once for each argument, or tuple of arguments, in `stack_args`."""
    if not isinstance(stack_args, list | tuple):
        raise ValueError(f"stack_args must be a list or a tuple, not {stack_args!r}")
    arguments = [as_list(each) for each in stack_args]
    return _pile("Stack", inputs, layer, arguments, **kwargs)


def _pile(
    kind: str, x: Any, layer: Layer, arguments: Iterable[Any], /, scope: Any = None, **kwargs: Any
) -> Any:
    stem = scope or getattr(getattr(layer, "func", layer), "__name__", kind.lower())
    with tf.variable_scope(scope, kind, [x]):
        x = tf.convert_to_tensor(x)
        for number, args in enumerate(arguments, 1):
            x = layer(x, *args, scope=f"{stem}_{number}", **kwargs)
        return x
