"""Prints a kernel as an `@njit` function that does rows `lo` to `hi` of its loops."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from graphjit.codegen import prefetching
from graphjit.codegen.nest import shape_loops
from graphjit.codegen.statements import StatementPrinter
from graphjit.codegen.terms import Address, Parameters, Term, cast
from graphjit.ir import Extent, size_of
from graphjit.ir.extents import typical
from graphjit.ir.loops import Kernel, Load, Statement, Tile, operands_of
from graphjit.ir.machine import CACHE_LINE, Machine
from graphjit.ir.node import DType

# A float32 sum drifts as it grows. Blocks of rows bound most; longer ones are kept in float64.
LONGEST_FLOAT32_SUM = 2048


@dataclass(frozen=True)
class Source:
    name: str  # holds a hash of the text, so equal names are equal code
    text: str
    arguments: list[Address | Extent]  # after `lo` and `hi`


def print_kernel(kernel: Kernel, machine: Machine) -> Source:
    return source_of(KernelPrinter(kernel, machine), "@njit", ["lo", "hi"])


def source_of(
    printer: StatementPrinter, decorator: str, first_parameters: list[str], salt: str = ""
) -> Source:
    arguments = printer.parameters.arguments()
    parameters = ", ".join([*first_parameters, *arguments])
    lines = [f"({parameters}):", *printer.lines.lines]
    rest = "".join(_filled(*pair) for pair in pairwise([*lines, ""]))
    name = f"{kind_of(printer.kernel)}_{hashlib.sha256((salt + rest).encode()).hexdigest()[:24]}"
    return Source(name, f"{decorator}\ndef {name}{rest}", list(arguments.values()))


def _filled(line: str, following: str) -> str:
    """A block is empty if nothing reads what it computes."""
    margin, next_margin = (len(x) - len(x.lstrip()) for x in (line, following))
    is_empty = line.endswith(":") and next_margin <= margin
    return f"{line}\n" + f"{' ' * margin}    pass\n" * is_empty


def define(text: str, name: str, language: dict[str, Any]) -> Any:
    """The function that `text` defines. `language` becomes its globals."""
    language |= {"__name__": __name__, "inf": float("inf"), "nan": float("nan")}
    exec(compile(text, f"<{name}>", "exec", dont_inherit=True), language)
    return language[name]


def kind_of(kernel: Kernel) -> str:
    leader = kernel.leader
    if leader.tile:
        return "contract" if leader.fold else "transpose"
    return "reduce" if leader.fold else "update" if leader.ordered else "map"


class KernelPrinter(StatementPrinter):
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        super().__init__(shape_loops(kernel, machine), Parameters())
        with self._repeating():
            if self.leader.tile:
                self._tiled_loops(self.leader.tile)
            else:
                self._plain_loops()

    def _plain_loops(self) -> None:
        vector, width = self.nest.vector, self.nest.width
        across = vector in self.leader.reduced
        for _ in self._inside_loops(self.leader.kept):
            totals = {each: self._start_total(each) for each in self.kernel.body if each.fold}
            for _ in self._inside_loops(list(self.leader.reduced)):
                printer = self._printer(self.kernel.body, vector)
                self._prefetch()
                self._body(printer, totals)
            printer = self._printer(self.kernel.epilogue, None if across else vector)
            for statement, total in totals.items():
                text = f'across_lanes("{statement.fold}", {total.text})' if across else total.text
                if self._total_dtype(statement) != statement.target.buffer.dtype:
                    text = cast(text, statement.target.buffer.dtype)
                self._assign(printer, statement, Term(text, width > 1 and not across))
            self._epilogue(printer)

    def _prefetch(self) -> None:
        for load in prefetching.streams(self.nest):
            address = self._printer([], None).address(load)
            self.lines.add(f"prefetch({address} + {prefetching.DISTANCE}, {self.nest.width})")
        for load, axis, steps in prefetching.later_rows(self.nest):
            ahead, last = self._printer([], None), f"{self._bounds(axis)[1]} - 1"
            ahead.variables[axis] = f"min({self.variables[axis]} + {steps}, {last})"
            self.lines.add(f"prefetch({ahead.address(load)}, {self.nest.width})")

    def _inside_loops(self, axes: list[int]) -> Iterator[None]:
        """Yields for the body of these loops: once for each form that the innermost has."""
        vector, width = self.nest.vector, self.nest.width
        depth, outer_variables = self.lines.depth, dict(self.variables)
        self._open_loops([axis for axis in axes if axis not in (vector, self.nest.unrolled)])
        if (unrolled := self.nest.unrolled) is not None and unrolled in axes:
            for step in range(typical(self.leader.shape[unrolled])):
                self.variables[unrolled] = str(step)
                yield
        elif vector not in axes:
            yield
        else:
            assert vector is not None
            (start, stop), name = self._bounds(vector), f"i{vector}"
            if start == "0" and self.leader.shape[vector] in range(1, width + 1):
                self._set_mask(vector, width, stop)
                yield
            else:
                self.lines.add(f"for {name} in range({start}, {stop}, {width}):")
                self.variables[vector] = name
                yield from self._masked(vector, width, f"{stop} - {name}")
        self.lines.depth, self.variables = depth, outer_variables

    def _masked(self, axis: int, block: int, remaining: str) -> Iterator[None]:
        """Where masks are slow, vectors that are clear of every edge get a body without any."""
        width = self.nest.width
        edges = self.nest.edges(self.variables) if self.nest.skips_masks else []
        tests = [self._printer([], axis).holds_in_every_lane(edge) for edge in edges]
        if self.nest.skips_masks and not self._is_multiple(axis, block):
            tests.append(f"{remaining} >= {width}")
        if tests:
            self.lines.add(f"if {' and '.join(tests)}:")
            self.lines.add(f"live = all_lanes({width})")
            depth, self.cleared = self.lines.depth, edges
            yield
            self.lines.depth, self.cleared = depth - 1, []
            self.lines.add("else:")
        self._set_mask(axis, block, remaining)
        yield

    def _tiled_loops(self, tile: Tile) -> None:
        leader, add = self.leader, self.lines.add
        operands = [x for x in operands_of(leader.value) or [leader.value] if isinstance(x, Load)]
        others = [axis for axis in leader.kept if axis not in (tile.rows, tile.columns)]
        # A panel of the vector operand serves all the rows while it is in cache.
        outermost = [axis for axis in others if operands[-1].index.steps[axis] != 0]
        like, _ = self.parameters.pointer(operands[0], "x")
        room = tile.height * tile.width
        if tile.overlaps:  # with room for a vector that starts before the first row
            add(f"tile = on_stack({like}, {tile.width + room}) + {tile.width}")
        else:
            add(f"tile = on_stack({like}, {room})")
        self._open_loops(outermost)
        if leader.fold:
            columns = self._open_blocks(tile.columns, tile.width, "left", "columns")
        self._open_loops([axis for axis in others if axis not in outermost])
        rows = self._open_blocks(tile.rows, tile.height, "top", "rows")
        if not leader.fold:  # a transposition does better to write its rows from end to end
            columns = self._open_blocks(tile.columns, tile.width, "left", "columns")
        if streams := prefetching.streams(self.nest):  # they arrive while the tile is being summed
            depth = self.lines.depth
            add(f"for row in range(top, top + {rows}):")
            ahead = self._printer([], None)
            ahead.variables[tile.rows] = "row"
            for access in streams:
                add(f"prefetch({ahead.address(access)}, {tile.width})")
            self.lines.depth = depth
        arguments = ", ".join([rows, columns, *self._tile_operands(tile, *operands)])
        if leader.fold:
            sizes = " x ".join(",".join(map(str, side)) for side in (tile.heights, tile.widths))
            sizes += " overlapping" * tile.overlaps
            add(f'product_tile(tile, "{sizes}", {arguments})')
        else:
            add(f"transposed_tile(tile, {tile.width}, {arguments})")

        width, i, j = self.nest.width, f"i{tile.rows}", f"i{tile.columns}"
        add(f"for {i} in range(top, top + {rows}):")
        add(f"for {j} in range(left, left + {columns}, {width}):")
        self.variables |= {tile.rows: i, tile.columns: j}
        place = f"({i} - top) * {tile.width} + {j} - left"
        for _ in self._masked(tile.columns, tile.width, f"left + columns - {j}"):
            printer = self._printer(self.kernel.epilogue, tile.columns)
            printer.is_ragged = self.nest.has_ragged_rows
            self._assign(printer, leader, Term(f"load(tile, {place}, all_lanes({width}))", True))
            self._epilogue(printer)

    def _tile_operands(self, tile: Tile, a: Load, b: Load | None = None) -> list[str]:
        corner, size = self._printer([], None), self.parameters.size
        if b is None:
            return [corner.address(a), size(a.index.steps[tile.columns])]
        loops = []
        for axis in self.leader.reduced:
            start, length = self._bounds(axis)
            if axis == self.leader.row:
                corner.variables[axis], length = start, f"{length} - {start}"
            loops += [length, size(a.index.steps[axis]), size(b.index.steps[axis])]
        prefetches, ahead = "a" if prefetching.has_far_strips(self.leader, a) else "", "0"
        if prefetching.has_far_panels(self.leader, b):
            prefetches, ahead = prefetches + "b", self._aim_at_next_panel(tile, b)
        starts = corner.address(a), size(a.index.steps[tile.rows]), corner.address(b)
        return [*starts, f'"{prefetches}"', ahead, *loops]

    def _aim_at_next_panel(self, tile: Tile, b: Load) -> str:
        """A panel's last tiles each fetch one line of every row of the next. For the rest, 0."""
        line = CACHE_LINE // b.buffer.dtype.itemsize
        panel = self.parameters.size(b.index.steps[tile.columns] * tile.width)
        self.lines.add(f"later = ({self._bounds(tile.rows)[1]} - top - 1) // {tile.height}")
        return f"({panel} + later * {line}) * (later < {max(1, tile.width // line)})"

    def _bounds(self, axis: int) -> tuple[str, str]:
        if axis != self.leader.row:
            return "0", self.parameters.size(self.leader.shape[axis])
        if self.nest.row_length == 1 and axis != self.nest.vector:
            return "lo", "hi"
        length = self.parameters.size(self.nest.row_length, literal=False)
        return f"lo * {length}", f"hi * {length}"

    def _open_loops(self, axes: list[int]) -> None:
        for axis in axes:
            (start, stop), name = self._bounds(axis), f"i{axis}"
            self.lines.add(f"for {name} in range({start}, {stop}):".replace("(0, ", "("))
            self.variables[axis] = name

    def _open_blocks(self, axis: int, block: int, name: str, count: str) -> str:
        """Opens a loop over blocks, and gives the text for the length of one."""
        start, stop = self._bounds(axis)
        self.lines.add(f"for {name} in range({start}, {stop}, {block}):")
        self.variables[axis] = name
        if self._is_multiple(axis, block):
            return str(block)
        self.lines.add(f"{count} = min({stop} - {name}, {block})")
        return count

    def _total_dtype(self, statement: Statement) -> DType:
        dtype, leader = statement.target.buffer.dtype, self.leader
        within_row = (
            self.nest.row_length if n == leader.row else leader.shape[n] for n in leader.reduced
        )
        terms = size_of(within_row)
        lanes = self.nest.width if self.nest.vector in leader.reduced else 1
        unbounded = not isinstance(terms, int) and not statement.joins_parts
        long = unbounded or typical(terms) > LONGEST_FLOAT32_SUM * lanes
        return (
            np.dtype(np.float64)
            if long and statement.fold == "add" and dtype.kind == "f"
            else dtype
        )
