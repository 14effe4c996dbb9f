"""Normalisation over the batch, the layer, each channel of an example, or groups of channels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import graphjit as tf
from graphjit.contrib.framework.arg_scopes import add_arg_scope
from graphjit.contrib.framework.variables import model_variable
from graphjit.contrib.layers import parts
from graphjit.layers.standard import by_phase
from graphjit.ops.basic import with_dependencies
from graphjit.ops.static import constant_value
from graphjit.train.moving_averages import assign_moving_average

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm"]

_FIRST_VALUES = {
    "beta": parts.ZEROS,
    "gamma": parts.ONES,
    "moving_mean": parts.ZEROS,
    "moving_variance": parts.ONES,
}


@dataclass
class _Parameters:
    """Makes the variables of one normalisation."""

    shape: Any
    dtype: tf.DType
    collections: Any
    trainable: bool
    initializers: Mapping[str, Any] | None = None
    regularizers: Mapping[str, Any] | None = None

    def make(self, name: str) -> Any:
        initializer = (self.initializers or {}).get(name, _FIRST_VALUES[name])
        regularizer = (self.regularizers or {}).get(name)
        trainable = self.trainable and name in ("beta", "gamma")
        collections = parts.get_variable_collections(self.collections, name)
        return model_variable(
            name, self.shape, self.dtype, initializer, regularizer, trainable, collections
        )

    def beta_and_gamma(self, center: bool, scale: bool) -> list[Any]:
        return [
            self.make("beta") if center else tf.zeros(self.shape, self.dtype),
            self.make("gamma") if scale else tf.ones(self.shape, self.dtype),
        ]


def _along(axis: int, x: tf.Tensor, vectors: Sequence[Any]) -> list[Any]:
    """The vectors, shaped to broadcast along an axis of `x`."""
    spare = len(x.shape) - axis - 1
    return [tf.reshape(each, [-1, *[1] * spare]) if spare else each for each in vectors]


def _standardized(x: tf.Tensor, axes: Any, beta: Any, gamma: Any, epsilon: float) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, axes, keep_dims=True)
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: Any = 0.99,
    adjustment: Any = None,
) -> Any:
    """The averages move by ops in `updates_collections`, or if that is None, with the output."""
    with parts.layer_scope(scope, "BatchNorm", inputs, reuse) as entered:
        x = tf.convert_to_tensor(inputs)
        axis = parts.channel_axis(x, data_format)
        is_plain = batch_weights is None and not (renorm or adjustment)
        is_fused = fused in (None, True) and is_plain and x.rank in (2, 4)
        # What tf.layers can do, it does. That decides the order in which variables are made.
        is_usual = updates_collections == tf.GraphKeys.UPDATE_OPS and not zero_debias_moving_mean
        if is_usual and batch_weights is None and not (is_fused and x.rank == 2):
            settings = {f"{k}_initializer": v for k, v in (param_initializers or {}).items()}
            settings |= {f"{k}_regularizer": v for k, v in (param_regularizers or {}).items()}
            settings |= {"renorm": renorm, "renorm_clipping": renorm_clipping, "fused": fused}
            settings |= {"renorm_momentum": renorm_decay, "adjustment": adjustment}
            settings |= {"trainable": trainable, "name": entered.name, "_scope": entered}
            layer = tf.layers.BatchNormalization(axis, decay, epsilon, center, scale, **settings)
            y = layer(x, training=is_training)
            parts.list_weights(layer, variables_collections)
            return parts.finished(y, activation_fn, outputs_collections)
        if renorm or adjustment:
            raise ValueError(
                "renorm and adjustment go with none of batch_weights, updates_collections "
                "and zero_debias_moving_mean"
            )
        dtype = tf.float32 if is_fused and x.dtype != tf.float64 else x.dtype
        options = variables_collections, trainable, param_initializers, param_regularizers
        parameters = _Parameters([x.shape[axis]], dtype, *options)
        affine = parameters.beta_and_gamma(center, scale)
        averages = [parameters.make("moving_mean"), parameters.make("moving_variance")]

        def normalize(moments: list[Any] | None) -> Any:
            if is_fused:
                return _by_fused_op(x, axis, affine, moments, epsilon)
            return _by_moments(x, axis, affine, moments, epsilon, batch_weights)

        def update() -> list[tf.Tensor]:
            debias = zero_debias_moving_mean, False
            return list(map(assign_moving_average, averages, moments, [decay] * 2, debias))

        y, *moments = by_phase(is_training, lambda: normalize(None), lambda: normalize(averages))
        if is_training is not None and constant_value(is_training) in (None, True):
            updates = by_phase(is_training, update, lambda: list(map(tf.identity, averages)))
            if updates_collections is None:
                y = with_dependencies(updates, y)
            else:
                for each in updates:
                    tf.add_to_collections(updates_collections, each)
        return parts.finished(y, activation_fn, outputs_collections)


def _by_fused_op(
    x: tf.Tensor, axis: int, affine: list[Any], moments: list[Any] | None, epsilon: float
) -> list[Any]:
    """The output, and the moments: those given, or else the batch's, with an unbiased variance."""
    (beta, gamma), (mean, variance) = affine, moments or (None, None)
    image = x if x.rank == 4 else x[:, None, None]
    layout = "NCHW" if x.rank == 4 and axis == 1 else "NHWC"
    y, *found = tf.nn.fused_batch_norm(
        image, gamma, beta, mean, variance, epsilon, layout, is_training=moments is None
    )
    return [y if x.rank == 4 else tf.squeeze(y, [1, 2]), *found]


