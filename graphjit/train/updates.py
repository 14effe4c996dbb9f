"""Applies an update rule to a variable and its slots: whole, or in the rows that a gradient has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from graphjit import ir
from graphjit.graph.dtypes import INDICES
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.basic import ensure_shape, group
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.state import assign, scatter_update
from graphjit.ops.variables import Variable


def _lower_row_totals(ctx: Context, values: ir.Node, indices: ir.Node, table: ir.Node) -> ir.Node:
    if indices.rank != 1 or not ir.equal_shapes(values.shape, indices.shape + table.shape[1:]):
        shapes = [ir.show_shape(x.shape) for x in (values, indices, table)]
        raise ir.ShapeError("values {} and indices {} are not rows of a table {}".format(*shapes))
    # Each index writes its place into a scratch table, so equal ones read back the same place. The
    # table is kept between runs and never cleared: neither sorting nor a pass over it is needed.
    rows = int(table.shape[0])
    scratch = ctx.state(f"places of {rows}", lambda: np.zeros(rows, np.int32))
    scratch = ir.scatter(None, scratch, ir.iota(indices.shape[0]), indices)
    ctx.set_state(f"places of {rows}", scratch)
    places = ir.gather(scratch, indices)
    totals = ir.scatter("add", ir.full(values.shape, 0, values.dtype), values, places)
    return ir.gather(totals, places)


# For each row of `values`, the sum of all the rows that have its index.
RowTotals = OpDef(
    "RowTotals",
    inputs={"values": "T", "indices": "Tindices", "table": "T"},
    dtypes={"Tindices": INDICES},
    lower=_lower_row_totals,
    stateful=True,
)
# A read as an update makes it: it sees the writes of earlier ops, ordered or not. So two
# optimizers that share a variable both take their step, as TF's fused update ops do.
CurrentValue = OpDef(
    "CurrentValue", inputs={"&ref": "dtype"}, output="dtype", lower=lambda ctx, ref: ref
)

Rule = Callable[..., Sequence[Tensor]]


def update_all(rule: Rule, grad: Tensor, variables: Sequence[Variable]) -> Operation:
    """`variables` are the one that is trained, then its slots."""
    x, *slots = map(CurrentValue, variables)
    grad = grad if grad.sizes == x.sizes else ensure_shape(grad, x.sizes)
    return group(*map(assign, variables, rule(x, grad, *slots)))


def update_rows(rule: Rule, grad: IndexedSlices, variables: Sequence[Variable]) -> Operation:
    """A repeated row is given its total gradient each time, so each write of it is the same."""
    tables = list(map(CurrentValue, variables))
    x, *slots = (array.gather(table, grad.indices) for table in tables)
    values = rule(x, RowTotals(grad.values, grad.indices, tables[0]), *slots)
    pairs = zip(variables, values, strict=True)
    return group(*(scatter_update(variable, grad.indices, rows) for variable, rows in pairs))
