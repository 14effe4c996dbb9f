"""A random crop that keeps enough of an object, as ImageNet's training pipelines take."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.random.streams import HostStream, seed_attrs

__all__ = ["sample_distorted_bounding_box"]


class Crop(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _candidate(random: Any, sides: ir.Array, aspect_ratios: Any, areas: Any) -> ir.Array | None:
    """The two corners of a box whose width over its height is drawn first, and then its height."""
    ratio = random.uniform(*aspect_ratios)
    least, most = np.multiply(areas, sides.prod())
    lowest = np.rint(np.sqrt(least / ratio))
    highest = min(np.rint(np.sqrt(most / ratio)), (sides[1] + 0.499) // ratio, sides[0])
    height = random.integers(min(lowest, highest), highest + 1)
    size = np.array([height, np.rint(height * ratio)], int)
    if not (size.all() and least <= size.prod() <= most):
        return None
    corner = random.integers(sides - size + 1)
    return np.array([corner, corner + size])


def _covers(box: ir.Array, objects: ir.Array, share: float) -> bool:
    low, high = objects[:, 0], objects[:, 1]
    shared = np.maximum(np.minimum(high, box[1]) - np.maximum(low, box[0]), 0).prod(axis=1)
    areas = (high - low).prod(axis=1)
    return bool(((areas > 0) & (shared >= share * areas)).any())


def _sample(
    ctx: HostContext, shape: ir.Array, boxes: ir.Array, share: ir.Array, **attrs: Any
) -> list[ir.Array]:
    if shape.shape != (3,) or boxes.shape[-1:] != (4,) or ((boxes < 0) | (boxes > 1)).any():
        raise ctx.error("it takes an image's shape, and boxes of four numbers from 0 to 1")
    if not boxes.size and not attrs["use_image_if_no_bounding_boxes"]:
        raise ctx.error("there are no boxes, and `use_image_if_no_bounding_boxes` is false")
    sides = shape[:2].astype(int)
    whole = np.array([[0, 0], sides])
    objects = (boxes.reshape(-1, 2, 2) * sides).astype(int) if boxes.size else whole[np.newaxis]
    random = HostStream(ctx, 1, attrs["seed"], attrs["seed2"]).generator()
    ranges = attrs["aspect_ratio_range"], attrs["area_range"]
    tries = (_candidate(random, sides, *ranges) for _ in range(attrs["max_attempts"]))
    box = next((x for x in tries if x is not None and _covers(x, objects, share.item())), whole)
    begin, size = np.array([[*box[0], 0], [*(box[1] - box[0]), -1]]).astype(shape.dtype)
    return [begin, size, (box / sides).astype(np.float32).reshape(1, 1, 4)]


SampleDistortedBoundingBox = OpDef(
    "SampleDistortedBoundingBoxV2",
    inputs={
        "image_size": "T",
        "bounding_boxes": dtypes.float32,
        "min_object_covered": dtypes.float32,
    },
    dtypes={"T": dtypes.SIGNED},
    outputs=["T", "T", dtypes.float32],
    shape=lambda *inputs, **attrs: [(3,), (3,), (1, 1, 4)],
    host=_sample,
    gradient=no_gradient,
    stateful=True,
)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Crop:
    """A crop for `tf.slice`, and as a box. It is the whole image if no attempt fits."""
    ratios, areas = aspect_ratio_range or (0.75, 1.33), area_range or (0.05, 1)
    if min(ratios) <= 0 or not 0 < min(areas) <= max(areas) <= 1:
        raise ValueError(f"Aspect ratios must be positive and areas in (0, 1]: {ratios}, {areas}")
    outputs = SampleDistortedBoundingBox.many(
        image_size,
        bounding_boxes,
        min_object_covered,
        aspect_ratio_range=sorted(map(float, ratios)),
        area_range=sorted(map(float, areas)),
        max_attempts=max_attempts or 100,
        use_image_if_no_bounding_boxes=bool(use_image_if_no_bounding_boxes),
        name=name,
        **{"seed": seed or 0, "seed2": seed2} if seed2 else seed_attrs(seed),
    )
    return Crop(*outputs)
