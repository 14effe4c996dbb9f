"""Reading and writing at indices that are tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES
from graphjit.graph.shapes import Sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.extents import strides_of
from graphjit.ops import array, math
from graphjit.ops.axes import (
    check_range,
    drop_axes,
    move_axes,
    normal_axis,
    positions,
    require_rank,
    require_same_shape,
    static_axis,
    static_integer,
    unknown_sizes,
    valid_shape,
    without,
    zeros,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.linear import LinearOp
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.static import shape_from_value

__all__ = [
    "batch_gather", "gather", "gather_nd", "scatter_nd", "tensor_scatter_add",
    "tensor_scatter_nd_add", "tensor_scatter_nd_max", "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub", "tensor_scatter_nd_update", "tensor_scatter_sub",
    "tensor_scatter_update", "unravel_index",
]  # fmt: skip


def _batch_rank(batch_dims: int, indices_rank: int, axis: int) -> int:
    count = batch_dims + indices_rank if batch_dims < 0 else batch_dims
    if not 0 <= count <= min(indices_rank, axis):
        raise ir.ShapeError(f"batch_dims={batch_dims} is beyond axis {axis} or the indices' rank")
    return count


def _gathered(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Sizes:
    require_rank(x.sizes, 1)
    along = static_axis(axis, x.rank)
    if x.sizes is None or indices.sizes is None:
        return None
    batch = _batch_rank(batch_dims, len(indices.sizes), len(x.sizes))
    if along is None:
        return unknown_sizes(len(x.sizes) + len(indices.sizes) - batch - 1)
    return x.sizes[:along] + indices.sizes[batch:] + x.sizes[along + 1 :]


def _lower_gather(
    ctx: Context, x: ir.Node, indices: ir.Node, axis: ir.Node, *, batch_dims: int
) -> ir.Node:
    along = normal_axis(ctx.integer(axis), x.rank)
    batch = _batch_rank(batch_dims, indices.rank, along)
    require_same_shape(x.shape[:batch], indices.shape[:batch])
    if all(without(x.shape, [along])):  # as in TensorFlow, empty slices go unchecked
        check_range(ctx, "indices", indices, 0, x.shape[along])
    rows = [positions(indices.shape, each, indices.dtype) for each in range(batch)]
    picked = ir.gather(move_axes(x, along, batch), *rows, indices)
    return move_axes(picked, batch, along, indices.rank - batch)


def _gather_gradient(op: Operation, grad: Tensor) -> Tensor | IndexedSlices:
    """Whole rows give IndexedSlices, so that an update costs only the rows that were read."""
    x, indices, axis = op.inputs
    if op.attrs["batch_dims"] or static_integer(axis) != 0:
        return Gather.adjoint(grad, *op.inputs, **op.attrs)
    shape = array.shape(x)
    if indices.rank != 1:
        indices = array.reshape(indices, [-1])
        grad = array.reshape(grad, array.concat([array.shape(indices), shape[1:]], 0))
    return IndexedSlices(grad, indices, shape)


def _addressed(target: Sizes, indices: Tensor) -> Sizes:
    """The shape of the slices of `target` that the last axis of `indices` addresses."""
    require_rank(indices.sizes, 1)
    if target is None or indices.sizes is None or indices.sizes[-1] is None:
        return None
    require_rank(target, indices.sizes[-1])
    return indices.sizes[:-1] + target[indices.sizes[-1] :]


def coordinates(ctx: Context, shape: ir.Shape, indices: ir.Node) -> list[ir.Node]:
    """One checked array of indices for each of the leading axes of `shape`."""
    require_rank(indices.shape, 1)
    last = indices.rank - 1
    depth = int(indices.shape[last])
    require_rank(shape, depth)
    columns = [drop_axes(ir.narrow(indices, last, axis, 1), [last]) for axis in range(depth)]
    for axis, column in enumerate(columns):
        check_range(ctx, f"coordinate {axis} of indices", column, 0, shape[axis])
    return columns


def _lower_gather_nd(ctx: Context, x: ir.Node, indices: ir.Node) -> ir.Node:
    columns = coordinates(ctx, x.shape, indices)
    return ir.gather(x, *columns) if columns else ir.broadcast_to(x, indices.shape[:-1] + x.shape)


def _gather_nd_gradient(op: Operation, grad: Tensor) -> Tensor | IndexedSlices:
    x, indices = op.inputs
    if indices.rank == 2 and indices.shape[1] == 1:
        return IndexedSlices(grad, array.squeeze(indices, -1), array.shape(x))
    return GatherNd.adjoint(grad, x, indices)


def _scatter(
    ctx: Context, function: str | None, x: ir.Node, indices: ir.Node, updates: ir.Node
) -> ir.Node:
    columns = coordinates(ctx, x.shape, indices)
    if not columns:
        raise ir.ShapeError("the last axis of indices is empty")
    require_same_shape(updates.shape, indices.shape[:-1] + x.shape[len(columns) :])
    if function == "subtract":
        function, updates = "add", ir.apply("negative", updates)
    function = "or" if function == "add" and x.dtype == bool else function
    return ir.scatter(function, x, updates, *columns)


def _updated(target: Sizes, indices: Tensor, updates: Tensor) -> Sizes:
    merge_sizes(_addressed(target, indices), updates.sizes)
    return target


def _lower_scatter_nd(ctx: Context, indices: ir.Node, updates: ir.Node, shape: ir.Node) -> ir.Node:
    return _scatter(
        ctx, "add", zeros(valid_shape(ctx.extents(shape)), updates.dtype), indices, updates
    )


Gather: LinearOp = LinearOp(
    "GatherV2",
    inputs={"params": "Tparams", "indices": "Tindices", "axis": "Taxis"},
    dtypes={"Tindices": INDICES | {dtypes.int16}, "Taxis": INDICES},
    output="Tparams",
    shape=_gathered,
    lower=_lower_gather,
    gradient=_gather_gradient,
)
GatherNd: LinearOp = LinearOp(
    "GatherNd",
    inputs={"params": "Tparams", "indices": "Tindices"},
    dtypes={"Tindices": INDICES},
    output="Tparams",
    shape=lambda x, indices: _addressed(x.sizes, indices),
    lower=_lower_gather_nd,
    gradient=_gather_nd_gradient,
)
ScatterNd = LinearOp(
    "ScatterNd",
    inputs={"indices": "Tindices", "updates": "T", "shape": "Tindices"},
    dtypes={"Tindices": INDICES},
    operand=1,
    shape=lambda indices, updates, shape: _updated(shape_from_value(shape), indices, updates),
    lower=_lower_scatter_nd,
)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices at `indices` along `axis`. The first `batch_dims` axes of both are shared.

    Indices are always checked, whatever `validate_indices` says.
    """
    indices = indices if not isinstance(indices, list) or indices else np.zeros(0, np.int32)
    return Gather(
        params, indices, batch_dims if axis is None else axis, batch_dims=batch_dims, name=name
    )


