"""Resizing `[batch, height, width, channels]` images, an axis at a time.

Places are worked out in float32, as in TensorFlow, so that the same pixels are chosen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import math
from graphjit.ops.axes import add_axes, gather_along, spliced, within
from graphjit.ops.context import Context
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import partial_value

__all__ = ["resize_area", "resize_bicubic", "resize_bilinear", "resize_nearest_neighbor"]

_CUBIC_STEPS = 1024  # TensorFlow reads a cubic's weights from a table with so many rows


@dataclass
class _Axis:
    """One axis of `x`, which is to have `count` pixels."""

    x: ir.Node
    axis: int
    count: ir.Extent
    align_corners: bool
    half_pixel_centers: bool = False

    @property
    def length(self) -> ir.Extent:
        return self.x.shape[self.axis]

    @property
    def scale(self) -> ir.Node:
        old, new = (ir.constant(extent, np.float32) for extent in (self.length, self.count))
        if self.align_corners:
            gap = ir.cast(ir.apply("less", 1, ir.apply("minimum", old, new)), np.float32)
            old, new = ir.apply("subtract", old, gap), ir.apply("subtract", new, gap)
        return ir.apply("divide", old, new)

    def places(self, offset: float) -> ir.Node:
        """Where the point `offset` into each new pixel lies among the old ones."""
        numbers = ir.cast(ir.iota(self.count), np.float32)
        return ir.apply("multiply", ir.apply("add", numbers, offset), self.scale)

    def centres(self) -> tuple[ir.Node, ir.Node]:
        """The old pixel before each new one, and how far the new one is past it."""
        places = (
            ir.apply("add", self.places(0.5), -0.5) if self.half_pixel_centers else self.places(0)
        )
        before = ir.apply("floor", places)
        return before, ir.apply("subtract", places, before)

    def pixels(self, places: ir.Node) -> ir.Node:
        """The old pixels at whole-numbered places. The edges repeat."""
        indices = ir.apply("minimum", ir.cast(places, np.int32), self.length - 1)
        return gather_along(self.x, self.axis, ir.apply("maximum", indices, 0))

    def for_pixels(self, vector: ir.Node) -> ir.Node:
        return add_axes(vector, range(1, 4 - self.axis))

    def weighted(self, pixels: ir.Node, weights: ir.Node) -> ir.Node:
        return ir.apply("multiply", pixels, self.for_pixels(weights))

    def mixed(self, places: list[ir.Node], weights: list[ir.Node]) -> ir.Node:
        return _sum(list(map(self.weighted, map(self.pixels, places), weights)))


def _sum(terms: list[ir.Node]) -> ir.Node:
    return reduce(lambda a, b: ir.apply("add", a, b), terms)


def _nearest(along: _Axis) -> ir.Node:
    x, axis, length, count = along.x, along.axis, along.length, along.count
    if isinstance(length, int) and isinstance(count, int) and not along.align_corners:
        factor, rest = divmod(count, length)
        if not rest and factor.bit_count() == 1:  # the places are exact, and a view has no indices
            repeated = ir.expand(x, spliced(x.shape, axis, length, factor), [axis + 1])
            return ir.reshape(repeated, spliced(x.shape, axis, count))
    places = along.places(0.5 * along.half_pixel_centers)
    return along.pixels(ir.apply("add", places, 0.5) if along.align_corners else places)


def _linear(along: _Axis) -> ir.Node:
    before, past = along.centres()
    low, high = along.pixels(before), along.pixels(ir.apply("add", before, ir.apply("ceil", past)))
    return ir.apply("add", low, along.weighted(ir.apply("subtract", high, low), past))


def _cubic(along: _Axis) -> ir.Node:
    before, past = along.centres()
    rows = ir.cast(ir.apply("rint", ir.apply("multiply", past, _CUBIC_STEPS)), np.int32)
    table = _cubic_weights(-0.5 if along.half_pixel_centers else -0.75)
    weights = [ir.gather(ir.constant(column), rows) for column in table]
    places = [ir.apply("add", before, tap) for tap in range(-1, 3)]
    if along.half_pixel_centers:  # pixels beyond the edges do not count
        inside = (within(ir.cast(place, np.int32), 0, along.length) for place in places)
        weights = [ir.apply("select", *pair, 0) for pair in zip(inside, weights, strict=True)]
        total = _sum(weights)
        weights = [ir.apply("divide", weight, total) for weight in weights]
    return along.mixed(places, weights)


def _cubic_weights(a: float) -> ir.Array:
    """Keys's kernel, for each of four taps and each step between two pixels."""
    x = np.abs(np.linspace(0, 1, _CUBIC_STEPS + 1) - np.arange(-1, 3)[:, np.newaxis])
    near, far = np.polyval([a + 2, -a - 3, 0, 1], x), a * np.polyval([1, -5, 8, -4], x)
    return np.where(x <= 1, near, far).astype(np.float32)


