"""Copies an operand of a contraction into the order in which the tile reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphjit import ir
from graphjit.ir import Extent, Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Buffer, Index, Load
from graphjit.passes.expressions import Location, Reader

if TYPE_CHECKING:
    from graphjit.passes.blocking import BlockWriter


def pack(
    writer: BlockWriter, operand: Load, shape: Shape, last: int, panel: int | None, origin: str
) -> Load:
    """The operand with the axis `last` contiguous, and that axis cut into panels if it is fixed."""
    steps, length = operand.index.steps, shape[last]
    own = [axis for axis, step in enumerate(steps) if step != 0 and axis != last]
    outer, inner = [n for n in own if n < last], [n for n in own if n > last]
    width: Extent = length
    whole, rest = 1, 0
    if panel and isinstance(length, int) and length > panel:
        width, (whole, rest) = panel, divmod(length, panel)

    def arranged(values: Shape, across_panels: Extent, within_panel: Extent) -> Shape:
        before, after = ([values[axis] for axis in axes] for axes in (outer, inner))
        return (*before, across_panels, *after, within_panel)

    layout = arranged(shape, whole + bool(rest), width)
    source_strides = arranged(steps, steps[last] * width, steps[last])
    strides = strides_of(layout)
    panel_size = strides[len(outer)]
    key = (operand.buffer, operand.index.offset, source_strides, length, layout)
    if key not in writer.copies:
        buffer = writer.copies[key] = Buffer(operand.buffer.dtype, ir.size_of(layout))
        for first, count, filled in [(0, whole, width), (whole, 1, rest)][: 1 + bool(rest)]:
            offset = operand.index.offset + first * width * steps[last]
            source = Location(operand.buffer, offset, source_strides)
            into = Location(buffer, first * panel_size, strides)
            _copy(writer, arranged(shape, count, filled), source, into, origin)

    packed = dict(zip([*outer, last, *inner], strides, strict=False))
    # A tile starts only at the first column of a panel, where this step comes out right.
    packed[last] = 1 if width == length else panel_size // width
    return Load(writer.copies[key], Index(0, tuple(packed.get(n, 0) for n in range(len(shape)))))


def _copy(writer: BlockWriter, shape: Shape, source: Location, into: Location, origin: str) -> None:
    """Unless it transposes, a copy goes in the order of its source, which is the colder side."""
    order = list(range(len(shape)))
    if source.strides[-1] == 1:
        order[:-1] = sorted(order[:-1], key=lambda axis: -abs(typical(source.strides[axis])))
    moves = tuple(((axis, 1),) for axis in order)
    source, into = (location.viewed((0,) * len(shape), moves) for location in (source, into))
    reader = Reader(tuple(shape[axis] for axis in order), {})
    reader.origins[origin] = None
    writer.assign(reader, into, reader.space.at(source, reader.space.point))
