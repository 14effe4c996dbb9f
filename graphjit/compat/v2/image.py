"""`tf.image` in TensorFlow 2, where resizing takes each pixel to lie at its centre."""

from functools import partial as _partial
from typing import Any as _Any

from graphjit import image as _v1
from graphjit.compat.forwarding import forward as _forward
from graphjit.compat.forwarding import respelled as _respelled
from graphjit.image.resizing import resized_by as _resized_by
from graphjit.ops.composite import composite as _composite


class ResizeMethod:
    AREA, BICUBIC, BILINEAR, NEAREST_NEIGHBOR = "area", "bicubic", "bilinear", "nearest"


_METHODS: dict[str, _Any] = {
    ResizeMethod.AREA: _v1.resize_area,
    ResizeMethod.BICUBIC: _partial(_v1.resize_bicubic, half_pixel_centers=True),
    ResizeMethod.BILINEAR: _partial(_v1.resize_bilinear, half_pixel_centers=True),
    ResizeMethod.NEAREST_NEIGHBOR: _partial(_v1.resize_nearest_neighbor, half_pixel_centers=True),
}


@_composite("resize")
def resize(
    images: _Any,
    size: _Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> _Any:
    if antialias:
        raise NotImplementedError("`antialias` is not supported; the method 'area' smooths too")
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of {list(_METHODS)}, not {method!r}")
    return _resized_by(_METHODS[method], images, size, preserve_aspect_ratio)


crop_and_resize = _respelled(
    _v1.crop_and_resize, "image boxes box_indices:box_ind crop_size method extrapolation_value name"
)

_forward(__name__, _v1)
