"""Chooses what a kernel asks to have in cache before it needs it."""

from __future__ import annotations

from collections.abc import Iterator

from graphjit.codegen.nest import FAR_ELEMENTS, SHORT_ROW, Nest, is_heavy_stream, moves_lookup
from graphjit.ir import size_of
from graphjit.ir.extents import ceil_div, strides_of, typical
from graphjit.ir.loops import Buffer, Kernel, Load, Statement, subexpressions

DISTANCE = 1024  # along a stream, in elements
ROWS_AHEAD, PIECES_AHEAD = 8, 2  # enough to hide the latency of memory
UNCACHED_TABLE = 1 << 18  # elements


def has_far_panels(product: Statement, operand: Load) -> bool:
    assert product.tile
    several = typical(product.shape[product.tile.columns]) > product.tile.width
    return several and product.parts is None and _is_far(operand.buffer)


def has_far_strips(product: Statement, operand: Load) -> bool:
    """Whether each step of the sum reads a few rows' factors from another distant line."""
    assert product.tile
    across = operand.index.steps[product.tile.rows] == 1
    return across and product.parts is None and _is_far(operand.buffer)


def streams(nest: Nest) -> list[Load]:
    """Accesses that run on in memory. The CPU's look-ahead stops at pages and lags in long work."""
    kernel, leader, vector = nest.kernel, nest.kernel.leader, nest.vector
    if leader.tile:
        accesses = kernel.accesses()[2:] if leader.fold else []
        accesses = [x for x in accesses if x.index.steps[leader.tile.rows] != 0]
    elif vector is not None and is_heavy_stream(kernel, vector):
        accesses = _loads(kernel)
    elif vector in leader.reduced and _folds_long_rows(leader):
        dense = (x for x in _loads(kernel) if x.index.steps == strides_of(leader.shape))
        accesses = [x for x in dense if x.buffer.storage.role != "temporary"]
    else:
        return []
    far = {
        x.buffer.storage: x
        for x in accesses
        if x.index.steps[vector or 0] == 1 and not x.index.lookups and _is_far(x.buffer)
    }
    return [x for x in far.values() if x.buffer not in kernel.unstored]


def later_rows(nest: Nest) -> Iterator[tuple[Load, int, int]]:
    """Loads that jump between distant rows, each with an axis and the steps to go along it."""
    leader, vector = nest.kernel.leader, nest.vector
    if vector is None:
        return
    written = {each.target.buffer.storage for each in nest.kernel.statements}
    for load in _loads(nest.kernel):
        if typical(load.buffer.size) < UNCACHED_TABLE or load.index.steps[vector] != 1:
            continue
        terms = [x for value, _ in load.index.lookups for x in subexpressions(value)]
        axes = [axis for axis in range(len(leader.shape)) if moves_lookup(load.index, axis)]
        indices_exist = not any(isinstance(x, Load) and x.buffer.storage in written for x in terms)
        if axes and vector not in axes and indices_exist:
            rows_in_a_step = max(1, typical(size_of(leader.shape[axis] for axis in axes[1:])))
            yield load, axes[0], ceil_div(ROWS_AHEAD, rows_in_a_step)
        elif not terms and leader.row == vector:  # a thread has only a piece of each row
            yield from ((load, n, PIECES_AHEAD) for n in leader.ordered if load.index.steps[n] != 0)


def _loads(kernel: Kernel) -> list[Load]:
    return list(dict.fromkeys(load for each in kernel.body for load in each.loads))


def _folds_long_rows(statement: Statement) -> bool:
    last = len(statement.shape) - 1
    return statement.reduced == (last,) and typical(statement.shape[last]) >= SHORT_ROW


def _is_far(buffer: Buffer) -> bool:
    """Whether it may lie outside the core's own cache."""
    size = buffer.storage.size
    if not isinstance(size, int):
        return buffer.storage.role != "temporary" or typical(size) >= FAR_ELEMENTS
    return size >= FAR_ELEMENTS
