"""What defines an op, and `apply`, through which every op is made."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.arrays import as_array
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph, get_default_graph, graph_of
from graphjit.graph.shapes import Sizes, TensorShape, show_sizes
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.graph.values import EagerTensor

# A fixed dtype, the name of a type variable or of a dtype attr, or None for anything.
TypeRule: TypeAlias = DType | str | None
DEFINITIONS: dict[str, OpDef] = {}


def same_shape(x: Tensor, *others: Tensor, **attrs: Any) -> Sizes:
    """The shape rule of an op whose output is shaped as its first input."""
    return x.sizes


def no_gradient(op: Operation, *grads: Any) -> tuple[()]:
    """The gradient of an op through which none flows."""
    return ()


@dataclass(eq=False)
class OpDef:
    """One type of op. docs/adding-ops.md explains the fields with examples."""

    type: str
    _: KW_ONLY
    # By TF's names. "*values" is a list, and "&ref" a variable that the op may write.
    inputs: Mapping[str, TypeRule] = field(default_factory=dict)
    dtypes: Mapping[str, frozenset[DType]] = field(default_factory=dict)  # by type variable
    output: TypeRule = "T"
    # For any number of outputs but one: their types, or `outputs(*inputs, **attrs)` for them.
    outputs: Sequence[TypeRule] | Callable[..., Sequence[DType]] | None = None
    shape: Callable[..., Any] = same_shape  # shape(*inputs, **attrs)
    lower: Callable[..., Any] | None = None  # lower(ctx, *nodes, **attrs)
    host: Callable[..., Any] | None = None  # host(ctx, *arrays, **attrs), in place of `lower`
    gradient: Callable[..., Any] | None = None  # gradient(op, *grads)
    takes_slices: bool = False  # its gradient can be given IndexedSlices
    takes_none: bool = False  # its gradient is given None, not zeros, for an unused output
    takes_wanted: bool = False  # its gradient is told the inputs whose gradients are `wanted`
    stateful: bool = False  # its outputs do not follow from its inputs alone
    collective: bool = False  # other processes run it too, so these ops keep their order
    takes_absent: bool = False  # is lowered with None for an input that has no value

    def __post_init__(self) -> None:
        DEFINITIONS[self.type] = self

    def __call__(self, *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
        if (graph := get_default_graph()).eager:
            return graph.execute(self, inputs, attrs)[0]
        return apply(self, inputs, attrs, name).outputs[0]

    def many(self, *inputs: Any, name: str | None = None, **attrs: Any) -> list[Tensor]:
        if (graph := get_default_graph()).eager:
            return list(graph.execute(self, inputs, attrs))
        return list(apply(self, inputs, attrs, name).outputs)

    def operation(self, *inputs: Any, name: str | None = None, **attrs: Any) -> Operation:
        """In eager mode the op has run, and there is None to give."""
        if (graph := get_default_graph()).eager:
            graph.execute(self, inputs, attrs)
            return None  # type: ignore[return-value]
        return apply(self, inputs, attrs, name)

    @cached_property
    def references(self) -> tuple[int, ...]:
        """The positions of the inputs that are variables. They come before any list."""
        return tuple(index for index, name in enumerate(self.inputs) if name[0] == "&")

    @cached_property
    def _fixed_slots(self) -> list[tuple[str, TypeRule]]:
        return [(name, rule) for name, rule in self.inputs.items() if name[0] != "*"]

    def slots(self, count: int) -> list[tuple[str, TypeRule]]:
        """The name and type of each of `count` inputs. Lists share the surplus equally."""
        fixed = self._fixed_slots
        lists = len(self.inputs) - len(fixed)
        if not lists:
            return fixed
        slots = []
        for name, rule in self.inputs.items():
            names = [f"{name[1:]}_{n}" for n in range((count - len(fixed)) // lists)]
            slots += [(each, rule) for each in (names if name[0] == "*" else [name])]
        return slots

    def all_attrs(self, op: Operation) -> dict[str, Any]:
        """The attrs of `op`, with the type variables that its inputs bind."""
        pairs = zip(self.slots(len(op.inputs)), op.inputs, strict=True)
        bound = {rule: x.dtype.base_dtype for (_, rule), x in pairs if isinstance(rule, str)}
        return {**bound, **op.attrs}

    def listed(self, results: Any) -> list[Any]:
        """What `shape`, `lower` or `host` returned, as one item for each output."""
        return [results] if self.outputs is None else list(results) if self.outputs else []


def apply(
    definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None = None
) -> Operation:
    """Converts and checks the inputs, works out the outputs' types and shapes, and adds the op."""
    graph = graph_of(inputs)
    if graph is not get_default_graph():
        with graph.as_default():
            return apply(definition, inputs, attrs, name)
    scope = graph.scope_for(name or definition.type)
    tensors, bound = convert_inputs(definition, inputs, attrs, graph, scope)
    op = Operation(graph, definition, scope[:-1], tensors, attrs)
    rules = [definition.output] if definition.outputs is None else definition.outputs
    try:
        types = rules(*tensors, **attrs) if callable(rules) else rules
        shapes = definition.listed(definition.shape(*tensors, **attrs)) if types else []
    except ValueError as error:
        given = ", ".join(show_sizes(x.sizes) for x in tensors)
        raise ValueError(f"{op.type} '{op.name}' with input shapes {given}: {error}") from None
    for index, (rule, shape) in enumerate(zip(types, shapes, strict=True)):
        dtype = rule if isinstance(rule, DType) else bound[rule]
        if definition.references and rule == "T" and not index:  # an update gives its variable
            dtype = dtype._as_ref
        op.outputs.append(Tensor(op, index, dtype, _checked_sizes(shape, op)))
    graph.add(op)
    return op