def _by_moments(
    x: tf.Tensor, axis: int, affine: list[Any], moments: Any, epsilon: float, weights: Any
) -> list[Any]:
    others = [each for each in range(len(x.shape)) if each != axis]
    if moments is None and weights is None:
        moments = tf.nn.moments(x, others)
    elif moments is None:
        moments = tf.nn.weighted_moments(x, others, *_along(0, x, [weights]))
    mean, variance, beta, gamma = _along(axis, x, [*moments, *affine])
    return [tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon), *moments]


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    """Standardises over the axes from `begin_norm_axis` on."""
    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        rank = len(x.shape)
        if max(begin_norm_axis, begin_params_axis) >= rank:
            raise ValueError(f"begin_norm_axis and begin_params_axis must be axes of {x!r}")
        shape = x.shape[begin_params_axis:]
        parameters = _Parameters(shape, x.dtype, variables_collections, trainable)
        beta, gamma = parameters.beta_and_gamma(center, scale)
        epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
        y = _standardized(x, list(range(rank))[begin_norm_axis:], beta, gamma, epsilon)
        return parts.finished(y, activation_fn, outputs_collections)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Standardises each channel of each example."""
    with tf.variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        axis = parts.channel_axis(x, data_format)
        options = variables_collections, trainable, param_initializers
        affine = _Parameters([x.shape[axis]], x.dtype, *options).beta_and_gamma(center, scale)
        beta, gamma = _along(axis, x, affine)
        space = [each for each in range(1, len(x.shape)) if each != axis]
        y = _standardized(x, space, beta, gamma, epsilon)
        return parts.finished(y, activation_fn, outputs_collections)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Sequence[int] = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Any:
    """Standardises each group of channels. `mean_close_to_zero` is a hint that changes nothing."""
    with tf.variable_scope(scope, "GroupNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        rank, channels = len(x.shape), x.shape.as_list()[channels_axis]
        axis, space = channels_axis % rank, [each % rank for each in reduction_axes]
        if channels is None or channels % groups or axis in space:
            raise ValueError(f"Cannot make {groups} groups along axis {channels_axis} of {x!r}")
        options = variables_collections, trainable, param_initializers
        affine = _Parameters([channels], x.dtype, *options).beta_and_gamma(center, scale)
        sizes, split = tf.unstack(tf.shape(x)), [groups, channels // groups]
        beta, gamma = (tf.reshape(each, split + [1] * (rank - axis - 1)) for each in affine)
        grouped = tf.reshape(x, [*sizes[:axis], *split, *sizes[axis + 1 :]])
        within = [axis + 1, *(each + (each > axis) for each in space)]
        y = tf.reshape(_standardized(grouped, within, beta, gamma, epsilon), sizes)
        return parts.finished(y, activation_fn, outputs_collections)
