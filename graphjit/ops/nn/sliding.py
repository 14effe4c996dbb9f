"""The attrs that convolutions and poolings share: layout, strides, dilations and padding."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from graphjit import ir
from graphjit.errors import UnimplementedError
from graphjit.graph.shapes import Size, Sizes, with_rank
from graphjit.ops.context import Context
from graphjit.ops.nn.windows import Padding, Slide, Windows, window_too_large

T = TypeVar("T")

# By the number of position axes: channels last, then channels first.
LAYOUTS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def sliding_attrs(rank: int, data_format: Any, padding: Any, **steps: Any) -> dict[str, Any]:
    """Checks a function's arguments and gives the op's attrs.

    `steps` are lists such as strides. One position axis is described as two, the first of length
    1, since TensorFlow has no ops for one.
    """
    if rank not in LAYOUTS:
        raise ValueError(f"There must be 1, 2 or 3 spatial dimensions, not {rank}")
    # Gradient functions pass on what `op.get_attr` gives them, which is bytes.
    data_format, padding = (x.decode() if type(x) is bytes else x for x in (data_format, padding))
    layouts = LAYOUTS[max(rank, 2)]
    if data_format is not None and data_format not in LAYOUTS[rank] + layouts:
        raise ValueError(f"data_format must be one of {LAYOUTS[rank]}, not {data_format!r}")
    channels_first = data_format is not None and data_format.startswith("NC")
    added = 1 if rank == 1 else 0
    attrs: dict[str, Any] = {"data_format": layouts[channels_first], "padding": padding}
    for name, value in steps.items():
        attrs[name] = [1] * added + _on_every_axis(name, value, rank, channels_first)
    if isinstance(padding, list | tuple):
        amounts = _explicit_amounts(padding, rank, channels_first)
        attrs.update(padding="EXPLICIT", explicit_paddings=[0, 0] * added + amounts)
    elif padding not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME", "VALID" or a list of pairs, not {padding!r}')
    return attrs


def _on_every_axis(name: str, value: Any, rank: int, channels_first: bool) -> list[int]:
    given = [1] if value is None else value if isinstance(value, Iterable) else [value]
    try:
        items = [operator.index(item) for item in given]
    except TypeError:
        raise TypeError(f"{name} must hold integers, not {value!r}") from None
    if len(items) not in (1, rank, rank + 2) or min(items) < 1:
        raise ValueError(f"{name} must be 1, {rank} or {rank + 2} positive integers, not {value}")
    if len(items) == rank + 2:
        return items
    items *= rank // len(items)
    return [1, 1, *items] if channels_first else [1, *items, 1]


def _explicit_amounts(padding: Sequence[Any], rank: int, channels_first: bool) -> list[int]:
    pairs = np.array(padding, np.int64)
    if pairs.shape != (rank + 2, 2) or pairs.min() < 0:
        raise ValueError(f"padding must be {rank + 2} pairs of amounts, not {padding}")
    if pairs[[0, 1 if channels_first else -1]].any():
        raise ValueError(f"Neither the batch nor the channels can be padded, as in {padding}")
    return [int(amount) for amount in pairs.flat]


class Sliding:
    """An op's attrs, rearranged for `[batch, *positions, channels]` whatever its layout."""

    def __init__(
        self,
        *,
        strides: Sequence[int],
        padding: Padding,
        data_format: str = "NHWC",
        dilations: Sequence[int] | None = None,
        explicit_paddings: Sequence[int] = (),
        **_: Any,
    ) -> None:
        self.rank = rank = len(data_format)
        self._order = [0, *range(2, rank), 1] if data_format[1] == "C" else list(range(rank))
        self._inverse = [self._order.index(axis) for axis in range(rank)]
        pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2], strict=True))
        self.strides = self.arranged(strides)
        self.dilations = self.arranged(dilations or [1] * rank)
        self.paddings: tuple[Padding, ...] = self.arranged(pairs) if pairs else (padding,) * rank

    def arranged(self, items: Sequence[T]) -> tuple[T, ...]:
        """One item for each axis, from the op's layout to ours."""
        if len(items) != self.rank:
            raise ir.ShapeError(f"expected {self.rank} dimensions, but got {len(items)}")
        return tuple(items[axis] for axis in self._order)

    def restored(self, items: Sequence[T]) -> tuple[T, ...]:
        return tuple(items[axis] for axis in self._inverse)

    def arranged_node(self, x: ir.Node) -> ir.Node:
        self.arranged(x.shape)
        return ir.transpose(x, self._order)

    def restored_node(self, x: ir.Node) -> ir.Node:
        return ir.transpose(x, self._inverse)

    def arranged_sizes(self, sizes: Sizes) -> tuple[Size, ...]:
        return self.arranged(with_rank(sizes, self.rank))

    def counts(self, lengths: Sequence[Size], taps: Sequence[Size]) -> list[Size]:
        """What is known of the number of windows along each axis after the batch."""
        pairs = enumerate(zip(lengths, taps, strict=True), 1)
        return [self._count(axis, length, window) for axis, (length, window) in pairs]

    def windows(self, ctx: Context, lengths: ir.Shape, taps: ir.Shape) -> Windows:
        """The windows over the axes after the batch, for as many as `lengths` has."""
        still = [0, *range(1 + len(lengths), self.rank)]
        if any(self.strides[axis] != 1 or self.dilations[axis] != 1 for axis in still):
            message = "strides and dilations along the batch and the channels must be 1"
            raise ctx.error(message, UnimplementedError)
        pairs = enumerate(zip(lengths, taps, strict=True), 1)
        return Windows([self._slide(axis, length, window) for axis, (length, window) in pairs])

    def _slide(self, axis: int, length: ir.Extent, taps: ir.Extent) -> Slide:
        if taps < 1:
            raise ir.ShapeError("a window cannot be empty")
        stride, dilation, padding = self.strides[axis], self.dilations[axis], self.paddings[axis]
        return Slide.over(length, taps, stride, dilation, padding)

    def _count(self, axis: int, length: Size, taps: Size) -> Size:
        padding = self.paddings[axis]
        if length is None or (taps is None and padding != "SAME"):
            return None
        slide = self._slide(axis, length, 1 if taps is None else taps)
        if slide.count == 0 and padding != "SAME":  # a run would allow it, but a graph does not
            raise window_too_large(slide.span, length)
        return int(slide.count)
