"""Chooses the register tile of a contraction, by counting the cycles of its inner loop."""

from __future__ import annotations

from functools import lru_cache
from itertools import product
from typing import TypeAlias

from graphjit.ir import Extent
from graphjit.ir.extents import ceil_div, typical
from graphjit.ir.machine import Machine
from graphjit.ir.node import DType

Sizes: TypeAlias = tuple[int, ...]  # the full size, and perhaps a smaller one for the edge

SUMS_IN_FLIGHT = 8  # enough to hide the latency of the multiply-add
LONG_SUM = 96  # terms. The CPU overlaps shorter ones
MOST_VECTORS = 6
EDGE_PRICE = 1.03  # a size for the edge takes time to compile, so it must save this much


def choose_sizes(
    rows: Extent | None,
    columns: Extent,
    terms: Extent,
    dtype: DType,
    machine: Machine,
    is_masked: bool,
) -> tuple[Sizes, Sizes]:
    """The heights and the widths. An extent that is None or symbolic may have any edge."""
    lanes = machine.lanes(dtype)
    vectors = ceil_div(columns, lanes) if isinstance(columns, int) else None
    if rows == 1:  # it waits on memory, so it takes as much of each far row as it can
        return (1,), (min(vectors or MOST_VECTORS, MOST_VECTORS) * lanes,)
    # A mask takes a register, and so does a product that is not fused with its sum.
    registers = machine.registers - (is_masked or dtype.kind != "f" or not machine.has("fma"))
    heights, widths = _best(rows if isinstance(rows, int) else None, vectors, registers)
    if not isinstance(rows, int):
        # A long sum waits on the multiply-add, and then a few rows take no longer than one.
        few = SUMS_IN_FLIGHT // widths[0] if typical(terms) >= LONG_SUM else 1
        heights += (few if few < heights[0] else 1,)
    return heights, tuple(width * lanes for width in widths)


@lru_cache(maxsize=1024)
def _best(rows: int | None, vectors: int | None, registers: int) -> tuple[Sizes, Sizes]:
    def cycles(cuts: tuple[dict[int, float], dict[int, float]]) -> float:
        total = sum(
            down * across * (1 + max(height * width, height + width + 1, SUMS_IN_FLIGHT))
            for (height, down), (width, across) in product(*(cut.items() for cut in cuts))
        )
        return total * EDGE_PRICE ** sum(map(len, cuts))

    heights, widths = min(
        (
            cuts
            for width in range(1, MOST_VECTORS + 1)
            for height in range(3, SUMS_IN_FLIGHT + 1)
            if (height + 1) * width + 1 <= registers
            for cuts in product(_cuts(rows, height), _cuts(vectors, width))
        ),
        key=cycles,
    )
    return tuple(heights), tuple(widths)


def _cuts(extent: int | None, size: int) -> list[dict[int, float]]:
    """The ways to cover an axis: for each, the number of blocks of each size."""
    if extent is None:
        return [{size: 1 / size}]
    whole, rest = divmod(extent, size)
    padded: dict[int, float] = {size: whole + bool(rest)}
    return [padded, {size: whole, rest: 1}] if whole and rest else [padded]
