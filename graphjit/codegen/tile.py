"""The two register tiles: a block of a contraction, and a block of a transposition.

Each fills a small row-major buffer on the stack, which the kernel's epilogue then reads.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphjit.codegen.arithmetic import fma, minimum
from graphjit.codegen.lanes import (
    Lanes,
    Operand,
    Pointer,
    builder,
    builtin,
    constant,
    machine,
    out_of_line,
    repeat,
)
from graphjit.codegen.memory import (
    all_lanes,
    first_lanes,
    load,
    prefetch,
    prefetch_line,
    read,
    store,
)
from graphjit.ir.machine import CACHE_LINE

# So few rows are done one at a time, though that is bound by the latency of the multiply-add.
FEW_ROWS = 2


@builtin
@out_of_line
def product_tile(
    tile: Pointer,
    sizes: str,
    rows: Lanes,
    columns: Lanes,
    a: Pointer,
    row_step: Lanes,
    b: Pointer,
    prefetches: str,
    ahead: Lanes,
    *loops: Lanes,
) -> None:
    """`tile[r, c] = sum(a[r * row_step + ...] * b[c + ...])` for `rows` by `columns` elements.

    `sizes` lists the heights and widths that get code of their own, as in "6,2 x 64,16". The first
    are the tile's, and the second serve its edges. A height of 1 is repeated for a few rows.
    If `sizes` ends in "overlapping", no load is masked: a vector that would pass the last column
    starts earlier, perhaps before `b` and `tile`, and its first sums are made twice or not used.
    `loops` holds three numbers for each summed axis: its extent, and its steps in `a` and `b`.
    For the operands named in `prefetches`, each step also asks for a line that a later tile needs:
    the next in `a`, and the one that lies `ahead` of its own in `b`.

    In line, it would share the registers with the epilogue's constants, and spill one of its sums.
    """
    sizes, overlapping, _ = sizes.partition("overlapping")
    heights, widths = ([int(n) for n in side.split(",")] for side in sizes.split("x"))
    lanes = machine().lanes(tile.dtype)

    def accumulate(
        starts: list[Pointer],
        b: Pointer,
        vectors: list[tuple[Operand, Lanes]],
        loops: tuple[Lanes, ...],
        sums: list[Lanes],
    ) -> list[Lanes]:
        if loops:
            extent, a_step, b_step = loops[:3]

            def trip(k: Lanes, sums: list[Lanes]) -> list[Lanes]:
                moved = k * a_step
                following = [row + moved for row in starts]
                return accumulate(following, b + k * b_step, vectors, loops[3:], sums)

            return repeat(extent, sums, trip)
        if "a" in prefetches:
            prefetch_line(starts[0] + CACHE_LINE // a.dtype.itemsize + heights[0], level=2)
        if "b" in prefetches:
            prefetch_line(b + ahead, level=2)
        loaded = [load(b, first, mask) for first, mask in vectors]
        factors = (read(row, 0).widened(lanes) for row in starts)
        previous = iter(sums)
        return [fma(factor, vector, next(previous)) for factor in factors for vector in loaded]

    def start_and_mask(first: int) -> tuple[Operand, Lanes]:
        if overlapping:
            return minimum(columns - lanes, first), all_lanes(lanes)
        return first, first_lanes(columns - first, lanes)

    def fill(target: Pointer, starts: list[Pointer], width: int) -> list[Lanes]:
        vectors = [start_and_mask(first) for first in range(0, width, lanes)]
        zeros = [constant(0, tile.dtype).widened(lanes)] * (len(starts) * len(vectors))
        for n, total in enumerate(accumulate(starts, b, vectors, loops, zeros)):
            row, vector = divmod(n, len(vectors))
            store(target + row * widths[0], vectors[vector][0], total, all_lanes(lanes))
        return []

    for height in _smallest_that_holds(rows, heights):
        # Where the rows run out early, the last is computed again and never read.
        starts = [a + minimum(rows - 1, row) * row_step for row in range(height)]
        if height > 1:
            for width in _smallest_that_holds(columns, widths):
                fill(tile, starts, width)
        else:
            repeat(rows, [], lambda r, _: fill(tile + r * widths[0], [a + r * row_step], widths[0]))


def _smallest_that_holds(count: Lanes, sizes: list[int]) -> Iterator[int]:
    """Yields each size inside the branch that is taken when it is the one to use."""
    if len(sizes) == 1:
        yield sizes[0]
        return
    edge = FEW_ROWS if sizes[1] == 1 else sizes[1]
    with builder().if_else((count > edge).value, likely=True) as branches:
        for branch, size in zip(branches, sizes, strict=True):
            with branch:
                yield size


@builtin
def transposed_tile(
    tile: Pointer,
    side: int,
    rows: Lanes,
    columns: Lanes,
    source: Pointer,
    column_step: Lanes,
) -> None:
    """`tile[r, c] = source[r + c * column_step]` for `rows` by `columns` elements of a square."""
    mask = first_lanes(rows, side)
    vectors = [load(source, minimum(columns - 1, c) * column_step, mask) for c in range(side)]
    for c in range(side):  # the next tile along lies in other lines, far from these
        prefetch(source + (side + c) * column_step, side)
    half = side // 2
    low = [lane for n in range(half) for lane in (n, side + n)]
    high = [lane + half for lane in low]
    for _ in range(side.bit_length() - 1):  # each round of interleaving rotates an index bit
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [x.shuffle(picks, y) for x, y in pairs for picks in (low, high)]
    for row, vector in enumerate(vectors):
        store(tile, row * side, vector, all_lanes(side))
