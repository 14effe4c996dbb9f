"""tf.Variable, and the collections of variables."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.graph import Graph, get_default_graph, graph_of
from graphjit.graph.scopes import GraphKeys, get_collection, name_scope
from graphjit.graph.shapes import as_sizes, merge_sizes
from graphjit.graph.tensor import Operand, Operation, Tensor, session_for
from graphjit.ops import array, state
from graphjit.ops.basic import constant, group, identity
from graphjit.ops.context import Context
from graphjit.ops.control import Merge, cond
from graphjit.ops.definition import OpDef, apply, convert_to_tensor
from graphjit.ops.slices import IndexedSlices

__all__ = [
    "Variable",
    "VariableAggregation",
    "VariableSynchronization",
    "all_variables",
    "assert_variables_initialized",
    "global_variables",
    "global_variables_initializer",
    "initialize_all_variables",
    "initialize_local_variables",
    "initialize_variables",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "moving_average_variables",
    "report_uninitialized_variables",
    "trainable_variables",
    "variable_creator_scope",
    "variables_initializer",
]

VariableSynchronization = enum.Enum(
    "VariableSynchronization", "AUTO NONE ON_WRITE ON_READ", start=0
)
VariableAggregation = enum.Enum("VariableAggregation", "NONE SUM MEAN ONLY_FIRST_REPLICA", start=0)
_numbers = itertools.count()


def _scatter_method(scatter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(
        self: Variable, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"`sparse_delta` must be an IndexedSlices, not {sparse_delta!r}")
        return scatter(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    return method


class Variable(Operand):
    """A tensor whose value each session keeps from one run to the next."""

    _eager_class: ClassVar[type[Variable]]  # made instead in eager mode, and in a tf.function

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__new__(cls)
        if not (creators := get_default_graph().scopes.creators):
            return _blank()
        arguments = inspect.signature(cls.__init__).bind(None, *args, **kwargs)
        arguments.apply_defaults()
        del arguments.arguments["self"]
        create: Callable[..., Any] = _plain_creator
        for creator in creators:
            create = functools.partial(creator, create)
        return create(**arguments.arguments)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[Any] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if "number" in vars(self):  # a creator has made it already
            return
        if variable_def is not None:
            raise NotImplementedError("tf.Variable does not take a `variable_def`")
        if initial_value is None:
            raise ValueError("`initial_value` must be specified")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"`constraint` must be a callable, not {constraint!r}")
        if not isinstance(collections, list | tuple | set | None):
            raise ValueError(f"`collections` must be a list, tuple or set, not {collections!r}")
        if trainable is None:
            trainable = synchronization is not VariableSynchronization.ON_READ
        self.trainable, self.constraint = trainable, constraint
        self.synchronization, self.aggregation = synchronization, aggregation
        self.number = next(_numbers)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else [*collections]
        keys += [GraphKeys.TRAINABLE_VARIABLES] * bool(trainable)
        self._create(initial_value, name, dtype, shape, validate_shape, keys)
        self.dtype = self.dtype.base_dtype if use_resource else self.dtype

    def _create(
        self, value: Any, name: Any, dtype: Any, shape: Any, validate_shape: bool, keys: list[Any]
    ) -> None:
        self.graph = graph = graph_of([value])
        with graph.init_scope(), name_scope(name, "Variable", [self]) as scope:
            self._build(value, dtype, shape, validate_shape, scope)
        self.dtype = self._variable.dtype
        graph.add_to_collections(keys, self)

    def _build(self, value: Any, dtype: Any, shape: Any, validate_shape: bool, scope: str) -> None:
        if callable(value):
            with name_scope("Initializer"):
                value = convert_to_tensor(value(), dtype, "initial_value")
        self.initial_value = initial = convert_to_tensor(value, dtype, "initial_value")
        if initial.op.branch is not None or initial.op.loop is not None:
            raise ValueError(
                f"The initial value of variable '{scope[:-1]}' was made inside a cond or a loop. "
                "Pass a function that makes it"
            )
        if shape is not None:
            self.sizes = as_sizes(shape)
        elif validate_shape and not initial.shape.is_fully_defined():
            raise ValueError(f"`initial_value` must have a fully known shape: {initial}")
        else:
            self.sizes = initial.sizes if validate_shape else None
        self._variable = state.VariableV2(
            dtype=initial.dtype.base_dtype, shape=self.sizes, name=scope
        )
        self._guarded_value = _through_initialized_values(initial)
        self.initializer = state.assign(self._variable, self._guarded_value, validate_shape).op
        self._snapshot = identity(self._variable, name="read")
        self._claim_tensors()

    def _claim_tensors(self) -> None:
        self._variable.variable = self._snapshot.variable = self
        _guarded(self.graph).update({self._variable: self, self._snapshot: self})

    @staticmethod
    def _around(reference: Tensor, initializer: Operation, snapshot: Tensor) -> Variable:
        """The variable whose ops these are, in a graph that was imported."""
        self = object.__new__(Variable)
        self.trainable, self.constraint, self.number = False, None, next(_numbers)
        self.synchronization = VariableSynchronization.AUTO
        self.aggregation = VariableAggregation.NONE
        self.graph, self.dtype, self.sizes = reference.graph, reference.dtype, reference.sizes
        self._variable, self.initializer, self._snapshot = reference, initializer, snapshot
        self.initial_value = self._guarded_value = initializer.inputs[1]
        self._claim_tensors()
        return self

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def device(self) -> str:
        return self._variable.device

    def _as_graph_element(self) -> Tensor:
        return self._variable

    def _as_tensor(self) -> Tensor:
        # A read that waits for other ops is a tensor of its own, so gradients see the same value.
        scopes = self.graph.scopes
        return self.read_value() if scopes.controls or scopes.observers else self._snapshot

    def value(self) -> Tensor:
        return self._as_tensor()

    def read_value(self) -> Tensor:
        """The value after the ops that the current control dependencies name."""
        return identity(self._variable, name="read")

    def initialized_value(self) -> Tensor:
        """The value if there is one, else the initial value: for initialising other variables."""
        with self.graph.as_default(), self.graph.init_scope():
            ready = state.is_variable_initialized(self)
            value: Tensor = cond(ready, self.read_value, lambda: self._guarded_value)
        value.sizes = self.sizes
        return value

    def set_shape(self, shape: Any) -> None:
        self.sizes = merge_sizes(self.sizes, as_sizes(shape))
        self._variable.sizes = self._snapshot.sizes = self.sizes

    def eval(self, session: Any = None) -> Any:
        return self._variable.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Sets the value in a session, adding no op to the graph."""
        session = session_for(self._variable, session)
        session.run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(
        self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        assigned = state.assign(self, value, None, use_locking, name)
        return assigned if read_value else assigned.op

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        assigned = state.assign_add(self, delta, use_locking, name)
        return assigned if read_value else assigned.op

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        assigned = state.assign_sub(self, delta, use_locking, name)
        return assigned if read_value else assigned.op

    scatter_update = _scatter_method(state.scatter_update)
    scatter_add = _scatter_method(state.scatter_add)
    scatter_sub = _scatter_method(state.scatter_sub)
    scatter_mul = _scatter_method(state.scatter_mul)
    scatter_div = _scatter_method(state.scatter_div)
    scatter_min = _scatter_method(state.scatter_min)
    scatter_max = _scatter_method(state.scatter_max)

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return state.scatter_nd_update(self, indices, updates, name=name)

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return state.scatter_nd_add(self, indices, updates, name=name)

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return state.scatter_nd_sub(self, indices, updates, name=name)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return array.gather(self, indices, name=name)

    def count_up_to(self, limit: int) -> Tensor:
        return state.count_up_to(self, limit)

    def __getitem__(self, key: Any) -> Tensor:
        """A slice, whose `assign` method writes to that part of the variable."""
        sliced = self._as_tensor()[key]
        if sliced.op.type == "StridedSlice":
            vars(sliced)["assign"] = functools.partial(state.assign_slice, sliced)
        return sliced

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


def _blank() -> Variable:
    graph = get_default_graph()
    return object.__new__(Variable._eager_class if graph.eager or graph.tracing else Variable)


def _plain_creator(**arguments: Any) -> Variable:
    Variable.__init__(variable := _blank(), **arguments)
    return variable


def variable_creator_scope(variable_creator: Callable[..., Any]) -> AbstractContextManager[None]:
    """Has `variable_creator(next_creator, **arguments)` make each variable, the innermost first."""
    scopes = get_default_graph().scopes
    return scopes.set(creators=(*scopes.creators, variable_creator))


def _guarded(graph: Graph) -> dict[Tensor, Tensor | Variable]:
    """What takes the place of each tensor in an initial value. A variable's is made on demand."""
    return graph.memo("guarded values")


def _through_initialized_values(value: Tensor) -> Tensor:
    """`value`, reading each variable through its `initialized_value()`.

    One run can then initialise a variable and those whose initial values depend on it.
    """
    table = _guarded(value.graph)

    def pending(x: Tensor) -> list[Tensor]:
        settled = x in table or x.op.definition in (Merge, state.IsVariableInitialized)
        return [] if settled or x.op.definition.references else list(x.op.inputs)

    def guarded(x: Tensor) -> Tensor:
        found = table.get(x, x)
        if isinstance(found, Variable):
            found = table[x] = found.initialized_value()
        return found

    for x in ir.postorder([value], pending):
        inputs = tuple(map(guarded, pending(x)))
        if inputs and inputs != x.op.inputs:
            copy = apply(x.op.definition, inputs, x.op.attrs, x.op.name.rpartition("/")[2])
            table.update(zip(x.op.outputs, copy.outputs, strict=True))
        elif inputs:
            table[x] = x
    return guarded(value)


def global_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


all_variables = global_variables
initialize_variables = variables_initializer
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer


def _lower_uninitialized_names(ctx: Context, *values: ir.Node | None) -> ir.Node:
    pairs = zip(ctx.op.inputs, values, strict=True)
    return ir.constant([x.op.name.encode() for x, value in pairs if value is None], np.object_)


UninitializedVariables = OpDef(
    "UninitializedVariables",
    inputs={"*refs": None},
    output=dtypes.string,
    shape=lambda *refs: (None,),
    lower=_lower_uninitialized_names,
    stateful=True,
    takes_absent=True,
)


def report_uninitialized_variables(
    var_list: Sequence[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value yet."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    return UninitializedVariables(*(variable._variable for variable in variables), name=name)


def assert_variables_initialized(var_list: Sequence[Variable] | None = None) -> Tensor | None:
    """The variables' ranks, which raises FailedPreconditionError if one has no value."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    if not variables:
        return None
    with get_default_graph().control_dependencies([v.read_value() for v in variables]):
        return constant([variable.rank or 0 for variable in variables])
