"""Shapes the loops of a kernel: joins axes that run on in memory, and picks the vector axis."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from graphjit.ir import Extent, Shape, size_of
from graphjit.ir.extents import ceil_div, typical
from graphjit.ir.loops import (
    Apply,
    Buffer,
    Expression,
    Index,
    Inside,
    Kernel,
    Load,
    Scalar,
    Statement,
    subexpressions,
)
from graphjit.ir.machine import Machine

GATHER_COST, SCATTER_COST = 3, 5  # instructions for each lane
ACROSS_LANES_COST = 10
FAR_ELEMENTS = 1 << 16
WORTH_TWO_BODIES = 1 << 13  # loop steps; each body takes time to compile
LONG_FOLD = 1 << 13  # elements; enough to repay more accumulators where vectors are narrow
SHORT_LOOP, SHORT_ROW = 4, 64  # elements
HEAVY_BODY = 60  # instructions; such a loop waits on its own results unless vectors interleave
LIGHT_BODY = 12  # instructions; such a loop waits on its accumulators unless it has several


@dataclass(frozen=True)
class Nest:
    kernel: Kernel
    row_length: Extent  # the steps along the row axis that make one row, once axes are joined
    vector: int | None  # the axis along which lanes run
    width: int
    skips_masks: bool = False  # whether it repays a second body, for vectors clear of every edge
    has_ragged_rows: bool = False  # a tile's, short and ending inside a vector whose mask is slow

    @property
    def unrolled(self) -> int | None:
        """The last axis of a large scalar map, if it is too short to repay a loop."""
        leader = self.kernel.leader
        if self.vector is not None or leader.fold or typical(size_of(leader.shape)) < FAR_ELEMENTS:
            return None
        last, extent = len(leader.shape) - 1, leader.shape[-1]
        is_light = sum(each.cost() for each in self.kernel.body) <= LIGHT_BODY
        is_short = isinstance(extent, int) and extent <= SHORT_LOOP
        return last if is_light and is_short and last != leader.row else None

    def edges(self, open_axes: Collection[int]) -> list[Inside]:
        """The bounds that cut across vectors, and that the loops over these axes settle."""
        assert self.vector is not None
        bounds = dict.fromkeys(x for x in _terms(self.kernel) if isinstance(x, Inside))
        return [
            x
            for x in bounds
            if x.index.steps[self.vector] == 1
            and not x.index.lookups
            and all(step == 0 or axis in open_axes for axis, step in enumerate(x.index.steps))
        ]


def join_axes(kernel: Kernel) -> tuple[Kernel, Extent]:
    """The kernel with as few loops as can be, and the steps along its row axis that make a row."""
    row_length: Extent = 1
    for axis in reversed(range(len(kernel.leader.shape) - 1)):
        if _runs_on(kernel, axis):
            if kernel.leader.row == axis:
                row_length = kernel.leader.shape[axis + 1]
            body, epilogue = (
                [_joined(x, axis) for x in part] for part in (kernel.body, kernel.epilogue)
            )
            kernel = Kernel(body, epilogue, kernel.unstored)
    return kernel, row_length


def shape_loops(kernel: Kernel, machine: Machine) -> Nest:
    kernel, row_length = join_axes(kernel)
    leader, lanes = kernel.leader, _lanes(kernel, machine)
    if leader.tile:
        vector, width = leader.tile.columns, _dividing(leader.tile.width, 2 * lanes)
    else:
        axes = [axis for axis in reversed(range(len(leader.shape))) if axis not in leader.ordered]
        if (best := min([*axes, None], key=lambda axis: _cost(kernel, axis, lanes))) is None:
            return Nest(kernel, row_length, None, 1)
        vector, width = best, _width(kernel, best, lanes, machine.registers)
    if machine.has("avx512bw"):
        return Nest(kernel, row_length, vector, width)
    skips_masks = _is_mostly_whole_vectors(kernel, vector, width)
    return Nest(kernel, row_length, vector, width, skips_masks, _has_ragged_rows(leader, width))


def _has_ragged_rows(leader: Statement, width: int) -> bool:
    if not (leader.tile and leader.tile.overlaps):
        return False
    length = typical(leader.shape[leader.tile.columns])
    return length <= SHORT_ROW and length % width != 0


def _is_mostly_whole_vectors(kernel: Kernel, axis: int, width: int) -> bool:
    shape = kernel.leader.shape
    is_long = typical(shape[axis]) >= 4 * width and typical(size_of(shape)) >= WORTH_TWO_BODIES
    return is_long or is_heavy_stream(kernel, axis)


def is_heavy_stream(kernel: Kernel, axis: int) -> bool:
    leader = kernel.leader
    extent = leader.shape[axis]
    long = not isinstance(extent, int) or extent >= FAR_ELEMENTS
    return long and sum(each.cost() for each in kernel.body) >= HEAVY_BODY


def _terms(kernel: Kernel) -> list[Expression]:
    roots = (root for each in kernel.statements for root in (each.target, each.value))
    return [term for root in roots for term in subexpressions(root)]


def _indices(kernel: Kernel) -> list[Index]:
    terms = (x for x in _terms(kernel) if not (isinstance(x, Load) and x.buffer in kernel.unstored))
    return [term.index for term in terms if not isinstance(term, Apply | Scalar)]


def _runs_on(kernel: Kernel, axis: int) -> bool:
    """Whether one step along `axis` is, for every index, a whole pass along the next."""
    leader, inner = kernel.leader, axis + 1
    if inner == leader.row or (leader.tile and leader.tile.columns in (axis, inner)):
        return False
    if any((axis in axes) != (inner in axes) for axes in (leader.reduced, leader.ordered)):
        return False
    return all(x.steps[axis] == x.steps[inner] * leader.shape[inner] for x in _indices(kernel))


def _joined(statement: Statement, axis: int) -> Statement:
    def moved(old: int) -> int:
        return old - (old > axis)

    def without(steps: Shape) -> Shape:
        return (*steps[:axis], *steps[axis + 1 :])

    shape, tile = statement.shape, statement.tile
    shape = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
    return replace(
        statement.reindexed(shape, without),
        reduced=tuple(dict.fromkeys(map(moved, statement.reduced))),
        ordered=tuple(dict.fromkeys(map(moved, statement.ordered))),
        row=None if statement.row is None else moved(statement.row),
        tile=tile and replace(tile, rows=moved(tile.rows), columns=moved(tile.columns)),
    )


def _lanes(kernel: Kernel, machine: Machine) -> int:
    """Set by the widest float, or failing that by the widest value stored."""
    buffers: list[Buffer] = [x.buffer for x in _terms(kernel) if isinstance(x, Load)]
    dtypes = [buffer.dtype for buffer in buffers if buffer.role != "status"]
    dtypes = [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes
    return min(map(machine.lanes, dtypes), default=machine.vector_bytes // 4)


def _cost(kernel: Kernel, axis: int | None, lanes: int) -> float:
    """Instructions for each point of the loops, with lanes along `axis`."""
    leader = kernel.leader
    folded = max(1, typical(size_of(leader.shape[n] for n in leader.reduced)))
    body, epilogue = (sum(x.cost() for x in part) for part in (kernel.body, kernel.epilogue))
    if axis is None:
        return body + epilogue / folded
    extent = max(1, typical(leader.shape[axis]))
    filled = extent / ceil_div(extent, lanes)
    cost = body / filled
    cost += (epilogue + ACROSS_LANES_COST if axis in leader.reduced else epilogue / filled) / folded
    for each in kernel.statements:
        once = folded if each in kernel.epilogue else 1
        for access in (*each.loads, each.target):
            if access.buffer not in kernel.unstored and is_scattered(access.index, axis):
                stores = access is each.target
                cost += (SCATTER_COST if stores else GATHER_COST) / (
                    folded if stores and each.fold else once
                )
    return cost


def is_scattered(index: Index, axis: int) -> bool:
    return moves_lookup(index, axis) or index.steps[axis] not in (0, 1)


def moves_lookup(index: Index, axis: int) -> bool:
    looked_up = (term for value, _ in index.lookups for term in subexpressions(value))
    return any(x.index.steps[axis] != 0 for x in looked_up if not isinstance(x, Apply | Scalar))


def _width(kernel: Kernel, axis: int, lanes: int, registers: int) -> int:
    """Several registers wide, which unrolls the loop, unless that would leave lanes idle."""
    leader = kernel.leader
    light = leader.fold and sum(each.cost() for each in kernel.body) <= LIGHT_BODY
    heavy = is_heavy_stream(kernel, axis)
    extent = leader.shape[axis]
    long = registers < 32 and typical(extent) >= LONG_FOLD
    width = lanes * (4 if heavy or (light and (axis not in leader.reduced or long)) else 2)
    if not isinstance(extent, int) or axis == leader.row:
        return width
    while width > 2 and (
        width >= 2 * extent or (width > lanes and -extent % width >= lanes > extent // 8)
    ):
        width //= 2
    return width


def _dividing(number: int, limit: int) -> int:
    """The largest power of two, up to `limit`, that divides `number`."""
    return min(number & -number, limit)
