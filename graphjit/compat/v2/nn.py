"""`tf.nn` with TensorFlow 2's signatures."""

from typing import Any as _Any

from graphjit import nn as _v1
from graphjit.compat.forwarding import forward as _forward
from graphjit.compat.forwarding import respelled as _respelled
from graphjit.ops import math as _math
from graphjit.ops.definition import convert_to_tensor as _convert_to_tensor

_SLIDING = "strides padding data_format dilations name"
_RATED = "strides padding data_format dilations:rate name"
_PADDED_LAST = "strides padding data_format dilations:dilation_rate name"

avg_pool, max_pool = _v1.avg_pool_v2, _v1.max_pool_v2
conv1d = _respelled(_v1.conv1d, "input:value filters stride padding data_format dilations name")
conv2d = _respelled(_v1.conv2d, f"input filters:filter {_SLIDING}")
conv3d = _respelled(_v1.conv3d, f"input filters:filter {_SLIDING}")
conv2d_transpose, conv3d_transpose = (
    _respelled(function, f"input:value filters:filter output_shape {_SLIDING}")
    for function in (_v1.conv2d_transpose, _v1.conv3d_transpose)
)
convolution = _respelled(_v1.convolution, f"input filters:filter {_PADDED_LAST}", padding="VALID")
crelu = _respelled(_v1.crelu, "features axis name")
depth_to_space = _respelled(_v1.depth_to_space, "input block_size data_format name")
depthwise_conv2d = _respelled(_v1.depthwise_conv2d, f"input filter {_RATED}")
dropout = _respelled(_v1.dropout, "x rate noise_shape seed name")
embedding_lookup = _respelled(
    _v1.embedding_lookup, "params ids max_norm name", partition_strategy="div"
)
embedding_lookup_sparse = _respelled(
    _v1.embedding_lookup_sparse,
    "params sp_ids sp_weights combiner max_norm name",
    partition_strategy="div",
)
in_top_k = _respelled(_v1.in_top_k, "targets predictions k name")
max_pool_with_argmax = _respelled(
    _v1.max_pool_with_argmax,
    "input ksize strides padding data_format output_dtype include_batch_in_index name",
)
moments = _respelled(_v1.moments, "x axes shift keepdims:keep_dims name")
pool = _respelled(_v1.pool, f"input window_shape pooling_type {_PADDED_LAST}", padding="VALID")
separable_conv2d = _respelled(
    _v1.separable_conv2d, f"input depthwise_filter pointwise_filter {_RATED}"
)
softmax_cross_entropy_with_logits = _v1.softmax_cross_entropy_with_logits_v2
space_to_depth = _respelled(_v1.space_to_depth, "input block_size data_format name")
weighted_moments = _respelled(
    _v1.weighted_moments, "x axes frequency_weights keepdims:keep_dims name"
)


def _morphology(function: _Any) -> _Any:
    def call(
        input: _Any,
        filters: _Any,
        strides: _Any,
        padding: str,
        data_format: str,
        dilations: _Any,
        name: str | None = None,
    ) -> _Any:
        if data_format != "NHWC":
            raise ValueError(f"`data_format` must be NHWC, not {data_format!r}")
        return function(input, filters, strides, dilations, padding, name)

    return call


dilation2d, erosion2d = _morphology(_v1.dilation2d), _morphology(_v1.erosion2d)


def gelu(features: _Any, approximate: bool = False, name: str | None = None) -> _Any:
    """`x` times the probability that a standard normal is below it."""
    x = _convert_to_tensor(features)
    if approximate:
        return 0.5 * x * (1 + _math.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
    return 0.5 * x * _math.erfc(x * -(0.5**0.5))


_forward(__name__, _v1)
