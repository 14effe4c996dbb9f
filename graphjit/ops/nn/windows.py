"""Sliding windows over the positions of a `[batch, *positions, channels]` tensor, in IR.

A convolution contracts the windows and a pooling reduces them. Nothing is copied: windows are a
view, and gradients return through the adjoint of that view.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from graphjit import ir
from graphjit.ir.primitives import Moves
from graphjit.ops.axes import gather_along

Padding: TypeAlias = 'Literal["SAME", "VALID"] | tuple[int, int]'


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    length: ir.Extent  # of the axis
    taps: ir.Extent  # elements in a window
    stride: int
    dilation: int  # distance between taps
    before: ir.Extent  # how far the first window starts before the axis
    count: ir.Extent  # of windows

    @classmethod
    def over(
        cls, length: ir.Extent, taps: ir.Extent, stride: int, dilation: int, padding: Padding
    ) -> Slide:
        span = (taps - 1) * dilation + 1
        if padding == "SAME":
            count = ir.ceil_div(length, stride)
            # An odd element of padding goes at the end.
            before = max((count - 1) * stride + span - length, 0) // 2
            return cls(length, taps, stride, dilation, before, count)
        before, after = (0, 0) if padding == "VALID" else padding
        room = before + length + after - span + stride
        if room <= -stride:  # TensorFlow divides toward zero: a near miss gives no windows
            raise window_too_large(span, before + length + after)
        return cls(length, taps, stride, dilation, before, max(room, 0) // stride)

    @property
    def span(self) -> ir.Extent:
        return (self.taps - 1) * self.dilation + 1

    @property
    def margins(self) -> tuple[ir.Extent, ir.Extent]:
        """The padding that the windows reach, before and after the axis."""
        end = (self.count - 1) * self.stride + self.span - self.before
        return max(self.before, 0), max(end - self.length, 0)

    def backward(self) -> Slide:
        """For a stride of 1: the windows of outputs that read each input, last tap first."""
        before = self.span - 1 - self.before
        return Slide(self.count, self.taps, 1, self.dilation, before, self.length)


def window_too_large(span: ir.Extent, length: ir.Extent) -> ir.ShapeError:
    return ir.ShapeError(
        f"a window of {ir.first_value(span)} does not fit in an axis of {ir.first_value(length)}"
    )


class Windows:
    """The slides of every position axis."""

    def __init__(self, slides: Sequence[Slide]) -> None:
        self.slides = tuple(slides)
        self.lengths = tuple(slide.length for slide in slides)
        self.counts = tuple(slide.count for slide in slides)
        self.taps = tuple(slide.taps for slide in slides)
        self.tap_axes = range(1 + len(slides), 1 + 2 * len(slides))
        self._before, self._after = zip(*(slide.margins for slide in slides), strict=True)

    @property
    def is_padded(self) -> bool:
        return any(margin != 0 for margin in self._before + self._after)

    def of(self, x: ir.Node, fill: Any = 0) -> ir.Node:
        """`[batch, *lengths, *channels]` as `[batch, *counts, *taps, *channels]`."""
        channels = x.shape[1 + len(self.slides) :]
        before, after = self._on_axes(self._before, channels), self._on_axes(self._after, channels)
        padded = ir.pad(x, before, after, ir.constant(fill, x.dtype))
        start = self._on_axes([max(-slide.before, 0) for slide in self.slides], channels)
        shape = (x.shape[0], *self.counts, *self.taps, *channels)
        return ir.view(padded, shape, self._moves(channels), start)

    def openings(self, x: ir.Node) -> ir.Node:
        """The first element of `x` in each window. Padded windows must not be dilated."""
        for axis, slide in enumerate(self.slides, 1):
            if slide.before == 0:
                x = ir.narrow(x, axis, 0, slide.count, slide.stride)
            else:
                starts = ir.apply("multiply", ir.iota(slide.count), slide.stride)
                starts = ir.apply("subtract", starts, slide.before)
                x = gather_along(x, axis, ir.apply("maximum", starts, 0))
        return x

    def spread(self, windows: ir.Node) -> ir.Node:
        """The adjoint of `of`: adds each tap to the position that it was read from."""
        batch, channels = windows.shape[0], windows.shape[self.tap_axes.stop :]
        padded = map(sum, zip(self._before, self.lengths, self._after, strict=True))
        total = ir.spread(windows, (batch, *padded, *channels), self._moves(channels))
        start = self._on_axes(self._before, channels)
        return ir.strided(total, start, (batch, *self.lengths, *channels))

    def at_every_tap(self, y: ir.Node) -> ir.Node:
        """Repeats one value for each window over that window's taps."""
        split = self.tap_axes.start
        return ir.expand(y, (*y.shape[:split], *self.taps, *y.shape[split:]), self.tap_axes)

    def _moves(self, channels: ir.Shape) -> Moves:
        positions = list(enumerate(self.slides, 1))
        return (
            ((0, 1),),
            *(((axis, slide.stride),) for axis, slide in positions),
            *(((axis, slide.dilation),) for axis, slide in positions),
            *(((1 + len(positions) + axis, 1),) for axis in range(len(channels))),
        )

    @staticmethod
    def _on_axes(amounts: Sequence[ir.Extent], channels: ir.Shape) -> ir.Shape:
        return (0, *amounts, *(0 for _ in channels))