def _checked_sizes(shape: Any, op: Operation) -> Sizes:
    if shape is None or isinstance(shape, TensorShape):
        return None if shape is None else shape.sizes
    for size in shape:
        if size is not None and (type(size) is not int or size < 0):
            try:
                return TensorShape(shape).sizes
            except ValueError as error:
                raise ValueError(f"{op.type} '{op.name}': {error}") from None
    return tuple(shape)


def convert_inputs(
    definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], graph: Graph, scope: str
) -> tuple[tuple[Tensor, ...], dict[Any, DType]]:
    """The inputs as tensors, and the dtype of each type variable."""
    slots = definition.slots(len(inputs))
    bound: dict[Any, DType] = {k: v for k, v in attrs.items() if type(v) is DType} if attrs else {}
    for (_, rule), value in zip(slots, inputs, strict=True):
        if type(rule) is str and isinstance(value, Operand):
            bound.setdefault(rule, value.dtype.base_dtype)
    tensors = []
    for (name, rule), value in zip(slots, inputs, strict=True):
        wanted = rule if isinstance(rule, DType) else bound.get(rule)
        if name[0] == "&":
            value = _as_reference(value, definition)
        elif isinstance(value, Operand):
            value = value._as_tensor()
        else:
            hint = dtypes.int32 if definition.dtypes.get(str(rule)) == dtypes.INDICES else None
            value = _convert_input(value, wanted, hint, scope, name)
        dtype = value.dtype.base_dtype
        if value.graph is not graph:
            raise ValueError(f"{value!r} must be from the same graph as the op's other inputs")
        if wanted is None and rule is not None:
            bound[rule] = dtype
        elif wanted is not None and dtype is not wanted:
            raise TypeError(
                f"Input '{name}' of {definition.type} '{scope[:-1]}' has type {dtype.name}, "
                f"which does not match {wanted.name}"
            )
        tensors.append(value)
    for variable, allowed in definition.dtypes.items():
        if variable in bound and bound[variable] not in allowed:
            names = ", ".join(sorted(dtype.name for dtype in allowed))
            raise TypeError(
                f"{definition.type} '{scope[:-1]}' does not take {bound[variable].name} "
                f"for {variable}; it takes {names}"
            )
    return tuple(tensors), bound


