"""The base class of optimizers, with the hooks that users' subclasses override."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from graphjit.eager.tape import GradientTape
from graphjit.eager.variables import all_or_nothing
from graphjit.graph import nest
from graphjit.graph.dtypes import FLOATS, DType
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys, control_dependencies, init_scope, name_scope
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import group
from graphjit.ops.gradients import gradients
from graphjit.ops.slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from graphjit.ops.state import assign, assign_add
from graphjit.ops.variables import Variable
from graphjit.train import slots

__all__ = ["Optimizer"]


class Optimizer:
    """A subclass defines `_apply_dense`, and may define `_apply_sparse` and the other hooks."""

    # Every gradient is taken at the variables' values from before the step, whichever is chosen.
    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name")
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[Variable, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Graph | None], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """The op that takes one step downhill, and adds 1 to `global_step`."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """A (gradient, variable) pair for each variable. An unused one has the gradient None."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"`gate_gradients` is one of Optimizer.GATE_*, not {gate_gradients!r}")
        if callable(loss) or get_default_graph().eager:
            return _by_tape(loss, var_list, grad_loss)
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        trainable = loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        variables = trainable if var_list is None else nest.flatten(var_list)
        if not variables:
            raise ValueError("No variables to optimize.")
        grads = gradients(loss, variables, grad_loss, aggregation_method=aggregation_method)
        pairs = list(zip(grads, variables, strict=True))
        self._assert_valid_dtypes(variable for grad, variable in pairs if grad is not None)
        return pairs

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        """The op that updates each variable by its gradient, and then adds 1 to `global_step`."""
        pairs = _usable(list(grads_and_vars))
        graph = pairs[0][1].graph
        with graph.as_default():
            with init_scope():
                self._create_slots([variable for _, variable in pairs])
            step = all_or_nothing(lambda: self._take_step(pairs, global_step, name))
        op = graph.operation_of(step)
        graph.add_to_collection(GraphKeys.TRAIN_OP, op)
        return op

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The optimizer's own variables in the default graph, by name."""
        every = chain(self._non_slot_dict.values(), *(x.values() for x in self._slots.values()))
        own = (variable for variable in every if variable.graph is get_default_graph())
        return sorted(own, key=lambda variable: variable.name)

    def _take_step(self, pairs: list[Any], global_step: Any, name: str | None) -> Any:
        with name_scope(name, self._name) as scope:
            self._prepare()
            updates = [self._update(grad, variable) for grad, variable in pairs]
            if global_step is None:
                return self._finish(updates, scope)
            with control_dependencies([self._finish(updates, "update")]):
                return assign_add(global_step, 1, name=scope)

    def _update(self, grad: Tensor | IndexedSlices, var: Variable) -> Any:
        with name_scope(f"update_{var.op.name}"):
            if isinstance(grad, IndexedSlices):
                if var.constraint is not None:
                    raise RuntimeError(f"{var!r} has a constraint, so its gradient must be dense")
                return self._apply_sparse_duplicate_indices(grad, var)
            update = self._apply_dense(grad, var)
            if var.constraint is None:
                return update
            with control_dependencies([update]):
                return assign(var, var.constraint(var.read_value()))

    # Hooks

    def _valid_dtypes(self) -> set[DType]:
        return set(FLOATS)

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        """Makes the optimizer's own variables."""

    def _prepare(self) -> None:
        """Makes the tensors that all updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._resource_apply_dense(grad, var)

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_dense")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        indices, places = array.unique(grad.indices)
        values = math.unsorted_segment_sum(grad.values, places, array.size(indices))
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """Is given each row once."""
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_sparse")

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return group(*update_ops, name=name_scope)

    # Tools for subclasses

    def _slot_dict(self, slot_name: str) -> dict[Variable, Variable]:
        return self._slots.setdefault(slot_name, {})

    def _filled_slot(self, var: Variable, value: float, slot_name: str, op_name: str) -> Variable:
        named = self._slot_dict(slot_name)
        if var not in named:
            named[var] = slots.filled_slot(var, value, op_name)
        return named[var]

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._get_or_make_slot_with_initializer(var, val, None, None, slot_name, op_name)

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        named = self._slot_dict(slot_name)
        if var not in named:
            named[var] = slots.create_slot(var, initializer, op_name, shape, dtype)
        return named[var]

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Variable
    ) -> Variable:
        key = name, _home(colocate_with.graph)
        if key not in self._non_slot_dict:
            self._non_slot_dict[key] = Variable(initial_value, name=name, trainable=False)
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable | None:
        return self._non_slot_dict.get((name, _home(graph or get_default_graph())))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _assert_valid_dtypes(self, tensors: Iterable[Operand]) -> None:
        for tensor in tensors:
            if tensor.dtype.base_dtype not in self._valid_dtypes():
                raise ValueError(f"{self._name} cannot optimize {tensor!r}: it is not a float")


def _home(graph: Graph) -> Graph | None:
    """Eager variables are shared by eager code and every tf.function."""
    return None if graph.eager or graph.tracing else graph


def _by_tape(loss: Any, var_list: Any, grad_loss: Any) -> list[tuple[Any, Variable]]:
    if not callable(loss):
        raise RuntimeError("In eager mode, `loss` must be a function of no arguments")
    with GradientTape() as tape:
        tape.watch([] if var_list is None else var_list)
        value = loss()
    variables = tape.watched_variables() if var_list is None else nest.flatten(var_list)
    return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))


def _usable(pairs: list[Any]) -> list[tuple[Tensor | IndexedSlices, Variable]]:
    """The pairs that have a gradient."""
    usable = [(grad, variable) for grad, variable in pairs if grad is not None]
    if not usable:
        raise ValueError(
            f"No gradients provided for any variable of {[x.name for _, x in pairs]}. "
            "Does the loss depend on them only through ops that have no gradient?"
        )
    for _, variable in usable:
        if not isinstance(variable, Variable):
            raise NotImplementedError(f"Only a tf.Variable can be updated, not {variable!r}")
    return [(convert_to_tensor_or_indexed_slices(grad), variable) for grad, variable in usable]
