"""The two register tiles: a block of a contraction, and a block of a transposition.

Each fills a small row-major buffer on the stack, which the kernel's epilogue then reads.
"""

from __future__ import annotations

from graphjit.codegen.arithmetic import fma, minimum
from graphjit.codegen.lanes import Lanes, Pointer, builder, builtin, constant, machine, repeat
from graphjit.codegen.memory import (
    all_lanes,
    first_lanes,
    load,
    prefetch,
    prefetch_line,
    read,
    store,
)

# So few rows are done one at a time, though that is bound by the latency of the multiply-add.
FEW_ROWS = 2


@builtin
def product_tile(
    tile: Pointer,
    height: int,
    width: int,
    rows: Lanes,
    columns: Lanes,
    a: Pointer,
    row_step: Lanes,
    b: Pointer,
    prefetches: int,
    ahead: Lanes,
    *loops: Lanes,
) -> None:
    """`tile[r, c] = sum(a[r * row_step + ...] * b[c + ...])` for `rows` by `columns` elements.

    `loops` holds three numbers for each summed axis: its extent, and its steps in `a` and `b`.
    If it `prefetches`, each step also asks for the line that lies `ahead` of its own in `b`.
    """
    lanes = min(width, machine().lanes(tile.dtype))
    masks = [first_lanes(columns - first, lanes) for first in range(0, width, lanes)]

    def accumulate(
        starts: list[Pointer], b: Pointer, loops: tuple[Lanes, ...], sums: list[Lanes]
    ) -> list[Lanes]:
        if loops:
            extent, a_step, b_step = loops[:3]

            def trip(k: Lanes, sums: list[Lanes]) -> list[Lanes]:
                moved = k * a_step
                return accumulate([row + moved for row in starts], b + k * b_step, loops[3:], sums)

            return repeat(extent, sums, trip)
        if prefetches:
            prefetch_line(b + ahead, level=2)
        vectors = [load(b, n * lanes, mask) for n, mask in enumerate(masks)]
        factors = (read(row, 0).widened(lanes) for row in starts)
        previous = iter(sums)
        return [fma(factor, vector, next(previous)) for factor in factors for vector in vectors]

    def fill(target: Pointer, starts: list[Pointer]) -> list[Lanes]:
        zeros = [constant(0, tile.dtype).widened(lanes)] * (len(starts) * len(masks))
        for n, total in enumerate(accumulate(starts, b, loops, zeros)):
            store(target, n * lanes, total, all_lanes(lanes))
        return []

    with builder().if_else((rows > FEW_ROWS).value, likely=True) as (many, few):
        with many:  # past the edge, the last row is computed again and never read
            fill(tile, [a + minimum(rows - 1, row) * row_step for row in range(height)])
        with few:
            repeat(rows, [], lambda row, _: fill(tile + row * width, [a + row * row_step]))


@builtin
def transposed_tile(
    tile: Pointer,
    side: int,
    width: int,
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
        store(tile, row * width, vector, all_lanes(side))
