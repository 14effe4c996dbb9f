"""The native ops that take a sparse tensor and give a dense one, by gather and scatter."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, NUMBERS
from graphjit.graph.shapes import Sizes, merge_size, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import valid_shape, within
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.math.complex_numbers import conjugate
from graphjit.ops.sparse.tensor import SparseTensor
from graphjit.ops.static import partial_value, shape_from_value

__all__ = ["sparse_tensor_dense_matmul", "sparse_tensor_to_dense", "sparse_to_dense"]


def _first_bad(problem: str) -> Any:
    def message(ok: ir.Array, indices: ir.Array) -> str:
        row = len(indices) - len(ok) + int(np.argwhere(~ok)[0, 0])
        return f"indices[{row}] = {indices[row].tolist()} {problem}"

    return message


def _coordinates(ctx: Context, indices: ir.Node, values: ir.Node, shape: ir.Shape) -> list[ir.Node]:
    """The columns of `indices`, checked to name one element of `shape` for each value."""
    if values.rank != 1 or not ir.equal_shapes(indices.shape, (*values.shape, len(shape))):
        raise ir.ShapeError(
            f"indices of shape {ir.show_shape(indices.shape)} and values of shape "
            f"{ir.show_shape(values.shape)} do not make a tensor of shape {ir.show_shape(shape)}"
        )
    wide = ir.cast(indices, np.int64)
    columns = [ir.view(wide, values.shape, (((0, 1),),), (0, axis)) for axis in range(len(shape))]
    for column, extent in zip(columns, shape, strict=True):
        ctx.check(within(column, 0, extent), _first_bad("is out of bounds"), indices)
    return columns


def _lower_to_dense(
    ctx: Context,
    indices: ir.Node,
    output_shape: ir.Node,
    values: ir.Node,
    default: ir.Node,
    *,
    validate_indices: bool,
) -> ir.Node:
    if default.rank or output_shape.rank != 1:
        raise ir.ShapeError("the default value must be a scalar, and the shape a vector")
    shape = valid_shape(ctx.extents(output_shape))
    indices = indices if indices.rank > 1 else ir.reshape(indices, (indices.size, 1))
    count = indices.shape[0]
    values = values if values.rank else ir.broadcast_to(values, [count])
    columns = _coordinates(ctx, indices, values, shape)
    flat = ir.full([count], 0, np.int64)
    for column, extent in zip(columns, shape, strict=True):
        flat = ir.apply("add", ir.apply("multiply", flat, extent), column)
    if validate_indices and count:
        rising = ir.apply("less", *(ir.narrow(flat, 0, first, count - 1) for first in (0, 1)))
        problem = "is repeated or out of order. Use tf.sparse.reorder to sort the indices"
        ctx.check(rising, _first_bad(problem), indices)
    if not shape:
        return ir.reshape(ir.scatter(None, ir.reshape(default, [1]), values, flat), ())
    return ir.scatter(None, ir.broadcast_to(default, shape), values, *columns)


def _to_dense_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices, _, values, _ = op.inputs
    picked = array.gather_nd(grad, array.reshape(indices, [-1, array.rank(grad)]))
    rest = math.reduce_sum(grad) - math.reduce_sum(picked)
    return [None, None, array.sum_like(picked, values), rest]


def _matmul_shape(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Sizes:
    rows, inner = with_rank(partial_value(shape), 2)[:: -1 if adjoint_a else 1]
    b_inner, columns = with_rank(b.sizes, 2)[:: -1 if adjoint_b else 1]
    merge_size(inner, b_inner)
    return rows, columns


def _lower_matmul(
    ctx: Context,
    indices: ir.Node,
    values: ir.Node,
    a_shape: ir.Node,
    b: ir.Node,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> ir.Node:
    shape = valid_shape(ctx.extents(a_shape))
    if len(shape) != 2 or b.rank != 2 or not ir.equal(shape[not adjoint_a], b.shape[adjoint_b]):
        raise ir.ShapeError(f"cannot multiply {ir.show_shape(shape)} by {ir.show_shape(b.shape)}")
    rows, inner = _coordinates(ctx, indices, values, shape)[:: -1 if adjoint_a else 1]
    picked = ir.gather(conjugate(ir.transpose(b, [1, 0])) if adjoint_b else b, inner)
    scales = ir.expand(conjugate(values) if adjoint_a else values, picked.shape, [1])
    zeros = ir.full((shape[adjoint_a], picked.shape[1]), 0, b.dtype)
    return ir.scatter("add", zeros, ir.apply("multiply", picked, scales), rows)


def _matmul_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices, values, shape, b = op.inputs
    adjoint_a, adjoint_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    b_grad = SparseMatMul(indices, values, shape, grad, adjoint_a=not adjoint_a, adjoint_b=False)
    if adjoint_b:
        b, b_grad = (array.transpose(x, conjugate=True) for x in (b, b_grad))
    rows, inner = indices[:, int(adjoint_a)], indices[:, int(not adjoint_a)]
    values_grad = math.reduce_sum(array.gather(grad, rows) * math.conj(array.gather(b, inner)), 1)
    return [None, math.conj(values_grad) if adjoint_a else values_grad, None, b_grad]


SparseToDense = OpDef(
    "SparseToDense",
    inputs={
        "sparse_indices": "Tindices",
        "output_shape": "Tindices",
        "sparse_values": "T",
        "default_value": "T",
    },
    dtypes={"Tindices": INDICES},
    shape=lambda indices, shape, *values, **attrs: shape_from_value(shape),
    lower=_lower_to_dense,
    gradient=_to_dense_gradient,
)
SparseMatMul = OpDef(
    "SparseTensorDenseMatMul",
    inputs={"a_indices": "Tindices", "a_values": "T", "a_shape": dtypes.int64, "b": "T"},
    dtypes={"T": NUMBERS, "Tindices": INDICES},
    shape=_matmul_shape,
    lower=_lower_matmul,
    gradient=_matmul_gradient,
)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """`default_value`, except at the indices. Validation demands that they ascend."""
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def sparse_tensor_to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    x = SparseTensor.from_value(sp_input)
    default = array.zeros([], x.dtype) if default_value is None else default_value
    return sparse_to_dense(x.indices, x.dense_shape, x.values, default, validate_indices, name)


@composite("SparseTensorDenseMatMul")
def sparse_tensor_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """A sparse matrix times a dense one. It costs the elements that are present."""
    a = SparseTensor.from_value(sp_a)
    return SparseMatMul(*a._components(), b, adjoint_a=bool(adjoint_a), adjoint_b=bool(adjoint_b))
