"""Flipping, turning, cropping and padding images."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.image.arguments import as_images, pair, provided, size_of
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.control import switch_case
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.random import random_uniform
from graphjit.ops.static import constant_value

__all__ = [
    "central_crop", "crop_to_bounding_box", "flip_left_right", "flip_up_down",
    "pad_to_bounding_box", "random_flip_left_right", "random_flip_up_down",
    "resize_image_with_crop_or_pad", "resize_with_crop_or_pad", "rot90", "transpose",
    "transpose_image",
]  # fmt: skip

_ROWS, _COLUMNS = -3, -2


@composite("flip_left_right")
def flip_left_right(image: Any) -> Tensor:
    return array.reverse(as_images(image), [_COLUMNS])


@composite("flip_up_down")
def flip_up_down(image: Any) -> Tensor:
    return array.reverse(as_images(image), [_ROWS])


def _random_flip(image: Any, axis: int, seed: int | None) -> Tensor:
    image = as_images(image)
    draws = random_uniform(array.shape(image)[:-3], 0, 1.0, seed=seed)
    # TensorFlow takes the low draws for an image and the high ones for a batch.
    flips = draws < 0.5 if image.rank == 3 else draws > 0.5
    return array.where(flips, array.reverse(image, [axis]), image)


@composite("random_flip_left_right")
def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    return _random_flip(image, _COLUMNS, seed)


@composite("random_flip_up_down")
def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    return _random_flip(image, _ROWS, seed)


@composite("transpose")
def transpose(image: Any, name: str | None = None) -> Tensor:
    image = as_images(image)
    return array.transpose(image, [1, 0, 2] if image.rank == 3 else [0, 2, 1, 3], name=name)


@composite("rot90")
def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """`k` quarter turns anticlockwise."""
    image, k = as_images(image), convert_to_tensor(k, dtypes.int32, "k") % 4
    turns = [
        lambda: image,
        lambda: transpose(flip_left_right(image)),
        lambda: array.reverse(image, [_ROWS, _COLUMNS]),
        lambda: flip_left_right(transpose(image)),
    ]
    known = constant_value(k)
    turned: Tensor = switch_case(k, turns) if known is None else turns[known]()
    return turned


def _around(images: Tensor, sides: Tensor, others: int) -> Tensor:
    """A number for each axis: `sides` for the height and the width, `others` for the rest."""
    return array.stack([others] * (images.rank == 4) + [*array.unstack(sides, 2), others])


def _cropped(images: Tensor, corner: Tensor, size: Tensor) -> Tensor:
    fits = (corner >= 0) & (size > 0) & (corner + size <= size_of(images))
    images = provided(fits, "The box must not be empty, and must lie within the image", images)
    return array.slice(images, _around(images, corner, 0), _around(images, size, -1))


def padded(images: Tensor, corner: Tensor, size: Tensor) -> Tensor:
    """`images` at `corner` of a black canvas of `size`."""
    rest = size - corner - size_of(images)
    images = provided((corner >= 0) & (rest >= 0), "The image must lie within the box", images)
    margins = array.stack([_around(images, corner, 0), _around(images, rest, 0)], axis=1)
    return _of_size(array.pad(images, margins), images, size)


def _of_size(result: Tensor, images: Tensor, size: Tensor) -> Tensor:
    """Tells shape inference what it cannot work out, when the size of `images` is unknown."""
    sides = [constant_value(side) for side in array.unstack(size, 2)]
    result.set_shape([*images.shape[:-3], *sides, images.shape[-1]])
    return result


@composite("crop_to_bounding_box")
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    corner, size = pair(offset_height, offset_width), pair(target_height, target_width)
    return _cropped(as_images(image), corner, size)


@composite("pad_to_bounding_box")
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    corner, size = pair(offset_height, offset_width), pair(target_height, target_width)
    return padded(as_images(image), corner, size)


@composite("central_crop")
def central_crop(image: Any, central_fraction: Any) -> Tensor:
    fraction = math.cast(
        convert_to_tensor(central_fraction, preferred_dtype=dtypes.float64), dtypes.float64
    )
    problem = "`central_fraction` must be in (0, 1]"
    image = provided((fraction > 0) & (fraction <= 1), problem, as_images(image))
    size = math.cast(size_of(image), dtypes.float64)
    margin = math.cast((size - size * fraction) / 2, dtypes.int32)
    return _cropped(image, margin, size_of(image) - 2 * margin)


@composite("resize_image_with_crop_or_pad")
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Keeps the image in the middle, and at its scale."""
    image, target = as_images(image), pair(target_height, target_width)
    size = size_of(image)
    kept = math.minimum(size, target)
    return padded(_cropped(image, (size - kept) // 2, kept), (target - kept) // 2, target)


resize_image_with_crop_or_pad = resize_with_crop_or_pad
transpose_image = transpose
