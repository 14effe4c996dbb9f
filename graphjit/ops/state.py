"""The ops that hold, assign and partly update variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import FailedPreconditionError, OutOfRangeError
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, NUMBERS, REALS
from graphjit.graph.shapes import Sizes, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.graph.values import Valued
from graphjit.ops import array
from graphjit.ops.axes import check_range, positions
from graphjit.ops.basic import Identity
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient

__all__ = [
    "assign",
    "assign_add",
    "assign_sub",
    "count_up_to",
    "is_variable_initialized",
    "scatter_add",
    "scatter_div",
    "scatter_max",
    "scatter_min",
    "scatter_mul",
    "scatter_nd_add",
    "scatter_nd_sub",
    "scatter_nd_update",
    "scatter_sub",
    "scatter_update",
]

# It has no lowering: the session puts the right version of the variable in its place.
VariableV2 = OpDef(
    "VariableV2",
    outputs=lambda *, dtype, shape: [dtype._as_ref],
    shape=lambda *, dtype, shape: [shape],
    stateful=True,
)


def is_snapshot(op: Operation) -> bool:
    """Whether `op` is a variable's own `read`, which stands for it wherever it is used."""
    source = op.inputs[0].op if op.definition is Identity else op
    return source.definition is VariableV2 and op.name == source.name + "/read"


RESTORING = "AssignFromCheckpoint"  # names an initializer that takes the place of the first


def is_initializer(op: Operation) -> bool:
    scope, _, name = op.name.rpartition("/")
    is_named_so = name in ("Assign", RESTORING)
    return op.definition is Assign and is_named_so and scope == op.inputs[0].op.name


def variable_behind(reference: Tensor) -> Operation:
    """The variable that a tensor of a ref dtype refers to, through any updates."""
    while reference.op.definition is not VariableV2:
        reference = reference.op.inputs[0]
    return reference.op


def uninitialized(variable: Operation) -> Exception:
    return variable.error(
        f"Attempting to use uninitialized value {variable.name}. Run its initializer first, "
        "as with sess.run(tf.global_variables_initializer())",
        FailedPreconditionError,
    )


def _require_shape(what: str, node: ir.Node, shape: ir.Shape) -> None:
    if not ir.equal_shapes(node.shape, shape):
        shapes = f"{ir.show_shape(node.shape)}, not {ir.show_shape(shape)}"
        raise ir.ShapeError(f"the shape of {what} is {shapes}")


def _assign_shape(ref: Tensor, value: Tensor, validate_shape: bool = True, **attrs: Any) -> Sizes:
    return merge_sizes(ref.sizes, value.sizes) if validate_shape else value.sizes


def _lower_assign(
    ctx: Context, old: ir.Node | None, value: ir.Node, *, validate_shape: bool, use_locking: bool
) -> ir.Node:
    declared: Any = ctx.op.inputs[0].sizes
    if validate_shape and old is not None:
        _require_shape("the value", value, old.shape)
    elif validate_shape and declared is not None and None not in declared:
        _require_shape("the value", value, declared)
    return ctx.write(0, value)


def _accumulating(type: str, function: str) -> OpDef:
    def lower(ctx: Context, old: ir.Node, value: ir.Node, *, use_locking: bool) -> ir.Node:
        _require_shape("the value", value, old.shape)
        return ctx.write(0, ir.apply(function, old, value))

    return OpDef(
        type,
        inputs={"&ref": "T", "value": "T"},
        dtypes={"T": NUMBERS},
        shape=_assign_shape,
        lower=lower,
        gradient=no_gradient,
    )


def _lower_count_up_to(ctx: Context, count: ir.Node, *, limit: int) -> list[ir.Node]:
    _require_shape("the variable", count, ())
    ctx.check(ir.apply("less", count, limit), f"Reached limit of {limit}", kind=OutOfRangeError)
    ctx.write(0, ir.apply("add", count, 1))
    return [count]


Assign = OpDef(
    "Assign",
    inputs={"&ref": "T", "value": "T"},
    shape=_assign_shape,
    lower=_lower_assign,
    gradient=no_gradient,
    takes_absent=True,
)
AssignAdd = _accumulating("AssignAdd", "add")
AssignSub = _accumulating("AssignSub", "subtract")
IsVariableInitialized = OpDef(
    "IsVariableInitialized",
    inputs={"ref": "dtype"},
    output=dtypes.bool,
    shape=lambda ref: (),
    lower=lambda ctx, value: ir.constant(value is not None),
    stateful=True,
    takes_absent=True,
)
CountUpTo = OpDef(
    "CountUpTo",
    inputs={"&ref": "T"},
    dtypes={"T": INDICES},
    outputs=lambda ref, *, limit: [ref.dtype.base_dtype],
    shape=lambda ref, *, limit: [merge_sizes(ref.sizes, ())],
    lower=_lower_count_up_to,
)


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Gives `ref` a new value. With `validate_shape=False` its shape may change."""
    if isinstance(ref, Tensor) and not ref.dtype._is_ref_dtype and hasattr(ref, "assign"):
        return assign_slice(ref, value, name)
    validate = validate_shape is None or bool(validate_shape)
    return Assign(ref, value, validate_shape=validate, use_locking=True, name=name)


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return AssignAdd(ref, value, use_locking=bool(use_locking), name=name)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return AssignSub(ref, value, use_locking=bool(use_locking), name=name)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Adds 1 to `ref` and gives its old value, or raises OutOfRangeError once that is `limit`."""
    return CountUpTo(ref, limit=int(limit), name=name)


