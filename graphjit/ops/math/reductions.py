"""Folding axes away: sums, products, means, extremes and the places of extremes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, NUMBERS, REALS, DType, as_dtype
from graphjit.graph.shapes import Sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.functions import is_float
from graphjit.ops import array, basic, math
from graphjit.ops.axes import (
    above_lowest,
    add_axes,
    distinct_axes,
    normal_axis,
    positions,
    require_room,
    static_axis,
    unknown_sizes,
    widened,
    without,
)
from graphjit.ops.composite import composite, renamed
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.linear import LinearOp
from graphjit.ops.math.tables import conjugated, published
from graphjit.ops.static import static_value

__all__ = [
    "arg_max", "arg_min", "argmax", "argmin", "count_nonzero", "reduce_all", "reduce_any",
    "reduce_euclidean_norm", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance",
]  # fmt: skip

Reducer: TypeAlias = Callable[..., Tensor]
_OLD_KEYWORDS = {"reduction_indices": "axis", "keep_dims": "keepdims"}


def _reduced_shape(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Sizes:
    given = static_value(axes)
    if x.sizes is None or given is None:
        return unknown_sizes(x.rank) if keep_dims else None
    folded = [normal_axis(axis, len(x.sizes)) for axis in given.flat]
    if keep_dims:
        return tuple(1 if axis in folded else size for axis, size in enumerate(x.sizes))
    return without(x.sizes, folded)


def _reduction(
    type: str,
    allowed: frozenset[DType],
    fold: str | Callable[[ir.Node, list[int]], ir.Node],
    gradient: Callable[..., Any] | None = None,
) -> Any:
    """`fold` is a function of the IR, or `fold(x, axes)`. Without a `gradient`, it is linear."""

    def lower(ctx: Context, x: ir.Node, axes: ir.Node, *, keep_dims: bool) -> ir.Node:
        folded = distinct_axes(ctx.integers(axes), x.rank)
        y = fold(x, folded) if callable(fold) else ir.reduce(fold, x, folded)
        return add_axes(y, folded) if keep_dims else y

    return (OpDef if gradient else LinearOp)(
        type,
        inputs={"input": "T", "reduction_indices": "Tidx"},
        dtypes={"T": allowed, "Tidx": INDICES},
        shape=_reduced_shape,
        lower=lower,
        gradient=gradient,
    )


def _mean(x: ir.Node, axes: list[int]) -> ir.Node:
    count = ir.size_of(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu":
        total = ir.reduce("add", ir.cast(x, f"{x.dtype.kind}8"), axes)
        return ir.cast(ir.apply("truncate_divide", total, count), x.dtype)
    return ir.cast(ir.apply("divide", ir.reduce("add", widened(x), axes), count), x.dtype)


def _repeated(op: Operation, reduced: Tensor) -> Tensor:
    """A tensor shaped as the output of a reduction, repeated to the shape of its input."""
    repeated: Tensor = Sum.adjoint(reduced, *op.inputs, **op.attrs)
    return repeated


def _extreme_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Ties share the gradient. A product, not a selection: a NaN extreme must spread its NaN."""
    x, axes = op.inputs
    chosen = math.cast(math.equal(x, _repeated(op, op.outputs[0])), x.dtype)
    return chosen * _repeated(op, grad / Sum(chosen, axes, **op.attrs))


def _product_gradient(op: Operation, grad: Tensor) -> Tensor:
    """The product of those before times that of those after: dividing would fail at a zero."""
    x, axes = op.inputs
    order = array.order_with_first(x, axes)
    moved = array.transpose(x, order)
    matrix = array.as_matrix(moved, array.size(axes))
    before = math.cumprod(matrix, exclusive=True)
    after = math.cumprod(matrix, exclusive=True, reverse=True)
    others = array.reshape_like(conjugated(before * after), moved)
    return _repeated(op, grad) * array.transpose(others, array.invert_permutation(order))


_BOOL = frozenset({dtypes.bool})
Sum = _reduction("Sum", NUMBERS, "add")
Mean = _reduction("Mean", NUMBERS, _mean)
Prod = _reduction("Prod", NUMBERS, "multiply", _product_gradient)
Max = _reduction("Max", REALS, "maximum", _extreme_gradient)
Min = _reduction("Min", REALS, "minimum", _extreme_gradient)
All = _reduction("All", _BOOL, "and", no_gradient)
Any_ = _reduction("Any", _BOOL, "or", no_gradient)


def _reducer(op: OpDef) -> Reducer:
    @renamed(**_OLD_KEYWORDS)
    def reduce(
        input_tensor: Any, axis: Any = None, keepdims: bool | None = None, name: str | None = None
    ) -> Tensor:
        if axis is not None:
            return op(input_tensor, axis, keep_dims=bool(keepdims), name=name)
        x = convert_to_tensor(input_tensor)
        with x.graph.as_default():
            result = op(x, _every_axis(x), keep_dims=bool(keepdims), name=name)
        result.set_shape(None if keepdims else ())
        return result

    return published(reduce, op, f"reduce_{op.type.lower()}")


