"""Copies a contraction's operand into the order in which the tile reads it, if that repays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from graphjit import ir
from graphjit.ir import Extent, Shape
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Buffer, Index, Load, Statement
from graphjit.ir.machine import CACHE_LINE, Machine
from graphjit.passes.expressions import Location, Reader

if TYPE_CHECKING:
    from graphjit.passes.blocking import BlockWriter

PAGE = 1 << 12  # in bytes
USES_THAT_REPAY_PACKING, USES_THAT_REPAY_ALIGNING = 96, 1024
SEVERE_CROWDING = 8  # times what a tile puts up with; packing then repays three times as soon


class Tolerance(NamedTuple):
    """In bytes: what a tile puts up with in an operand that is not packed."""

    stride: int
    crowding: int
    span: int


TOLERANT, STRICT = Tolerance(1 << 10, 1 << 20, 1 << 21), Tolerance(1 << 9, 1 << 18, 1 << 18)


def repays_packing(operand: Load, product: Statement, machine: Machine, products: int = 1) -> bool:
    """Long strides along the sum crowd into a few cache sets, and defeat the prefetcher."""
    shape, summed = product.shape, product.reduced
    is_narrow = machine.vector_bytes < CACHE_LINE  # so a tile uses less of each fetched line
    limit = STRICT if is_narrow or machine.has_slow_shared_cache else TOLERANT
    steps, item = operand.index.steps, operand.buffer.dtype.itemsize
    stride = typical(steps[summed[-1]]) * item
    if stride < limit.stride:
        return False
    uses = products * _uses(operand, product)
    length = typical(ir.size_of(shape[summed[0] :]))
    crowding = length * math.gcd(stride, PAGE) // limit.crowding
    fewest = USES_THAT_REPAY_PACKING // (3 if crowding >= SEVERE_CROWDING else 1)
    return (crowding > 0 or length * stride >= limit.span) and uses >= fewest


def repays_aligning(operand: Load, product: Statement, machine: Machine, products: int) -> bool:
    """A load that straddles two cache lines counts twice."""
    stride = typical(operand.index.steps[product.reduced[-1]]) * operand.buffer.dtype.itemsize
    straddles = stride > 2 * CACHE_LINE and stride % machine.vector_bytes != 0
    return straddles and products * typical(_uses(operand, product)) >= USES_THAT_REPAY_ALIGNING


def _uses(operand: Load, product: Statement) -> Extent:
    """Of each of its elements."""
    pairs = zip(product.shape, operand.index.steps, strict=True)
    return ir.size_of(extent for extent, step in pairs if step == 0)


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
