"""Recognises the contractions that cuDNN can do, from the steps of their operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graphjit.ir import Extent, Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Load, Statement


@dataclass(frozen=True)
class Convolution:
    """A dense 2-D convolution over NHWC images, or its gradient for the filter."""

    is_forward: bool
    window: Sequence[int]  # the contraction's axes for the two taps and the depth
    batch: Extent
    depth: Extent
    lengths: Sequence[Extent]  # of an image
    channels: Extent
    taps: Sequence[Extent]
    counts: Sequence[Extent]  # of the windows
    strides: Sequence[Extent]


def convolution_in(product: Statement) -> Convolution | None:
    (image, other), shape = product.loads, product.shape
    *rows, columns = product.kept
    is_forward = len(product.reduced) == 3 and abs(typical(image.index.steps[-1])) == 1
    places, window = (rows, product.reduced) if is_forward else (product.reduced, rows)
    if len(places) != 3 or len(window) != 3 or image.index.steps[columns] != 0:
        return None
    filters, outputs = (other, product.target) if is_forward else (product.target, other)
    if outputs.index.steps != dense_steps(shape, [*places, columns]):
        return None
    if any(filters.index.steps[axis] != 0 for axis in places):
        return None
    (batch, *counts), (*taps, depth) = ([shape[axis] for axis in x] for x in (places, window))
    if not _are_positive(*counts, *taps, depth, shape[columns]):
        return None
    if not (walk := _lengths_and_strides(image, [*places, *window], batch, depth)):
        return None
    lengths, strides = walk
    fitting = [(n - size) // by + 1 for n, size, by in zip(lengths, taps, strides, strict=True)]
    sizes = batch, depth, lengths, shape[columns], taps, counts, strides
    return Convolution(is_forward, window, *sizes) if counts == fitting else None


def _lengths_and_strides(
    image: Load, axes: Sequence[int], batch: Extent, depth: Extent
) -> tuple[Shape, Shape] | None:
    """If the windows lie in whole rows and pixels of a buffer that holds just the images."""
    whole, down, across, row, pixel, channel = (image.index.steps[axis] for axis in axes)
    if not _are_positive(whole, down, across, row) or (pixel, channel) != (depth, 1):
        return None
    if whole % row or down % row or row % depth or across % depth:
        return None
    if image.index.offset != 0 or image.buffer.size != batch * whole:
        return None
    return (whole // row, row // depth), (down // row, across // depth)


def _are_positive(*extents: Extent) -> bool:
    return all(isinstance(extent, int) and extent > 0 for extent in extents)


def dense_steps(shape: Shape, axes: Sequence[int]) -> Shape:
    """The steps through an array that has just these axes, in this order."""
    strides = dict(zip(axes, strides_of(tuple(shape[axis] for axis in axes)), strict=True))
    return tuple(strides.get(axis, 0) for axis in range(len(shape)))