def _convert_input(
    value: Any, dtype: DType | None, hint: DType | None, scope: str, name: str
) -> Tensor:
    scopes = get_default_graph().scopes
    outer, scopes.prefix = scopes.prefix, scope
    try:
        return convert_to_tensor(value, dtype, name, None if hasattr(value, "dtype") else hint)
    except TypeError as error:
        raise TypeError(f"Input '{name}' of '{scope[:-1]}': {error}") from None
    finally:
        scopes.prefix = outer


def _as_reference(value: Any, definition: OpDef) -> Tensor:
    tensor = value._as_graph_element() if hasattr(value, "_as_graph_element") else value
    if not (
        isinstance(tensor, Operand) and (tensor.dtype._is_ref_dtype or tensor.variable is tensor)
    ):
        raise TypeError(f"{definition.type} needs a tf.Variable, not {value!r}")
    return tensor  # type: ignore[return-value]


def _lower_constant(ctx: Any, *, value: ir.Array, dtype: DType) -> ir.Node:
    if value.size > 1 and not any(value.strides):
        return ir.full(value.shape, value.flat[0], value.dtype)
    return ir.constant(value)


Const = OpDef(
    "Const", output="dtype", shape=lambda *, value, dtype: value.shape, lower=_lower_constant
)


def constant_of(array: ir.Array, dtype: DType | None = None, name: str | None = None) -> Tensor:
    """A Const op that takes `array` as its own."""
    array.flags.writeable = False
    dtype = dtype or dtypes.as_dtype(array.dtype)
    if get_default_graph().eager:
        return EagerTensor(array, dtype)
    return Const(value=array, dtype=dtype, name=name)


def _capture(tensor: EagerTensor, graph: Graph) -> Tensor:
    """The constant that stands for an eager tensor in `graph`."""
    captures = graph.memo("captures")
    if tensor not in captures:
        with graph.control_dependencies(None):
            captures[tensor] = constant_of(tensor.detach(), tensor.dtype)
    constant: Tensor = captures[tensor]
    return constant


EagerTensor._capture = _capture  # type: ignore[assignment]


def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """`value` as a Tensor: a variable, an array, a number, or nested lists of any of them."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    if isinstance(value, Operand):
        if dtype is not None and value.dtype.base_dtype is not dtype:
            raise ValueError(f"Cannot convert {value!r} to a tensor of type {dtype.name}")
        return value._as_tensor()
    if isinstance(value, TensorShape) and not value.is_fully_defined():
        raise ValueError(f"Cannot convert a partially known TensorShape {value} to a Tensor")
    if isinstance(value, list | tuple) and (inner := _first_operand(value)) is not None:
        return _pack(value, dtype or inner.dtype.base_dtype, name or "packed")
    hint = preferred_dtype or dtype_hint
    if dtype is None and hint is not None:
        try:
            hint = dtypes.as_dtype(hint).base_dtype
            array = as_array(value, hint)
            if not hint.is_integer or np.array_equal(array, value):
                return constant_of(array, hint, name)
        except TypeError:
            pass
    if isinstance(value, TensorShape) and dtype is None:
        dtype = dtypes.int32 if not value.sizes else None
    return constant_of(as_array(value, dtype), dtype, name)


def _first_operand(values: Sequence[Any]) -> Operand | None:
    if not any(issubclass(kind, Operand | list | tuple) for kind in set(map(type, values))):
        return None
    for value in values:
        found = _first_operand(value) if isinstance(value, list | tuple) else value
        if isinstance(found, Operand):
            return found
    return None


def _pack(values: Sequence[Any], dtype: DType, name: str) -> Tensor:
    graph = graph_of([_first_operand(values)])
    with graph.as_default(), graph.name_scope(name) as scope:
        items = [
            value if isinstance(value, Operand) else convert_to_tensor(value, dtype, str(index))
            for index, value in enumerate(values)
        ]
        packed = DEFINITIONS["Pack"](*items, axis=0, name=scope)
    if packed.dtype is not dtype:
        raise TypeError(f"Cannot convert a list of {packed.dtype.name} tensors to {dtype.name}")
    return packed