def _every_axis(x: Tensor) -> Any:
    return math.range(array.rank(x)) if x.rank is None else np.arange(x.rank, dtype=np.int32)


reduce_sum: Reducer = _reducer(Sum)
reduce_mean: Reducer = _reducer(Mean)
reduce_prod: Reducer = _reducer(Prod)
reduce_max: Reducer = _reducer(Max)
reduce_min: Reducer = _reducer(Min)
reduce_all: Reducer = _reducer(All)
reduce_any: Reducer = _reducer(Any_)


@composite("ReduceLogSumExp", **_OLD_KEYWORDS)
def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool | None = None, name: str | None = None
) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    x = convert_to_tensor(input_tensor)
    largest = basic.stop_gradient(reduce_max(x, axis, keepdims=True))
    shift = array.where_v2(math.is_finite(largest), largest, 0)
    logarithm = math.log(reduce_sum(math.exp(x - shift), axis, keepdims))
    shift = shift if keepdims else array.reshape_like(shift, logarithm)
    return math.add(logarithm, shift, name)


def squared_modulus(x: Tensor) -> Tensor:
    return math.real(x * math.conj(x)) if x.dtype.is_complex else math.square(x)


@composite("EuclideanNorm")
def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    x = convert_to_tensor(input_tensor)
    total = reduce_sum(squared_modulus(x), axis, keepdims)
    if x.dtype.is_integer:
        total = math.cast(total, dtypes.float64)
    return math.cast(math.sqrt(total), x.dtype)


@composite("reduce_variance")
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    x = convert_to_tensor(input_tensor)
    if x.dtype.is_integer:
        raise TypeError(f"reduce_variance needs floats or complex numbers, not {x.dtype.name}")
    return reduce_mean(squared_modulus(x - reduce_mean(x, axis, keepdims=True)), axis, keepdims)


@composite("reduce_std")
def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    return math.sqrt(reduce_variance(input_tensor, axis, keepdims))


@composite("count_nonzero", input="input_tensor", **_OLD_KEYWORDS)
def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Counts the elements that are not zero, False or the empty string."""
    x = convert_to_tensor(input_tensor, name="input")
    nonzero = math.cast(math.not_equal(x, array.zeros([], x.dtype)), dtypes.int64)
    return math.cast(reduce_sum(nonzero, axis, keepdims), dtype)


def _place_shape(x: Tensor, axis: Tensor, *, output_type: DType) -> Sizes:
    if x.sizes is None or not x.sizes:
        return x.sizes
    folded = static_axis(axis, x.rank)
    return unknown_sizes(len(x.sizes) - 1) if folded is None else without(x.sizes, [folded])


def _place_of(type: str, extreme: str) -> OpDef:
    def lower(ctx: Context, x: ir.Node, dimension: ir.Node, *, output_type: DType) -> ir.Node:
        axis = normal_axis(ctx.integer(dimension), x.rank)
        length = x.shape[axis]
        if not length:
            raise ir.ShapeError(f"axis {axis} of shape {ir.show_shape(x.shape)} is empty")
        require_room(output_type.numpy, length - 1)
        x = ir.cast(x, np.uint8) if x.dtype == bool else x
        if extreme == "minimum":
            x = ir.apply("negative" if is_float(x.dtype) else "not", x)
        x = above_lowest(x)
        worse = ir.apply("less", x, ir.expand(ir.reduce("maximum", x, [axis]), x.shape, [axis]))
        places = positions(x.shape, axis, np.int32 if length < 2**31 else np.int64)
        first = ir.reduce("minimum", ir.apply("select", worse, length, places), [axis])
        return ir.cast(first, output_type.numpy)

    return OpDef(
        type,
        inputs={"input": "T", "dimension": "Tidx"},
        dtypes={
            "T": REALS | _BOOL,
            "Tidx": INDICES,
            "output_type": INDICES | {dtypes.int16, dtypes.uint16},
        },
        output="output_type",
        shape=_place_shape,
        lower=lower,
        gradient=no_gradient,
    )


ArgMax, ArgMin = _place_of("ArgMax", "maximum"), _place_of("ArgMin", "minimum")


def arg_max(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return ArgMax(input, dimension, output_type=as_dtype(output_type), name=name)


def arg_min(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return ArgMin(input, dimension, output_type=as_dtype(output_type), name=name)


def argmax(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The first place of the largest element along `axis`, which is 0 by default."""
    return arg_max(input, _one_axis(axis, dimension), output_type, name)


def argmin(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The first place of the smallest element along `axis`, which is 0 by default."""
    return arg_min(input, _one_axis(axis, dimension), output_type, name)


def _one_axis(axis: Any, dimension: Any) -> Any:
    if axis is not None and dimension is not None:
        raise ValueError("Cannot specify both 'axis' and 'dimension'")
    return next(given for given in (axis, dimension, 0) if given is not None)