def _area(along: _Axis) -> ir.Node:
    """Each old pixel counts by how much of it the new one covers."""
    start, end = along.places(0), along.places(1)
    gap = int(along.align_corners and along.count > 1 and along.length > 1)
    taps = int((along.length - gap) // (along.count - gap)) + 2
    places = [ir.apply("add", ir.apply("floor", start), tap) for tap in range(taps)]

    def share(place: ir.Node) -> ir.Node:
        low, high = ir.apply("maximum", place, start), ir.apply("add", place, 1)
        covered = ir.apply("subtract", ir.apply("minimum", high, end), low)
        part = along.weighted(along.pixels(place), ir.apply("divide", covered, along.scale))
        # A weight of 0 would let in the NaN of a pixel that is not covered.
        return ir.apply("select", along.for_pixels(ir.apply("less", 0, covered)), part, 0)

    return _sum(list(map(share, places)))


def _resized(images: Tensor, size: Tensor, **attrs: bool) -> Sizes:
    batch, _, _, channels = with_rank(images.sizes, 4)
    merge_sizes(size.sizes, (2,))
    height, width = partial_value(size) or (None, None)
    return batch, height, width, channels


def _resizer(type: str, method: Callable[[_Axis], ir.Node], keeps_dtype: bool = False) -> LinearOp:
    def lower(ctx: Context, x: ir.Node, size: ir.Node, **attrs: bool) -> ir.Node:
        counts = ctx.extents(size)
        if x.rank != 4 or len(counts) != 2 or any(n < 1 for n in (*counts, *x.shape[1:3])):
            shapes = f"{ir.show_shape(x.shape)} to {ir.show_shape(counts)}"
            raise ir.ShapeError(f"cannot resize images of shape {shapes}")
        if attrs["align_corners"] and attrs.get("half_pixel_centers"):
            raise ir.ShapeError("`align_corners` and `half_pixel_centers` exclude each other")
        x = x if keeps_dtype else ir.cast(x, np.float32)
        for axis in (1, 2) if method is _cubic else (2, 1):  # as TensorFlow rounds
            x = method(_Axis(x, axis, counts[axis - 1], **attrs))
        return x

    def gradient(op: Operation, grad: Tensor) -> Tensor:
        return math.cast(resizer.adjoint(grad, *op.inputs, **op.attrs), op.inputs[0].dtype)

    resizer = LinearOp(
        type,
        inputs={"images": "T", "size": dtypes.int32},
        dtypes={"T": dtypes.REALS},
        output="T" if keeps_dtype else dtypes.float32,
        shape=_resized,
        lower=lower,
        gradient=gradient,
    )
    return resizer


def _public(resizer: LinearOp) -> Callable[..., Tensor]:
    def resize(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        corners, centres = bool(align_corners), bool(half_pixel_centers)
        return resizer(images, size, align_corners=corners, half_pixel_centers=centres, name=name)

    return resize


ResizeArea = _resizer("ResizeArea", _area)
resize_bicubic = _public(_resizer("ResizeBicubic", _cubic))
resize_bilinear = _public(_resizer("ResizeBilinear", _linear))
resize_nearest_neighbor = _public(_resizer("ResizeNearestNeighbor", _nearest, keeps_dtype=True))


def resize_area(
    images: Any, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    return ResizeArea(images, size, align_corners=bool(align_corners), name=name)
