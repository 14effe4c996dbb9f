"""Prints contractions. A block sums one tile of the result from panels in shared memory.

Axes are flattened into the tile's rows and into its sum, so a convolution needs no copy of its
windows. A thread keeps a patch of the tile in registers. A small tile has fewer patches than a
block has threads, so several slices of threads share its sum.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from graphjit.codegen.nest import Nest
from graphjit.codegen.statements import folded
from graphjit.codegen.terms import Term, cast
from graphjit.gpu.kernels.printer import GpuPrinter
from graphjit.gpu.machine import WIDE, Gpu, power_of_two_from
from graphjit.ir import Extent, size_of
from graphjit.ir.extents import ceil_div, typical
from graphjit.ir.loops import Kernel, Load, Statement, Tile

# Multiply-adds for each thread of a full device, from which a tile's side is 2, 4 and 8 times the
# least. Small tiles spread a small product over more blocks, and large ones read less.
WORK_FOR_SIDES = {2: 128, 4: 1024, 8: 8192}
LOADS_IN_FLIGHT = 8  # for each thread, from each operand


def axes_of(product: Statement) -> tuple[list[int], list[int]]:
    """The axes that make the tile's rows, and those that make a batch of separate products."""
    assert product.tile
    (_, b), rest = product.loads, [n for n in product.kept if n != product.tile.columns]
    rows = [axis for axis in rest if b.index.steps[axis] == 0]
    return rows, [axis for axis in rest if axis not in rows]


def choose_tile(product: Statement, gpu: Gpu) -> Tile:
    assert product.tile
    least, work = math.isqrt(gpu.threads), size_of(product.shape)
    side = least
    for factor, enough in WORK_FOR_SIDES.items():
        if work < enough * gpu.enough_threads:
            break
        side = least * factor

    def fitted(extent: Extent, most: int) -> tuple[int]:
        wanted = power_of_two_from(extent) if isinstance(extent, int) else most
        return (max(least, min(side, most, wanted)),)

    rows = size_of(product.shape[axis] for axis in axes_of(product)[0])
    tallest = 32 * least // product.target.buffer.dtype.itemsize  # that shared memory can hold
    widths = fitted(product.shape[product.tile.columns], WIDE * least)
    return replace(product.tile, heights=fitted(rows, tallest), widths=widths)


