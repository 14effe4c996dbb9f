"""Converting and adjusting colours. Floats run from 0 to 1, and integers up to their largest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.image.arguments import provided
from graphjit.ops import array, math
from graphjit.ops.axes import require_rank
from graphjit.ops.basic import identity
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.random import random_uniform

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation",
    "convert_image_dtype", "grayscale_to_rgb", "hsv_to_rgb", "per_image_standardization",
    "random_brightness", "random_contrast", "random_hue", "random_saturation", "rgb_to_grayscale",
    "rgb_to_hsv", "rgb_to_yiq", "rgb_to_yuv", "yiq_to_rgb", "yuv_to_rgb",
]  # fmt: skip


@composite("convert_image")
def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """A cast that also scales. With `saturate`, what is out of range is clipped."""
    image, target = convert_to_tensor(image, name="image"), dtypes.as_dtype(dtype).base_dtype
    source, cast = image.dtype.base_dtype, math.saturate_cast if saturate else math.cast
    if target not in dtypes.REALS:
        raise AttributeError(f"An image is of floats or integers, not of {target.name}")
    if source is target:
        return identity(image, name)
    if target.is_floating:
        floats = math.cast(image, target)
        return floats if source.is_floating else math.multiply(floats, 1 / source.max, name)
    if source.is_floating:
        return cast(image * (target.max + 0.5), target, name)
    old, new = int(source.max) + 1, int(target.max) + 1
    if old > new:
        return cast(image // (old // new), target, name)
    return math.multiply(cast(image, target), new // old, name)


def _in_floats(image: Any, change: Callable[[Tensor], Tensor]) -> Tensor:
    image = convert_to_tensor(image, name="image")
    floats = image if image.dtype.is_floating else convert_image_dtype(image, dtypes.float32)
    return convert_image_dtype(change(floats), image.dtype, saturate=True)


def _channels(images: Any, count: int = 3) -> list[Tensor]:
    return array.unstack(images, count, axis=-1)


# Colour spaces


@composite("rgb_to_grayscale")
def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    def brightness(floats: Tensor) -> Tensor:
        red, green, blue = _channels(floats)
        return array.expand_dims(red * 0.2989 + green * 0.5870 + blue * 0.1140, -1)

    return _in_floats(images, brightness)


@composite("grayscale_to_rgb")
def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    return array.stack(_channels(images, 1) * 3, axis=-1, name=name)


def _hue_and_range(images: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The hue in [0, 1], the brightest channel, and how far the darkest is below it."""
    red, green, blue = _channels(images)
    value = math.maximum(math.maximum(red, green), blue)
    spread = value - math.minimum(math.minimum(red, green), blue)
    sixths = array.where(
        math.equal(red, value),
        green - blue,
        array.where(math.equal(green, value), blue - red + 2 * spread, red - green + 4 * spread),
    )
    return math.div_no_nan(sixths, 6 * spread) % 1, value, spread


def _from_hue(hue: Tensor, value: Tensor, spread: Tensor) -> Tensor:
    """The inverse of `_hue_and_range`."""
    sixths = 6 * hue
    shares = [abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)]
    channels = [value - spread * (1 - math.clip_by_value(share, 0, 1)) for share in shares]
    return array.stack(channels, axis=-1)


def _saturation(value: Tensor, spread: Tensor) -> Tensor:
    return math.div_no_nan(spread, math.maximum(value, 0))


@composite("RGBToHSV")
def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    hue, value, spread = _hue_and_range(images)
    return array.stack([hue, _saturation(value, spread), value], axis=-1, name=name)


@composite("HSVToRGB")
def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    hue, saturation, value = _channels(images)
    return identity(_from_hue(hue, value, saturation * value), name)


def _mixing(*rows: list[float]) -> Callable[[Any], Tensor]:
    """A function whose new channels are sums of the old, with a row of weights for each."""

    def convert(images: Any) -> Tensor:
        images = convert_to_tensor(images, name="images")
        weights = convert_to_tensor(np.transpose(rows).tolist(), images.dtype, "kernel")
        return math.tensordot(images, weights, 1)

    return convert


_LUMA = [0.299, 0.587, 0.114]
rgb_to_yiq = _mixing(
    _LUMA, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]
)
yiq_to_rgb = _mixing(
    [1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]
)
rgb_to_yuv = _mixing(
    _LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]
)
yuv_to_rgb = _mixing([1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0])


# Adjustments


@composite("adjust_brightness")
def adjust_brightness(image: Any, delta: Any) -> Tensor:
    return _in_floats(image, lambda x: x + math.cast(delta, x.dtype))


@composite("adjust_contrast")
def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scales each channel of each image about its mean."""

    def stretched(x: Tensor) -> Tensor:
        require_rank(x.sizes, 3)
        mean = math.reduce_mean(x, [-3, -2], keepdims=True)
        return (x - mean) * math.cast(contrast_factor, x.dtype) + mean

    return _in_floats(images, stretched)


@composite("adjust_gamma")
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    problem = "`gamma` cannot be negative"
    return _in_floats(image, lambda x: gain * provided(gamma >= 0, problem, x) ** gamma)


@composite("adjust_hue")
def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    def turned(x: Tensor) -> Tensor:
        hue, value, spread = _hue_and_range(x)
        return _from_hue((hue + math.cast(delta, x.dtype)) % 1, value, spread)

    return _in_floats(image, turned)


@composite("adjust_saturation")
def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    def saturated(x: Tensor) -> Tensor:
        hue, value, spread = _hue_and_range(x)
        saturation = _saturation(value, spread) * math.cast(saturation_factor, x.dtype)
        return _from_hue(hue, value, math.clip_by_value(saturation, 0, 1) * value)

    return _in_floats(image, saturated)


def _random_delta(max_delta: float, limit: float, seed: int | None) -> Tensor:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"`max_delta` must be in [0, {limit}], not {max_delta}")
    return random_uniform([], -max_delta, max_delta, seed=seed)


def _random_factor(lower: float, upper: float, seed: int | None) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"Need 0 <= lower < upper, but they are {lower} and {upper}")
    return random_uniform([], lower, upper, seed=seed)


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    return adjust_brightness(image, _random_delta(max_delta, np.inf, seed))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    return adjust_hue(image, _random_delta(max_delta, 0.5, seed))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_contrast(image, _random_factor(lower, upper, seed))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_saturation(image, _random_factor(lower, upper, seed))


@composite("per_image_standardization")
def per_image_standardization(image: Any) -> Tensor:
    """Each image in float32, with a mean of 0 and, unless it is flat, a variance of 1."""
    image, axes = math.to_float(image), [-3, -2, -1]
    require_rank(image.sizes, 3)
    least = math.rsqrt(math.to_float(math.reduce_prod(array.shape(image)[-3:])))
    deviation = math.maximum(math.reduce_std(image, axes, keepdims=True), least)
    return math.realdiv(image - math.reduce_mean(image, axes, keepdims=True), deviation)
