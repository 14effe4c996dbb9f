"""Conversions from one dtype to another, by value or by bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import UnimplementedError
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INEXACT, NUMBERS, DType, as_dtype
from graphjit.graph.shapes import Sizes, merge_size
from graphjit.graph.tensor import CompositeTensor, Operation, Tensor
from graphjit.ops import math
from graphjit.ops.axes import require_rank
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.math.tables import Unary, with_values

__all__ = [
    "bitcast", "cast", "saturate_cast", "to_bfloat16", "to_complex64", "to_complex128", "to_double",
    "to_float", "to_int32", "to_int64",
]  # fmt: skip


def _lower_cast(ctx: Context, x: ir.Node, *, DstT: DType) -> ir.Node:
    if "O" in (x.dtype.kind, DstT.numpy.kind):
        message = "cannot cast to or from strings; use tf.as_string or tf.string_to_number"
        raise ctx.error(message, UnimplementedError)
    return ir.cast(x, DstT.numpy)


def _cast_gradient(op: Operation, grad: Tensor) -> Any:
    source = op.inputs[0].dtype.base_dtype
    return cast(grad, source) if source in INEXACT else ()


def _bitcast_shape(x: Tensor, *, type: DType) -> Sizes:
    if x.sizes is None or x.dtype.size == type.size:
        return x.sizes
    if x.dtype.size > type.size:
        return (*x.sizes, x.dtype.size // type.size)
    require_rank(x.sizes, 1)
    merge_size(x.sizes[-1], type.size // x.dtype.size)
    return x.sizes[:-1]


def _reinterpret(ctx: HostContext, x: ir.Array, *, type: DType) -> ir.Array:
    parts = type.size // x.itemsize
    if parts > 1 and x.shape[-1:] != (parts,):
        raise ir.ShapeError(f"the last axis of {list(x.shape)} must have size {parts}")
    shape = x.shape[:-1] if parts > 1 else x.shape if parts else (*x.shape, x.itemsize // type.size)
    return x.ravel().view(type.numpy).reshape(shape)


Cast = OpDef(
    "Cast", inputs={"x": "SrcT"}, output="DstT", lower=_lower_cast, gradient=_cast_gradient
)
Bitcast = OpDef(
    "Bitcast",
    inputs={"input": "T"},
    dtypes={"T": NUMBERS, "type": NUMBERS},
    output="type",
    shape=_bitcast_shape,
    host=_reinterpret,
)


@composite("Cast")
def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`x` as another dtype. Floats become integers by dropping the fraction."""
    if isinstance(x, CompositeTensor):
        return with_values(x, cast(x.values, dtype, name))  # type: ignore[attr-defined, no-any-return]
    tensor, target = convert_to_tensor(x, name="x"), as_dtype(dtype).base_dtype
    return tensor if tensor.dtype.base_dtype is target else Cast(tensor, DstT=target, name=name)


@composite("saturate_cast")
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`cast`, after clamping to the range of `dtype`."""
    value, dtype = convert_to_tensor(value, name="value"), as_dtype(dtype)
    source, target = value.dtype.real_dtype, dtype.real_dtype
    if float(source.min) < float(target.min):
        value = math.maximum(value, _toward_zero(target.min, source))
    if float(source.max) > float(target.max):
        value = math.minimum(value, _toward_zero(target.max, source))
    return cast(value, dtype, name)


def _toward_zero(limit: Any, dtype: DType) -> Any:
    """`limit` in `dtype`. Rounding to the nearest would make 2**31 of the largest int32."""
    nearest = np.array(limit).astype(dtype.numpy)
    overshoots = abs(int(nearest)) > abs(int(limit))
    return np.nextafter(nearest, np.zeros_like(nearest)) if overshoots else nearest


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A change of width adds or removes a last axis."""
    return Bitcast(input, type=as_dtype(type), name=name)


def _caster(dtype: DType, default_name: str) -> Unary:
    return lambda x, name=None: cast(x, dtype, name or default_name)


to_float = _caster(dtypes.float32, "ToFloat")
to_double = _caster(dtypes.float64, "ToDouble")
to_bfloat16 = _caster(dtypes.bfloat16, "ToBFloat16")
to_int32 = _caster(dtypes.int32, "ToInt32")
to_int64 = _caster(dtypes.int64, "ToInt64")
to_complex64 = _caster(dtypes.complex64, "ToComplex64")
to_complex128 = _caster(dtypes.complex128, "ToComplex128")
