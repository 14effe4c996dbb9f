"""Applies an update rule to a variable and its slots: whole, or in the rows that a gradient has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import ensure_shape, group
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.state import CurrentValue, RowTotals, assign, scatter_update
from graphjit.ops.variables import Variable

Rule = Callable[..., Sequence[Tensor]]


def current_value(variable: Variable) -> Tensor:
    """Eagerly every read is current, and a plain one copies nothing."""
    return variable.read_value() if variable.graph.eager else CurrentValue(variable)


def _row_totals(grad: IndexedSlices, variable: Variable) -> Tensor:
    if not variable.graph.eager:
        return RowTotals(grad.values, grad.indices, CurrentValue(variable))
    _, places = array.unique(grad.indices)  # an eager op could not keep its scratch table
    return array.gather(math.unsorted_segment_sum(grad.values, places, array.size(places)), places)


def update_all(rule: Rule, grad: Tensor, variables: Sequence[Variable]) -> Operation:
    """`variables` are the one that is trained, then its slots."""
    x, *slots = map(current_value, variables)
    grad = grad if grad.sizes == x.sizes else ensure_shape(grad, x.sizes)
    return group(*map(assign, variables, rule(x, grad, *slots)))


def update_rows(rule: Rule, grad: IndexedSlices, variables: Sequence[Variable]) -> Operation:
    """A repeated row is given its total gradient each time, so each write of it is the same."""
    x, *slots = (array.gather(current_value(variable), grad.indices) for variable in variables)
    pairs = zip(variables, rule(x, _row_totals(grad, variables[0]), *slots), strict=True)
    return group(*(scatter_update(variable, grad.indices, rows) for variable, rows in pairs))