class TilePrinter(GpuPrinter):
    def __init__(self, kernel: Kernel, gpu: Gpu, checked: bool) -> None:
        leader, threads = kernel.leader, gpu.threads
        assert leader.tile
        self.height, self.width, self.columns = (
            leader.tile.height,
            leader.tile.width,
            leader.tile.columns,
        )
        self.area = self.height * self.width
        is_wide = self.area >= WIDE * threads
        nest = Nest(kernel, 1, self.columns if is_wide else None, WIDE if is_wide else 1)
        sizes = (x.buffer.storage.size for x in (*leader.loads, leader.target))
        self.rows, self.batch = axes_of(leader)
        self.summed = list(leader.reduced)
        length = size_of(leader.shape[axis] for axis in self.summed)
        super().__init__(nest, gpu, sum(sizes) + length, checked)

        self.patch_height = max(WIDE, self.area // (WIDE * threads))
        self.slices = threads * self.patch_height * WIDE // self.area
        deepest = LOADS_IN_FLIGHT * threads // max(self.height, self.width, LOADS_IN_FLIGHT)
        shallowest = max(self.slices, threads // min(self.height, self.width))
        wanted = power_of_two_from(length) if isinstance(length, int) else deepest
        self.depth = max(shallowest, min(deepest, wanted))  # of the panels
        most_parts = length // (2 * self.depth)
        self.splits = not isinstance(most_parts, int) or most_parts > 1
        self.grid.most_parts = most_parts if self.splits else 1
        self.grid.blocks_that_fit = 2

        self._place_block()
        self._sum_panels(length)
        self._finish_tile()

    def _extent(self, axes: Sequence[int]) -> Extent:
        return size_of(self.leader.shape[axis] for axis in axes)

    def _place_block(self) -> None:
        add, shape = self.lines.add, self.leader.shape
        down, across = (
            ceil_div(self._extent(self.rows), self.height),
            ceil_div(shape[self.columns], self.width),
        )
        counts = [*(shape[axis] for axis in self.batch), down, across]
        self.grid.blocks = size_of(counts)
        *batch, row, column = self._digits("block", counts)
        for axis, digit in zip(self.batch, batch, strict=True):
            self.variables[axis] = f"i{axis}"
            add(f"i{axis} = int64({digit})")
        add(f"top, left = {row} * {self.height}, {column} * {self.width}")
        if self.splits:
            add("part, parts = cuda.blockIdx.y, cuda.gridDim.y")

    def _sum_panels(self, length: Extent) -> None:
        add, depth, (a, b) = self.lines.add, self.depth, self.leader.loads
        # The padding spreads the steps of the sum over the banks of shared memory.
        a_pitch, b_pitch = self.height + WIDE, self.width + WIDE
        room = max(depth * (a_pitch + b_pitch), self.slices * self.area)
        add(f"tile = in_shared({self.parameters.pointer(a, 'x')[0]}, {room})")
        add(f"a_panel, b_panel = tile, tile + {depth * a_pitch}")
        add(f"start = {self.count}({f'part * {depth}' if self.splits else 0})")
        loads, stores = zip(
            self._panel("a", a, self.rows, "top", self.height),
            self._panel("b", b, [self.columns], "left", self.width),
            strict=True,
        )
        across, down = self.width // WIDE, self.height // self.patch_height
        add(f"column = thread % {across} * {WIDE}")
        add(f"row = thread // {across} % {down} * {self.patch_height}")
        add(f"layer = thread // {across * down}")
        add(f"tall = a_panel + (layer * {a_pitch} + row)")
        add(f"wide = b_panel + (layer * {b_pitch} + column)")
        zero = cast("0", a.buffer.dtype)
        add(f"patch = splat({zero}, {self.patch_height * WIDE})")
        for line in loads:
            add(line)
        with self._inside(f"while start < {self.size(length)}:"):
            for line in (*stores, "cuda.syncthreads()"):
                add(line)
            add(f"start += {'parts * ' * self.splits}{depth}")
            for line in loads:  # the next panels arrive while these are summed
                add(line)
            moves = f"tall, {self.slices * a_pitch}, wide, {self.slices * b_pitch}"
            add(f"patch = add_products(patch, {moves}, {depth // self.slices})")
            add("cuda.syncthreads()")
        corner = f"layer * {self.area} + row * {self.width} + column"
        add(f"store_rows(tile, {corner}, {self.width}, patch, {WIDE})")
        add("cuda.syncthreads()")

    def _panel(
        self, name: str, operand: Load, axes: list[int], corner: str, side: int
    ) -> tuple[str, str]:
        """Prints what a thread takes from each panel. Gives the lines that load it and store it."""
        add, steps, threads = self.lines.add, operand.index.steps, self.gpu.threads
        own, step, lanes = f"{name}_own", f"{name}_step", side * self.depth // threads
        along_sum = abs(typical(steps[self.summed[-1]])) < abs(typical(steps[axes[-1]]))
        fast, slow, run = (step, own, self.depth) if along_sum else (own, step, side)
        add(f"{fast} = thread % {run}")
        add(f"{slow} = thread // {run} + {self.count}(ramp(0, {threads // run}, {lanes}))")
        add(f"{name}_start = {self._printer([], None).address(operand)}")
        # Past the edge of the result, it takes the last row again.
        last, length = self.size(self._extent(axes) - 1), self._extent(self.summed)
        add(f"{name}_within = minimum({corner} + {own}, {self.count}({last}))")
        add(f"{name}_offset = {self._offset(f'{name}_within', axes, operand)}")
        place = f"{name}_offset + {self._offset(f'(start + {step})', self.summed, operand)}"
        is_whole = isinstance(length, int) and length % self.depth == 0
        mask = f"start{'' if is_whole else f' + {step}'} < {self.size(length)}"
        return (
            f"{name} = load({name}_start, {place}, {mask})",
            f"store({name}_panel, {step} * {side + WIDE} + {own}, {name}, all_lanes({lanes}))",
        )

    def _offset(self, number: str, axes: list[int], operand: Load) -> str:
        """Signed, since a view may run backwards."""
        digits = self._digits(number, [self.leader.shape[axis] for axis in axes])
        pairs = zip(digits, (operand.index.steps[axis] for axis in axes), strict=True)
        return " + ".join(f"{self.count[1:]}({digit}) * {self.size(step)}" for digit, step in pairs)

    def _finish_tile(self) -> None:
        add, width, area = self.lines.add, self.nest.width, self.area
        each_slot = ("slot", f"thread * {width}", area, self.gpu.threads * width)
        layers = str(self.slices)
        if self.splits:  # the block that finishes last takes the parts for its layers
            partial = self._partial(self.leader.target.buffer.dtype, self.grid.blocks * area)
            add(f"layers = {layers}")
            with self._inside("if parts > 1:"):
                add(f"partial = {partial} + block * parts * {area}")
                with self._stepping(*each_slot):
                    total = self._sum_of_layers(layers)
                    add(f"store(partial, slot + part * {area}, {total.text}, all_lanes({width}))")
                self._leave_unless_last()
                add("tile, layers = partial, parts")
            layers = "layers"
        with self._stepping(*each_slot):
            self._finish_slot(layers)

    def _finish_slot(self, layers: str) -> None:
        add, width, depth = self.lines.add, self.nest.width, self.lines.depth
        add(f"row, column = top + slot // {self.width}, left + slot % {self.width}")
        rows, columns = (self.size(self._extent(axes)) for axes in (self.rows, [self.columns]))
        add(f"if (row < {rows}) & (column < {columns}):")
        self._set_variables("row", {axis: self.leader.shape[axis] for axis in self.rows})
        self._set_variables("column", {self.columns: self.leader.shape[self.columns]})
        if width > 1:
            self._set_mask(self.columns, width, f"{columns} - i{self.columns}")
        total = self._sum_of_layers(layers)
        with self._terms(self.kernel.epilogue, self.nest.vector) as terms:
            self._assign(terms, self.leader, total)
            self._epilogue(terms)
        self.lines.depth = depth

    def _sum_of_layers(self, layers: str) -> Term:
        total, mask = self._start_total(self.leader), f"all_lanes({self.nest.width})"
        with self._inside(f"for other in range({layers}):"):
            value = Term(f"load(tile, slot + other * {self.area}, {mask})", total.varies)
            self.lines.add(f"{total.text} = {folded('add', total, value)}")
        return total
