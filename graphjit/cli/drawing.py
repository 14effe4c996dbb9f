"""Lays a directed acyclic graph out in rows, from the top down."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

MOST_IN_A_ROW = 3  # and one more that has no input
# A longer edge gets no lane of its own: in a deep network, every activation would need one.
LONGEST_ROUTE = 8
MARGIN, GAP, LANE_GAP, ROW_GAP = 20, 18, 9, 40
SWEEPS = 6


@dataclass(eq=False)
class Box:
    """With no width, it is where an edge crosses a row."""

    width: float = 0
    height: float = 0
    row: int = 0
    middle: float = 0
    top: float = 0
    floor: float = 0  # the bottom of its row
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)

    @property
    def left(self) -> float:
        return self.middle - self.width / 2


Edge = tuple[Box, Box]


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    routes: dict[Edge, list[Box]]  # the rows that each edge crosses; a very long one is left out


def lay_out(boxes: Sequence[Box], edges: Sequence[Edge]) -> Drawing:
    """Sets the boxes' places. Every edge must lead to a later box."""
    _choose_rows(boxes, edges)
    lanes: dict[tuple[Box, int], Box] = {}  # the edges from one box share theirs
    routes: dict[Edge, list[Box]] = {}
    for source, target in edges:
        if target.row - source.row <= LONGEST_ROUTE:
            crossed = range(source.row + 1, target.row)
            route = routes[source, target] = [
                lanes.setdefault((source, row), Box(row=row)) for row in crossed
            ]
            for upper, lower in zip([source, *route], [*route, target], strict=True):
                upper.below.append(lower)
                lower.above.append(upper)
    every = [*boxes, *lanes.values()]
    rows: list[list[Box]] = [[] for _ in range(max((box.row for box in every), default=0) + 1)]
    for box in every:
        rows[box.row].append(box)
    width = max(sum(box.width + (GAP if box.width else LANE_GAP) for box in row) for row in rows)
    for box in every:
        box.middle = width / 2

    for sweep in range(2 * SWEEPS):
        downward = sweep % 2 == 0
        for row in rows if downward else reversed(rows):
            _place_row(row, {box: _wish(box, downward, sweep >= SWEEPS) for box in row}, width)
    shift, top = MARGIN - min((box.left for box in every), default=0), float(MARGIN)
    for row in filter(None, rows):
        height = max(box.height for box in row)
        for box in row:
            box.middle, box.top, box.floor = box.middle + shift, top, top + height
        top += height + ROW_GAP
    right = max((box.left + box.width for box in every), default=0)
    return Drawing(right + MARGIN, top - ROW_GAP + MARGIN, routes)


def _choose_rows(boxes: Sequence[Box], edges: Sequence[Edge]) -> None:
    """As high as there is room for, except that a box with no input sinks to its first reader."""
    sources, targets = defaultdict(list), defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
        targets[source].append(target)
    filled: Counter[int] = Counter()
    for box in boxes:
        if sources[box] or not targets[box]:
            box.row = max((source.row + 1 for source in sources[box]), default=0)
            while filled[box.row] >= MOST_IN_A_ROW:
                box.row += 1
            filled[box.row] += 1
    for box in boxes:
        if targets[box] and not sources[box]:
            box.row = min(target.row for target in targets[box]) - 1
            while box.row and filled[box.row] > MOST_IN_A_ROW:
                box.row -= 1
            filled[box.row] += 1


def _wish(box: Box, downward: bool, both_ways: bool) -> float:
    neighbours = box.above + box.below if both_ways else box.above if downward else box.below
    return fmean(each.middle for each in neighbours) if neighbours else box.middle


def _place_row(row: list[Box], wishes: dict[Box, float], width: float) -> None:
    """As near to their wishes as they can be without overlap, by pooling the boxes that collide."""
    row.sort(key=wishes.__getitem__)
    offsets = [0.0]
    for left, right in pairwise(row):
        gap = GAP if left.width or right.width else LANE_GAP
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + gap)
    pools: list[tuple[float, int]] = []  # the mean of what its boxes wish for, and their number
    for box, offset in zip(row, offsets, strict=False):
        mean, count = wishes[box] - offset, 1
        while pools and pools[-1][0] > mean:
            other, others = pools.pop()
            mean, count = (mean * count + other * others) / (count + others), count + others
        pools.append((mean, count))
    means = (mean for mean, count in pools for _ in range(count))
    for box, offset, mean in zip(row, offsets, means, strict=False):
        lowest, highest = row[0].width / 2, width - row[-1].width / 2 - offsets[-1]
        box.middle = max(min(mean, highest), lowest) + offset
