"""Drawing boxes on images, for summaries."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.image.arguments import as_images, size_of
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor

__all__ = ["draw_bounding_boxes"]

_PALETTE = [
    [1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0.5, 0, 0.5, 1],
    [0.5, 0.5, 0, 1], [0.5, 0, 0, 1], [0, 0, 0.5, 1], [0, 1, 1, 1], [1, 0, 1, 1],
]  # fmt: skip


@composite("DrawBoundingBoxes")
def draw_bounding_boxes(
    images: Any, boxes: Any, name: str | None = None, colors: Any = None
) -> Tensor:
    """Outlines `boxes`, which are `[batch, count, 4]` in units of 1, each in the next colour."""
    images, boxes = as_images(images, (4,)), convert_to_tensor(boxes, dtypes.float32, "boxes")
    size, channels = size_of(images), array.shape(images)[-1]
    corners = math.to_int32(boxes * math.to_float(array.tile(size - 1, [2])))
    top, left, bottom, right = array.unstack(corners[:, None, None], 4, axis=-1)
    y, x = math.range(size[0])[:, None, None], math.range(size[1])[:, None]
    margin = math.minimum(math.minimum(y - top, bottom - y), math.minimum(x - left, right - x))
    numbers = array.where_v2(math.equal(margin, 0), math.range(array.shape(boxes)[1]), -1)
    last = math.reduce_max(numbers, -1)  # a later box covers an earlier one
    palette = convert_to_tensor(_PALETTE if colors is None else colors, images.dtype)[:, :channels]
    paint = array.gather(palette, last % array.shape(palette)[0])
    paint = array.where_v2(channels > 1, paint, 1)  # on grey, all are white
    return array.where_v2(last[..., None] >= 0, paint, images, name)
