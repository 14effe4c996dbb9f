"""Resizing by a choice of method, and of boxes within images."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.image.arguments import as_images, pair, size_of
from graphjit.image.geometry import padded
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.images import resizing
from graphjit.ops.static import partial_value

__all__ = ["ResizeMethod", "crop_and_resize", "resize", "resize_image_with_pad", "resize_images"]


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


# By number, and by TensorFlow 2's name.
_METHODS: dict[Any, Any] = {
    **dict.fromkeys([ResizeMethod.BILINEAR, "bilinear"], resizing.resize_bilinear),
    **dict.fromkeys([ResizeMethod.NEAREST_NEIGHBOR, "nearest"], resizing.resize_nearest_neighbor),
    **dict.fromkeys([ResizeMethod.BICUBIC, "bicubic"], resizing.resize_bicubic),
    **dict.fromkeys([ResizeMethod.AREA, "area"], resizing.resize_area),
}


@composite("resize")
def resize_images(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """The result is float32, unless the method is NEAREST_NEIGHBOR or the size stays the same."""
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of tf.image.ResizeMethod, not {method!r}")

    def resizer(batch: Tensor, size: Tensor) -> Any:
        sides = batch.shape[1:3]
        is_same = sides.is_fully_defined() and sides.sizes == partial_value(size)
        return batch if is_same else _METHODS[method](batch, size, align_corners)

    return resized_by(resizer, images, size, preserve_aspect_ratio)


def resized_by(
    resizer: Callable[[Tensor, Tensor], Tensor], images: Any, size: Any, keep_ratio: bool
) -> Tensor:
    """Applies to an image, or to a batch, a function of a batch and a size."""
    images = as_images(images)
    try:
        size = convert_to_tensor(size, dtypes.int32, "size")
        size.set_shape([2])
    except (TypeError, ValueError):
        raise ValueError(f"`size` must be a height and a width as int32, not {size!r}") from None
    if keep_ratio:
        old = math.to_float(size_of(images))
        size = math.to_int32(math.round(math.reduce_min(math.to_float(size) / old) * old))
    if images.rank == 4:
        return resizer(images, size)
    return array.squeeze(resizer(array.expand_dims(images, 0), size), [0])


resize = resize_images


@composite("resize_image_with_pad")
def resize_image_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """As large as fits without distortion, in the middle of a black canvas."""
    image, target = as_images(image), pair(target_height, target_width)
    old, room = math.to_float(size_of(image)), math.to_float(target)
    new = old / math.reduce_max(old / room)
    corner = math.to_int32(math.maximum((room - new) / 2, 0))
    return padded(resize_images(image, math.to_int32(new), method, align_corners), corner, target)


@composite("CropAndResize", box_indices="box_ind")
def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
) -> Tensor:
    """A crop of `image[box_ind[n]]` for each box `[top, left, bottom, right]`, in units of 1."""
    if method not in ("bilinear", "nearest"):
        raise ValueError(f"`method` must be 'bilinear' or 'nearest', not {method!r}")
    image, boxes = as_images(image, (4,)), convert_to_tensor(boxes, dtypes.float32, "boxes")
    top, left, bottom, right = array.unstack(boxes[:, None, None, :], 4, axis=-1)
    height, width = array.unstack(convert_to_tensor(crop_size, dtypes.int32, "crop_size"), 2)
    last_row, last_column = array.unstack(math.to_float(size_of(image) - 1))
    y = array.matrix_transpose(_samples(top, bottom, height, last_row))
    x = _samples(left, right, width, last_column)
    inside = (y >= 0) & (y <= last_row) & (x >= 0) & (x <= last_column)
    y, x = array.where_v2(inside, y, 0), array.where_v2(inside, x, 0)
    which = convert_to_tensor(box_ind, dtypes.int32)[:, None, None] + array.zeros_like(x, "int32")

    def pixels(rows: Tensor, columns: Tensor) -> Tensor:
        indices = array.stack([which, math.to_int32(rows), math.to_int32(columns)], axis=-1)
        return math.to_float(array.gather_nd(image, indices))

    def between(read: Any, place: Tensor) -> Tensor:
        low, high = read(math.floor(place)), read(math.ceil(place))
        return math.add(low, (high - low) * (place - math.floor(place))[..., None])

    if method == "nearest":
        crops = pixels(y + 0.5, x + 0.5)
    else:
        crops = between(lambda rows: between(lambda columns: pixels(rows, columns), x), y)
    return array.where_v2(inside[..., None], crops, float(extrapolation_value), name)


def _samples(start: Tensor, end: Tensor, count: Tensor, last: Tensor) -> Tensor:
    """`count` places, in pixels, evenly from `start` to `end`. A single one is half way."""
    step = (end - start) * last / math.to_float(math.maximum(count - 1, 1))
    places = start * last + math.to_float(math.range(count)) * step
    return array.where_v2(count > 1, places, 0.5 * (start + end) * last)
