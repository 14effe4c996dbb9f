"""Resizing `[batch, height, width, channels]` images, an axis at a time."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor


def _sources(
    x: Tensor, axis: int, size: Tensor, align_corners: bool, half_pixel_centers: bool
) -> tuple[Tensor, Tensor]:
    """Where each new pixel lies along an axis of `x`, and the index of the last old one."""
    if align_corners and half_pixel_centers:
        raise ValueError("`align_corners` and `half_pixel_centers` exclude each other")
    length, count = array.shape(x)[axis], size[axis - 1]
    spans = (length - 1, math.maximum(count - 1, 1)) if align_corners else (length, count)
    scale = math.cast(spans[0], dtypes.float32) / math.cast(spans[1], dtypes.float32)
    places = math.cast(math.range(count), dtypes.float32)
    return (places + 0.5 if half_pixel_centers else places) * scale, length - 1


def _pixels(x: Tensor, axis: int, places: Tensor, last: Tensor) -> Tensor:
    indices = math.minimum(math.maximum(math.cast(places, dtypes.int32), 0), last)
    return array.gather(x, indices, axis=axis)


@composite("ResizeBilinear")
def resize_bilinear(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    x, size = math.cast(images, dtypes.float32), convert_to_tensor(size, dtypes.int32)
    for axis in (2, 1):
        places, last = _sources(x, axis, size, align_corners, half_pixel_centers)
        places = places - 0.5 if half_pixel_centers else places
        low, high = (_pixels(x, axis, edge(places), last) for edge in (math.floor, math.ceil))
        share = array.reshape(places - math.floor(places), [-1] + [1] * (3 - axis))
        x = low + (high - low) * share
    return x


@composite("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    x, size = convert_to_tensor(images), convert_to_tensor(size, dtypes.int32)
    for axis in (2, 1):
        places, last = _sources(x, axis, size, align_corners, half_pixel_centers)
        x = _pixels(x, axis, places + 0.5 if align_corners else places, last)
    return x
