"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.scopes import (
    GraphKeys,
    add_to_collection,
    get_collection,
    init_scope,
    name_scope,
)
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import math
from graphjit.ops.basic import group
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.initializers import zeros_initializer
from graphjit.ops.state import assign, assign_add, assign_sub
from graphjit.ops.variable_scopes import (
    first_unused,
    get_variable,
    get_variable_scope,
    variable_scope,
)
from graphjit.ops.variables import Variable
from graphjit.train import slots

__all__ = ["ExponentialMovingAverage"]


@composite("AssignMovingAvg")
def assign_moving_average(
    variable: Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Tensor:
    """Moves `variable` towards `value`. `zero_debias` corrects for its having started at zero."""
    weight = math.cast(convert_to_tensor(1.0 - decay, name="decay"), variable.dtype.base_dtype)
    if not zero_debias:
        return assign_sub(variable, (variable - value) * weight, name=name)
    with variable_scope(variable.op.name):
        biased, steps = (
            _counter("biased", variable.shape, variable),
            _counter("local_step", [], variable),
        )
    average = assign_sub(biased, (biased - value) * weight)
    return assign(variable, average / (1 - (1 - weight) ** assign_add(steps, 1)), name=name)


def _counter(name: str, shape: Any, like: Variable) -> Any:
    """A variable of zeros. Each update of one average gets its own, unless the scope reuses."""
    scope = get_variable_scope()
    taken = {x.op.name for x in scope.global_variables() if not scope.reuse}
    name = first_unused(name, lambda each: scope.full_name(each) in taken)
    return get_variable(name, shape, like.dtype, zeros_initializer(), trainable=False)


class ExponentialMovingAverage:
    """Keeps a shadow variable for each variable or tensor that it is applied to."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = name
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self._averages: dict[Any, Variable] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """The op that updates the averages. A variable's starts at its value, a tensor's at 0."""
        items = (
            get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else list(var_list)
        )
        updates = []
        for x in items:
            if x not in self._averages:
                self._averages[x] = self._shadow(x)
        with name_scope(self.name) as scope:
            decay = convert_to_tensor(self._decay, dtypes.float32, "decay")
            if self._num_updates is not None:
                count = math.cast(self._num_updates, dtypes.float32, name="num_updates")
                decay = math.minimum(decay, (1 + count) / (10 + count))
            for x in items:
                debias = self._zero_debias and not isinstance(x, Variable)
                value = x.read_value() if isinstance(x, Variable) else x
                updates.append(assign_moving_average(self._averages[x], value, decay, debias))
            return group(*updates, name=scope)

    def _shadow(self, x: Any) -> Variable:
        if not x.dtype.is_floating:
            raise TypeError(f"Only floats can be averaged, not {x!r}")
        if not isinstance(x, Variable):
            return slots.filled_slot(x, 0, self.name)
        add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
        with init_scope():
            return slots.create_slot(x, x.initialized_value(), self.name)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the average of `var` has, or would have."""
        if var in self._averages:
            return self._averages[var].op.name
        return str(var.graph.unique_name(f"{var.op.name}/{self.name}", mark_as_used=False))

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Any] | None = None
    ) -> dict[str, Variable]:
        """For a Saver that loads each averaged variable from its average, and the rest as is."""
        if moving_avg_variables is None:
            keys = GraphKeys.TRAINABLE_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES
            moving_avg_variables = [x for key in keys for x in get_collection(key)]
        averaged = {x: self.average_name(x) for x in moving_avg_variables}
        others = (x for x in get_collection(GraphKeys.GLOBAL_VARIABLES) if x not in averaged)
        return {x.op.name: x for x in others} | {name: x for x, name in averaged.items()}