def is_variable_initialized(variable: Any) -> Tensor:
    if isinstance(variable, Valued):
        return convert_to_tensor(True)
    return IsVariableInitialized(variable.graph.as_graph_element(variable))


def _scattered(
    ctx: Context, function: str | None, old: ir.Node, updates: ir.Node, indices: list[ir.Node]
) -> ir.Node:
    if function == "divide" and old.dtype.kind in "iu":
        function = "truncate_divide"
        ctx.check(ir.apply("not_equal", updates, 0), "Integer division by zero")
    return ctx.write(0, ir.scatter(function, old, updates, *indices))


def _rows_shape(ref: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Sizes:
    if ref.rank == 0:
        raise ValueError("the variable must have at least one dimension")
    if ref.sizes is not None and indices.sizes is not None and updates.rank != 0:
        merge_sizes(updates.sizes, indices.sizes + ref.sizes[1:])
    return ref.sizes


def _lower_rows(
    ctx: Context, function: str | None, old: ir.Node, indices: ir.Node, updates: ir.Node
) -> ir.Node:
    if not old.rank:
        raise ir.ShapeError("the variable must have at least one dimension")
    if updates.rank:
        _require_shape("the updates", updates, indices.shape + old.shape[1:])
    check_range(ctx, "indices", indices, 0, old.shape[0])
    return _scattered(ctx, function, old, updates, [indices])


def _nd_shape(ref: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Sizes:
    if ref.sizes is not None and indices.sizes and (depth := indices.sizes[-1]) is not None:
        if depth > len(ref.sizes):
            raise ValueError(f"an index of {depth} coordinates does not fit the variable")
        if len(indices.sizes) > 1:
            merge_sizes(updates.sizes, indices.sizes[:-1] + ref.sizes[depth:])
    return ref.sizes


def _lower_nd(
    ctx: Context, function: str | None, old: ir.Node, indices: ir.Node, updates: ir.Node
) -> ir.Node:
    columns = array.coordinates(ctx, old.shape, indices)
    if not columns:
        raise ir.ShapeError("the last axis of indices is empty")
    _require_shape("the updates", updates, indices.shape[:-1] + old.shape[len(columns) :])
    return _scattered(ctx, function, old, updates, columns)


def _scatter(type: str, function: str | None) -> Callable[..., Tensor]:
    shape, lower = (_nd_shape, _lower_nd) if "Nd" in type else (_rows_shape, _lower_rows)
    allowed = REALS if function in ("minimum", "maximum") else NUMBERS
    definition = OpDef(
        type,
        inputs={"&ref": "T", "indices": "Tindices", "updates": "T"},
        dtypes={"Tindices": INDICES} | ({"T": allowed} if function else {}),
        shape=shape,
        lower=lambda ctx, *nodes, use_locking: lower(ctx, function, *nodes),
        gradient=no_gradient,
    )

    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        """Folds `updates` into `ref[indices]`, in order, and gives the whole new value."""
        return definition(ref, indices, updates, use_locking=bool(use_locking), name=name)

    return scatter


scatter_update = _scatter("ScatterUpdate", None)
scatter_add = _scatter("ScatterAdd", "add")
scatter_sub = _scatter("ScatterSub", "subtract")
scatter_mul = _scatter("ScatterMul", "multiply")
scatter_div = _scatter("ScatterDiv", "divide")
scatter_min = _scatter("ScatterMin", "minimum")
scatter_max = _scatter("ScatterMax", "maximum")
scatter_nd_update = _scatter("ScatterNdUpdate", None)
scatter_nd_add = _scatter("ScatterNdAdd", "add")
scatter_nd_sub = _scatter("ScatterNdSub", "subtract")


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


def _lower_assign_slice(ctx: Context, old: ir.Node, *nodes: ir.Node, **masks: Any) -> ir.Node:
    *bounds, value = nodes
    if not old.rank:
        return ctx.write(0, ir.reshape(value, ()))
    # Slicing each axis's coordinates as the variable is sliced gives the places to write.
    coordinates = (positions(old.shape, axis) for axis in range(old.rank))
    places = [array.lower_strided_slice(ctx, each, *bounds, **masks) for each in coordinates]
    return ctx.write(0, ir.scatter(None, old, value, *places))


StridedSliceAssign = OpDef(
    "StridedSliceAssign",
    inputs={"&ref": "T", "begin": "Index", "end": "Index", "strides": "Index", "value": "T"},
    lower=_lower_assign_slice,
    gradient=no_gradient,
)


def assign_slice(sliced: Tensor, value: Any, name: str | None = None) -> Tensor:
    """`variable[key].assign(value)`, given `variable[key]`."""
    read, *bounds = sliced.op.inputs
    name = name or f"{sliced.op.name}/_assign/"
    return StridedSliceAssign(read.op.inputs[0], *bounds, value, name=name, **sliced.op.attrs)
