"""Products of matrices, vectors and tensors."""

from __future__ import annotations

import string
from collections.abc import Container
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import NUMBERS
from graphjit.graph.shapes import Sizes, merge_size, merge_sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import distinct_axes, without
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.math.complex_numbers import conjugate
from graphjit.ops.math.contractions import Einsum, einsum_gradients, einsum_shape, lower_einsum
from graphjit.ops.math.tables import conjugated, operands
from graphjit.ops.static import constant_value

__all__ = ["cross", "matmul", "matvec", "sparse_matmul", "tensordot"]


def _subscripts(transpose_a: bool, transpose_b: bool) -> tuple[str, str]:
    return "km" if transpose_a else "mk", "nk" if transpose_b else "kn"


def _matmul_shape(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Sizes:
    rows, left = with_rank(a.sizes, 2)[:: -1 if transpose_a else 1]
    right, columns = with_rank(b.sizes, 2)[:: -1 if transpose_b else 1]
    merge_size(left, right)
    return rows, columns


def _lower_matmul(ctx: Context, a: ir.Node, b: ir.Node, **transposes: bool) -> ir.Node:
    if (a.rank, b.rank) != (2, 2):
        raise ir.ShapeError(f"{ir.show_shape(a.shape)} or {ir.show_shape(b.shape)} is no matrix")
    left, right = _subscripts(**transposes)
    return ir.contract(a, left, b, right, "mn")


def _matmul_gradient(op: Operation, grad: Tensor, *, wanted: Container[Tensor]) -> list[Any]:
    """Eager mode would compute even a gradient that nobody uses, such as that of the data."""
    a, b = map(conjugated, op.inputs)
    flip_a, flip_b = op.attrs["transpose_a"], op.attrs["transpose_b"]
    of_a = (b, grad, flip_b, True) if flip_a else (grad, b, False, not flip_b)
    of_b = (grad, a, True, flip_a) if flip_b else (a, grad, not flip_a, False)
    pairs = zip(op.inputs, (of_a, of_b), strict=True)
    return [_product(*factors) if x in wanted else None for x, factors in pairs]


def _product(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, name: str | None = None) -> Tensor:
    return MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)


def _batch_equation(adj_x: bool, adj_y: bool) -> str:
    return "...{},...{}->...mn".format(*_subscripts(adj_x, adj_y))


def _lower_batch(ctx: Context, x: ir.Node, y: ir.Node, *, adj_x: bool, adj_y: bool) -> ir.Node:
    x, y = conjugate(x) if adj_x else x, conjugate(y) if adj_y else y
    return lower_einsum(ctx, x, y, equation=_batch_equation(adj_x, adj_y))


def _batch_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    def adjusted(pair: Any) -> list[Tensor]:
        adjoints = op.attrs["adj_x"], op.attrs["adj_y"]
        return [conjugated(x) if flag else x for x, flag in zip(pair, adjoints, strict=True)]

    return adjusted(einsum_gradients(adjusted(op.inputs), grad, _batch_equation(**op.attrs)))


MatMul = OpDef(
    "MatMul",
    inputs={"a": "T", "b": "T"},
    dtypes={"T": NUMBERS},
    shape=_matmul_shape,
    lower=_lower_matmul,
    gradient=_matmul_gradient,
    takes_wanted=True,
)
BatchMatMul = OpDef(
    "BatchMatMulV2",
    inputs={"x": "T", "y": "T"},
    dtypes={"T": NUMBERS},
    shape=lambda x, y, **adjoints: einsum_shape(x, y, equation=_batch_equation(**adjoints)),
    lower=_lower_batch,
    gradient=_batch_gradient,
)


@composite("MatMul")
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes, with the others broadcast.

    `a_is_sparse` and `b_is_sparse` are hints about speed, which change nothing here.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("An operand of matmul can be transposed or adjoint, but not both")
    a, b = operands(a, b, ("a", "b"))
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if all(x.rank is not None and x.rank <= 2 for x in (a, b)):
        a, b = conjugated(a) if adjoint_a else a, conjugated(b) if adjoint_b else b
        return _product(a, b, flip_a, flip_b, name)
    a, b = conjugated(a) if transpose_a else a, conjugated(b) if transpose_b else b
    return BatchMatMul(a, b, adj_x=flip_a, adj_y=flip_b, name=name)


@composite("SparseMatMul")
def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The float32 product of two dense matrices, each float32 or bfloat16."""
    a, b = convert_to_tensor(a, name="a"), convert_to_tensor(b, name="b")
    if not {a.dtype.base_dtype, b.dtype.base_dtype} <= {dtypes.float32, dtypes.bfloat16}:
        raise TypeError(f"sparse_matmul takes float32 or bfloat16, not {a!r} and {b!r}")
    return _product(math.to_float(a), math.to_float(b), bool(transpose_a), bool(transpose_b), name)


@composite("MatVec")
def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices `a` and vectors `b`."""
    a, b = operands(a, b, ("a", "b"))
    return array.squeeze(matmul(a, array.expand_dims(b, -1), transpose_a, False, adjoint_a), -1)


@composite("Tensordot")
def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over pairs of axes: two lists of them, or the last and first `axes`."""
    a, b = operands(a, b, ("a", "b"))
    known = constant_value(axes)
    if known is None:
        return _tensordot_by_matmul(a, b, axes[0], axes[1], name)
    if isinstance(known, int | np.integer):
        if known < 0:
            raise ValueError(f"tensordot cannot sum over {known} axes")
        known = range(-known, 0), range(known)
    of_a, of_b = (np.array(side, np.int32).ravel() for side in known)
    if len(of_a) != len(of_b):
        raise ValueError(f"tensordot cannot pair the axes {of_a} with {of_b}")
    if a.rank is None or b.rank is None:
        return _tensordot_by_matmul(a, b, of_a, of_b, name)
    summed_a, summed_b = distinct_axes(of_a, a.rank), distinct_axes(of_b, b.rank)
    left, right = string.ascii_lowercase[: a.rank], list(string.ascii_uppercase[: b.rank])
    for axis_a, axis_b in zip(summed_a, summed_b, strict=True):
        right[axis_b] = left[axis_a]
    output = "".join(without(left, summed_a) + without(right, summed_b))
    return Einsum(a, b, equation=f"{left},{''.join(right)}->{output}", name=name)


def _tensordot_by_matmul(a: Tensor, b: Tensor, of_a: Any, of_b: Any, name: str | None) -> Tensor:
    count = array.size(of_a)
    a = array.transpose(a, array.order_with_first(a, of_a))
    b = array.transpose(b, array.order_with_first(b, of_b))
    product = matmul(array.as_matrix(a, count), array.as_matrix(b, count), transpose_a=True)
    shape = array.concat([array.shape(a)[count:], array.shape(b)[count:]], 0)
    return array.reshape(product, shape, name)


@composite("Cross")
def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross product of vectors of 3 elements along the last axis."""
    a, b = operands(a, b, ("a", "b"))
    merge_sizes(a.sizes, b.sizes)
    (ax, ay, az), (bx, by, bz) = array.unstack(a, 3, -1), array.unstack(b, 3, -1)
    return array.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1, name)