@composite("BatchGather")
def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """`gather` in which all but the last axis of `indices` are batch axes."""
    indices = convert_to_tensor(indices, name="indices")
    if indices.rank is None:
        raise ValueError("batch_gather needs indices of known rank")
    return gather(params, indices, batch_dims=indices.rank - 1)


def gather_nd(params: Any, indices: Any, name: str | None = None, batch_dims: int = 0) -> Tensor:
    """The slices whose coordinates are along the last axis of `indices`."""
    if batch_dims:
        indices = convert_to_tensor(indices, name="indices")
        shape = array.shape(indices, out_type=indices.dtype)
        column = array.concat([shape[:-1], [1]], 0)
        rows = []
        for axis in range(batch_dims):
            along = array.one_hot(
                axis, array.rank(indices), shape[axis], array.ones([], shape.dtype)
            )
            rows.append(array.broadcast_to(array.reshape(math.range(shape[axis]), along), column))
        indices = array.concat([*rows, indices], -1)
    return GatherNd(params, indices, name=name)


def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates `indices`."""
    return ScatterNd(indices, updates, shape, name=name)


def _update_gradient(op: Operation, grad: Tensor) -> Any:
    _, indices, updates = op.inputs
    kept = tensor_scatter_nd_update(grad, indices, array.zeros_like(updates))
    return kept, None, gather_nd(grad, indices)


def _extreme_gradient(op: Operation, grad: Tensor) -> Any:
    """The old element and the updates that equal the result share its gradient."""
    (x, indices, updates), y = op.inputs, op.outputs[0]
    old = math.cast(math.equal(x, y), x.dtype)
    new = math.cast(math.equal(updates, gather_nd(y, indices)), x.dtype)
    share = grad / tensor_scatter_nd_add(old, indices, new)
    return share * old, None, gather_nd(share, indices) * new


def _tensor_scatter(kind: str, function: str | None, gradient: Any) -> Callable[..., Tensor]:
    op = OpDef(
        f"TensorScatter{kind}",
        inputs={"tensor": "T", "indices": "Tindices", "updates": "T"},
        dtypes={"Tindices": INDICES},
        shape=lambda x, indices, updates: _updated(x.sizes, indices, updates),
        lower=lambda ctx, *inputs: _scatter(ctx, function, *inputs),
        gradient=gradient,
    )

    def scatter(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        """A copy of `tensor` with `updates` applied at the coordinates `indices`."""
        return op(tensor, indices, updates, name=name)

    return scatter


tensor_scatter_nd_update = tensor_scatter_update = _tensor_scatter("Update", None, _update_gradient)
tensor_scatter_nd_add = tensor_scatter_add = _tensor_scatter(
    "Add", "add", lambda op, grad: (grad, None, gather_nd(grad, op.inputs[1]))
)
tensor_scatter_nd_sub = tensor_scatter_sub = _tensor_scatter(
    "Sub", "subtract", lambda op, grad: (grad, None, -gather_nd(grad, op.inputs[1]))
)
tensor_scatter_nd_max = _tensor_scatter("Max", "maximum", _extreme_gradient)
tensor_scatter_nd_min = _tensor_scatter("Min", "minimum", _extreme_gradient)


def _lower_unravel(ctx: Context, indices: ir.Node, dims: ir.Node) -> ir.Node:
    shape = valid_shape(ctx.extents(dims))
    if dims.rank != 1 or not shape:
        raise ir.ShapeError(f"dims must be a vector of sizes, not {ir.show_shape(dims.shape)}")
    check_range(ctx, "indices", indices, 0, ir.size_of(shape))
    blocks = [ir.apply("truncate_divide", indices, stride) for stride in strides_of(shape)]
    return ir.stack([ir.apply("remainder", *pair) for pair in zip(blocks, shape, strict=True)])


UnravelIndex = OpDef(
    "UnravelIndex",
    inputs={"indices": "Tidx", "dims": "Tidx"},
    dtypes={"Tidx": INDICES},
    output="Tidx",
    shape=lambda x, dims: None if x.sizes is None else (*with_rank(dims.sizes, 1), *x.sizes),
    lower=_lower_unravel,
)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates, along a new first axis, of flat indices into the shape `dims`."""
    return UnravelIndex(indices, dims, name=name)
