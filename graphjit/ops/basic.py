"""The ops that compute nothing: constants, placeholders, identities and groups."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from graphjit import ir
from graphjit.graph import nest
from graphjit.graph.arrays import as_array
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.graph import get_default_graph, graph_of
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import Sizes, TensorShape, as_sizes, compatible, merge_sizes, show_sizes
from graphjit.graph.tensor import CompositeTensor, Operand, Operation, Tensor
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, constant_of, convert_to_tensor, no_gradient
from graphjit.ops.slices import IndexedSlices

__all__ = [
    "constant",
    "convert_to_tensor",
    "ensure_shape",
    "group",
    "identity",
    "identity_n",
    "is_tensor",
    "no_op",
    "placeholder",
    "placeholder_with_default",
    "stop_gradient",
    "tuple",
]


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A fixed value. If it has too few elements for `shape`, the last one fills the rest."""
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    try:
        array = as_array(value, dtype)
    except NotImplementedError:
        raise TypeError(f"A constant cannot hold {value!r}; use tf.convert_to_tensor") from None
    if shape is not None:
        wanted = builtins.tuple(map(int, TensorShape(shape)))
        if verify_shape and array.shape != wanted:
            raise TypeError(f"Expected a value of shape {wanted}, but got shape {array.shape}")
        array = filled(array.ravel(), wanted)
    return constant_of(array, dtype, name)


def filled(items: ir.Array, shape: Sequence[int]) -> ir.Array:
    missing = math.prod(shape) - items.size
    if items.size == 1:
        return np.broadcast_to(items.reshape(()), shape)
    if missing < 0:
        raise ValueError(f"Too many elements provided: {items.size} for shape {shape}")
    if not items.size:
        return np.full(shape, b"" if items.dtype == object else 0, items.dtype)
    return np.concatenate([items, items[-1:].repeat(missing)]).reshape(shape)


def _unfed(ctx: Context, *, dtype: DType, shape: Sizes) -> NoReturn:
    raise ctx.error(
        f"You must feed a value for placeholder tensor '{ctx.op.name}' "
        f"with dtype {dtype.name} and shape {show_sizes(shape)}"
    )


def _passed_on(ctx: Context, x: ir.Node, **attrs: Any) -> ir.Node:
    return x


def _same_gradient(op: Operation, *grads: Any) -> Any:
    return grads


def _default_shape(x: Tensor, *, shape: Sizes) -> Sizes:
    merge_sizes(x.sizes, shape)
    return shape


def _lower_ensure_shape(ctx: Context, x: ir.Node, *, shape: Sizes) -> ir.Node:
    if shape is not None:
        same_rank = compatible((None,) * x.rank, shape)
        pairs = zip(x.shape, shape, strict=True)
        if not (same_rank and all(size is None or ir.equal(n, size) for n, size in pairs)):
            raise ir.ShapeError(f"shape {ir.show_shape(x.shape)} is not {show_sizes(shape)}")
    return x


Placeholder = OpDef(
    "Placeholder", output="dtype", shape=lambda *, dtype, shape: shape, lower=_unfed, stateful=True
)
PlaceholderWithDefault = OpDef(
    "PlaceholderWithDefault",
    inputs={"input": "dtype"},
    output="dtype",
    shape=_default_shape,
    lower=_passed_on,
    gradient=_same_gradient,
    stateful=True,
)
Identity = OpDef(
    "Identity", inputs={"input": "T"}, lower=_passed_on, gradient=_same_gradient, takes_slices=True
)
IdentityN = OpDef(
    "IdentityN",
    inputs={"*input": None},
    outputs=lambda *inputs: [x.dtype.base_dtype for x in inputs],
    shape=lambda *inputs: [x.sizes for x in inputs],
    lower=lambda ctx, *nodes: nodes,
    gradient=_same_gradient,
    takes_slices=True,
)
StopGradient = OpDef("StopGradient", inputs={"input": "T"}, lower=_passed_on, gradient=no_gradient)
EnsureShape = OpDef(
    "EnsureShape",
    inputs={"input": "T"},
    shape=lambda x, *, shape: merge_sizes(x.sizes, shape),
    lower=_lower_ensure_shape,
    gradient=_same_gradient,
)
NoOp = OpDef("NoOp", outputs=(), lower=lambda ctx: ())


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value each run must feed."""
    if get_default_graph().eager:
        raise RuntimeError("tf.placeholder() is not compatible with eager execution")
    return Placeholder(dtype=as_dtype(dtype).base_dtype, shape=_declared(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return PlaceholderWithDefault(input, shape=_declared(shape), name=name)


def _declared(shape: Any) -> Sizes:
    if isinstance(shape, Operand):
        raise TypeError(f"A static shape cannot be a tensor: {shape!r}")
    return as_sizes(shape)


def identity(input: Any, name: str | None = None) -> Tensor:
    return Identity(input, name=name)


def identity_n(input: Iterable[Any], name: str | None = None) -> list[Tensor]:
    return IdentityN.many(*input, name=name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return StopGradient(input, name=name)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x` with a static shape that each run checks."""
    return EnsureShape(x, shape=_declared(shape), name=name)


def is_tensor(x: Any) -> bool:
    return isinstance(x, Operand | CompositeTensor)


def no_op(name: str | None = None) -> Operation:
    return NoOp.operation(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that runs all of `inputs`, which may be nested."""
    items = nest.flatten(inputs)
    graph = graph_of(items)
    with graph.as_default(), graph.control_dependencies(items):
        return no_op(name or "group_deps")


def tuple(
    tensors: Sequence[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None
) -> list[Any]:
    """The same tensors, each available only once all of them, and `control_inputs`, are."""
    with name_scope(name, "tuple", tensors):
        items = [
            x if x is None or isinstance(x, Operation | IndexedSlices) else convert_to_tensor(x)
            for x in tensors
        ]
        gating = [x for x in (*items, *(control_inputs or ())) if x is not None]
        if not gating:
            raise ValueError("tf.tuple needs at least one tensor")
        gate = group(gating)
        return [None if x is None else with_dependencies([gate], x) for x in items]


def with_dependencies(dependencies: Iterable[Any], output: Any, name: str | None = None) -> Any:
    """`output`, available only after `dependencies` have run."""
    name = name or "control_dependency"
    with graph_of([output]).control_dependencies(dependencies):
        if isinstance(output, IndexedSlices):
            return IndexedSlices(identity(output.values, name), output.indices, output.dense_shape)
        return group(output, name=name) if isinstance(output, Operation) else identity(output, name)
