"""Edges within an image, and likeness between two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.image.arguments import as_images, provided, size_of
from graphjit.image.colours import convert_image_dtype
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor

__all__ = ["image_gradients", "psnr", "sobel_edges", "ssim", "ssim_multiscale", "total_variation"]

_IMAGE_AXES = [-3, -2, -1]


def _steps(x: Tensor) -> tuple[Tensor, Tensor]:
    """From each pixel to the one below, and to the one on its right."""
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


@composite("total_variation")
def total_variation(images: Any, name: str | None = None) -> Tensor:
    down, across = (math.reduce_sum(abs(step), _IMAGE_AXES) for step in _steps(as_images(images)))
    return down + across


@composite("image_gradients")
def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    down, across = _steps(as_images(image, (4,)))
    none, last = [0, 0], [0, 1]
    return array.pad(down, [none, last, none, none]), array.pad(across, [none, none, last, none])


def _filtered(x: Tensor, filters: Any) -> Tensor:
    """Each channel of `x` under each of `filters`, which are `[height, width, count]`."""
    kernel = convert_to_tensor(np.expand_dims(filters, 2).tolist(), x.dtype)
    kernel = array.tile(kernel, [1, 1, array.shape(x)[-1], 1])
    return nn.depthwise_conv2d(x, kernel, [1, 1, 1, 1], "VALID")


@composite("sobel_edges")
def sobel_edges(image: Any) -> Tensor:
    """With a new last axis, for the slopes down and across."""
    image, down = as_images(image, (4,)), np.outer([-1, 0, 1], [1, 2, 1])
    framed = array.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    edges = _filtered(framed, np.stack([down, down.T], axis=-1))
    return array.reshape(edges, array.concat([array.shape(image), [2]], 0))


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """All three as float32, in the units of float images."""
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    merge_sizes(*(x.shape.with_rank_at_least(3)[-3:].sizes for x in (a, b)))
    same = math.equal(array.shape(a)[-3:], array.shape(b)[-3:])
    a = provided(same, "The two images must have the same shape", a)
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, math.cast(max_val, a.dtype))]


@composite("PSNR")
def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b, peak = _comparable(a, b, max_val)
    error = math.reduce_mean(math.squared_difference(a, b), _IMAGE_AXES)
    return (2 * math.log(peak) - math.log(error)) * float(10 / np.log(10))


def _as_batch(x: Tensor) -> Tensor:
    if x.rank == 4:
        return x
    return array.reshape(x, array.concat([[-1], array.shape(x)[-3:]], 0))


def _in_batch_of(x: Tensor, batch: Tensor) -> Tensor:
    """Undoes `_as_batch(x)`, for images that may have changed size."""
    if x.rank == 4:
        return batch
    return array.reshape(batch, array.concat([array.shape(x)[:-3], array.shape(batch)[1:]], 0))


def _similarities(
    a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each channel: the structural similarity, and its part that ignores brightness."""
    a = provided(size_of(a) >= size, f"The images must be at least {size} pixels each way", a)
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    bell /= bell.sum()

    def local_mean(x: Tensor) -> Tensor:
        across = _filtered(_as_batch(x), bell.reshape(1, size, 1))
        return _in_batch_of(x, _filtered(across, bell.reshape(size, 1, 1)))

    mean_a, mean_b, c1, c2 = local_mean(a), local_mean(b), (k1 * peak) ** 2, (k2 * peak) ** 2
    products, squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    brightness = (products + c1) / (squares + c1)
    structure = (2 * local_mean(a * b) - products + c2) / (local_mean(a * a + b * b) - squares + c2)
    return math.reduce_mean(brightness * structure, [-3, -2]), math.reduce_mean(structure, [-3, -2])


@composite("SSIM")
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """The structural similarity of each pair of images."""
    a, b, peak = _comparable(img1, img2, max_val)
    return math.reduce_mean(_similarities(a, b, peak, filter_size, filter_sigma, k1, k2)[0], -1)


@composite("MS-SSIM")
def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """A product over scales, one for each of `power_factors`, each half the size of the last."""
    a, b, peak = _comparable(img1, img2, max_val)
    product: Any = 1.0
    for scale, power in enumerate(power_factors):
        if scale:
            a, b = (_in_batch_of(x, nn.avg_pool(_as_batch(x), 2, 2, "SAME")) for x in (a, b))
        whole, structure = _similarities(a, b, peak, filter_size, filter_sigma, k1, k2)
        product *= nn.relu(whole if scale == len(power_factors) - 1 else structure) ** power
    return math.reduce_mean(product, -1)
