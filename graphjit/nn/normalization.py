"""Moments, and the normalisations that use them."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.composite import composite, renamed
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.math.reductions import squared_modulus
from graphjit.ops.nn.normalization import LRN, FusedBatchNormV3
from graphjit.ops.nn.sliding import LAYOUTS
from graphjit.ops.static import constant_value

__all__ = [
    "batch_norm_with_global_normalization",
    "batch_normalization",
    "fused_batch_norm",
    "l2_normalize",
    "local_response_normalization",
    "lrn",
    "moments",
    "normalize_moments",
    "sufficient_statistics",
    "weighted_moments",
    "zero_fraction",
]


def _precise(x: Tensor) -> Tensor:
    """The squares of float16 overflow too soon to be summed."""
    return math.cast(x, dtypes.float32) if x.dtype.base_dtype == dtypes.float16 else x


def _finished(
    mean: Tensor, variance: Tensor, x: Tensor, axes: Any, keep_dims: bool | None
) -> tuple[Tensor, Tensor]:
    if not keep_dims:
        known = constant_value(axes)
        if known is None and axes is not None:
            raise TypeError(f"Without keep_dims, the axes must be constant, unlike {axes!r}")
        mean, variance = array.squeeze(mean, known), array.squeeze(variance, known)
    return math.cast(mean, x.dtype), math.cast(variance, x.dtype)


@composite("moments", keepdims="keep_dims")
def moments(
    x: Any, axes: Any, shift: Any = None, name: str | None = None, keep_dims: bool | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` is not needed for accuracy, and is unused."""
    x = convert_to_tensor(x, name="x")
    values = _precise(x)
    mean = math.reduce_mean(values, axes, keepdims=True, name="mean")
    squares = math.square(values - mean)
    variance = math.reduce_mean(squares, axes, keepdims=True, name="variance")
    return _finished(mean, variance, x, axes, keep_dims)


@composite("weighted_moments", keepdims="keep_dims")
def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    x = convert_to_tensor(x, name="x")
    values = _precise(x)
    weights = math.cast(frequency_weights, values.dtype) + array.zeros_like(values)
    total_weight = math.reduce_sum(weights, axes, keepdims=True)

    def average(terms: Tensor) -> Tensor:
        return math.div_no_nan(math.reduce_sum(weights * terms, axes, keepdims=True), total_weight)

    mean = average(values)
    return _finished(mean, average(math.square(values - mean)), x, axes, keep_dims)


@composite("sufficient_statistics", keepdims="keep_dims")
def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keep_dims: bool | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` over `axes`, and `shift`."""
    x, axes = convert_to_tensor(x, name="x"), sorted(set(axes))
    shape = array.shape(x)
    count = math.cast(math.reduce_prod([shape[axis] for axis in axes]), x.dtype)
    if shift is not None:
        shift = convert_to_tensor(shift, x.dtype, name="shift")
        x -= shift
    total = math.reduce_sum(x, axes, keepdims=keep_dims, name="mean_ss")
    squares = math.reduce_sum(math.square(x), axes, keepdims=keep_dims, name="var_ss")
    return count, total, squares, shift


@composite("normalize")
def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from `sufficient_statistics`."""
    share = math.reciprocal(counts, name="divisor")
    mean = share * mean_ss
    variance = math.subtract(share * variance_ss, math.square(mean), name="variance")
    return mean if shift is None else mean + shift, variance


@composite("batchnorm")
def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """`scale * (x - mean) / sqrt(variance + variance_epsilon) + offset`; either may be None."""
    values = convert_to_tensor(x, name="x")
    gain = math.rsqrt(variance + variance_epsilon)
    gain = gain if scale is None else gain * scale
    scaled = values * math.cast(gain, values.dtype)
    return scaled + math.cast(
        -mean * gain if offset is None else offset - mean * gain, values.dtype
    )


@renamed(input="t", mean="m", variance="v")
def batch_norm_with_global_normalization(
    t: Any,
    m: Any,
    v: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: float,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    scale = gamma if scale_after_normalization else None
    return batch_normalization(t, m, v, beta, scale, variance_epsilon, name)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises each channel of images. Gives the result, the mean and the unbiased variance."""
    if data_format not in LAYOUTS[2] + LAYOUTS[3]:
        raise ValueError(f"data_format must be in {LAYOUTS[2] + LAYOUTS[3]}, not {data_format!r}")
    if (mean is None or variance is None) and not (is_training and exponential_avg_factor == 1):
        raise ValueError("mean and variance are needed for inference and for a running average")
    y, mean, variance, *_ = FusedBatchNormV3.many(
        x,
        scale,
        offset,
        [] if mean is None else mean,
        [] if variance is None else variance,
        epsilon=float(epsilon),
        exponential_avg_factor=float(exponential_avg_factor),
        data_format=data_format,
        is_training=bool(is_training),
        name=name,
    )
    return y, mean, variance


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """`input / (bias + alpha * s) ** beta`, where `s` sums the squares of nearby channels."""
    numbers = {"bias": float(bias), "alpha": float(alpha), "beta": float(beta)}
    return LRN(input, depth_radius=int(depth_radius), name=name, **numbers)


lrn = local_response_normalization


@composite("l2_normalize", dim="axis")
def l2_normalize(
    x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None
) -> Tensor:
    """Scales `x` to unit length along `axis`."""
    x = convert_to_tensor(x, name="x")
    squares = squared_modulus(x)
    # The floor keeps an all-zero vector, and its gradient, finite.
    scale = math.rsqrt(math.maximum(math.reduce_sum(squares, axis, keepdims=True), epsilon))
    return math.multiply(x, math.cast(scale, x.dtype), name=name)


@composite("zero_fraction")
def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    value = convert_to_tensor(value, name="value")
    is_zero = math.cast(math.equal(value, array.zeros_like(value)), dtypes.float32)
    return identity(math.reduce_mean(is_zero), "fraction")
