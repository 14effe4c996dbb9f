"""Cuts the rows of a chain into blocks, once the sizes of a run are known.

A grain is the rows behind one partial result. It never depends on the number of threads, so
neither do the results. A chunk is the grains that one thread takes through the chain at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from graphjit import ir
from graphjit.ir import Extent, Sizes
from graphjit.ir.machine import TRIPS_IN_A_CALL
from graphjit.runtime.layout import FRACTION_BITS

if TYPE_CHECKING:
    from graphjit.ir.loops import Buffer, Statement
    from graphjit.passes.memory import MemoryPlan
    from graphjit.passes.schedule import Chain

# Work is counted in instructions on one element: about 100,000 of them take a microsecond.
WORK_FOR_A_THREAD = 300_000
CACHE_BYTES = 256 << 10  # what a chunk may touch and still stay in a core's own cache
MOST_GRAINS_FOR_THREADS = 16
MOST_GRAINS = LONGEST_GRAIN = 4096  # together they keep float32 sums short
JOINING_COST = 64  # for an element of a partial result: eight times what it takes to write and read
VECTOR_ROWS, HEAVY_ROW = 32, 1 << 16  # vectors may run across rows of less work than that
ONE = 1 << FRACTION_BITS


class Demands(NamedTuple):
    """What a chain asks of the machine."""

    rows: Extent
    work: Extent
    moving_bytes: Extent  # of the buffers that it passes through, row by row
    fixed_bytes: Extent  # of those that each chunk reads whole, such as weights
    partial_elements: Extent


@dataclass(frozen=True)
class Blocks:
    rows: int
    grain: int  # in rows, and like `chunk` with a fraction, so that threads get equal shares
    chunk: int  # in grains
    threads: int
    work: int

    @property
    def grains(self) -> int:
        return ir.ceil_div(self.rows * ONE, self.grain)

    @property
    def chunks(self) -> int:
        return ir.ceil_div(self.grains * ONE, self.chunk)

    @property
    def longest_chunk(self) -> int:
        """In rows."""
        return min(self.rows, ir.ceil_div(ir.ceil_div(self.chunk, ONE) * self.grain, ONE))


def demands_of(chain: Chain, memory: MemoryPlan) -> Demands:
    work: list[Extent] = []
    moving: dict[Buffer, Extent] = {}
    fixed: dict[Buffer, Extent] = {}
    partial: list[Extent] = []
    for kernel in chain.kernels:
        leader = kernel.leader
        trips = TRIPS_IN_A_CALL if kernel.repeats_while else 1
        work += [_points(x, ()) * x.cost() * _slowness(x) * trips for x in kernel.body]
        work += [_points(each, leader.reduced) * each.cost() for each in kernel.epilogue]
        partial += [each.target.buffer.size for each in kernel.body if each.parts is not None]
        # Narrow strips only hurt.
        by_columns = (leader.tile or leader.ordered) and _is_cut_by_columns(leader)
        for access in kernel.accesses():
            buffer = access.buffer.storage
            if buffer not in memory.row_strides and not access.index.lookups and not by_columns:
                moves = leader.row is None or access.index.steps[leader.row] != 0
                (moving if moves else fixed)[buffer] = buffer.size * buffer.dtype.itemsize
    scratch = sum(slot[0].size * slot[0].dtype.itemsize for slot in memory.scratch.get(chain, ()))
    rows = 1 if chain.rows is None else chain.rows
    return Demands(
        rows, sum(work), sum(moving.values()) + scratch, sum(fixed.values()), sum(partial)
    )


def _points(statement: Statement, without: tuple[int, ...]) -> Extent:
    """Counts the idle lanes of a short last axis too."""
    shape = [extent for axis, extent in enumerate(statement.shape) if axis not in without]
    axis = statement.tile.columns if statement.tile and not without else len(shape) - 1
    if len(shape) > 1 and isinstance(shape[axis], int):
        shape[axis] += -shape[axis] % 8
    return ir.size_of(shape) * (1 if shape else 16)


def _is_cut_by_columns(statement: Statement) -> bool:
    return statement.row == (statement.tile.columns if statement.tile else len(statement.shape) - 1)


def _slowness(statement: Statement) -> int:
    """A transposition shuffles its vectors, and a scan along its last axis has none."""
    if len(statement.shape) > 1 and len(statement.shape) - 1 in statement.ordered:
        return 8
    return 2 if statement.tile and not statement.fold else 1


def cut(demands: Demands, sizes: Sizes, threads: int) -> Blocks:
    rows, work, moving, fixed, partial = (ir.resolve(extent, sizes) for extent in demands)
    # Reading the weights again for each chunk must cost less than the chunk's own rows.
    for_cache = max(1, ir.ceil_div(moving, max(CACHE_BYTES, 4 * fixed)))
    for_threads = max(1, work // WORK_FOR_A_THREAD)
    threads = max(1, min(threads, for_threads, rows))
    grains = chunks = ir.ceil_div(for_cache, threads) * threads
    if partial:
        wanted = max(for_cache, min(for_threads, MOST_GRAINS_FOR_THREADS))
        affordable = min(wanted, max(1, work // (partial * JOINING_COST)))
        power_of_two = 1 << (affordable.bit_length() - 1)  # so that threads get equal shares
        grains = max(power_of_two, min(for_threads, 2), ir.ceil_div(rows, LONGEST_GRAIN))
    grain = _share(rows, min(grains, MOST_GRAINS))
    if grain >= 8 * VECTOR_ROWS * ONE and work < rows * HEAVY_ROW:
        grain += -grain % (VECTOR_ROWS * ONE)
    grains = ir.ceil_div(rows * ONE, grain)
    return Blocks(rows, grain, _share(grains, chunks), min(threads, grains), work)


def _share(whole: int, parts: int) -> int:
    return max(ONE, ir.ceil_div(whole * ONE, parts))
