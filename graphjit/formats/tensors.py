"""Arrays, shapes and dtypes to and from their messages. Readers raise ValueError."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphjit.formats import messages
from graphjit.graph import dtypes
from graphjit.graph.arrays import as_array
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes
from graphjit.ir import Array
from graphjit.ops.basic import filled

_MAX_RANK = 64  # NumPy's limit
# The field that lists a dtype's elements, and the type of that field. The rest use `int_val`.
_FIELDS: dict[DType, tuple[str, Any]] = {
    dtypes.float16: ("half_val", np.int32),
    dtypes.bfloat16: ("half_val", np.int32),
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool: ("bool_val", np.bool_),
    dtypes.string: ("string_val", object),
}
_INTEGERS = ("int_val", np.int32)


def dtype_from(number: int) -> DType:
    try:
        return dtypes.as_dtype(number).base_dtype
    except TypeError:
        raise ValueError(f"there is no dtype with the number {number}") from None


def dtype_label(number: int) -> str:
    labels = messages.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
    return str(labels[number].name if number in labels else number)


def write_shape(proto: Any, sizes: Sizes) -> None:
    proto.unknown_rank = sizes is None
    for size in sizes or ():
        proto.dim.add(size=-1 if size is None else size)


def sizes_from(proto: Any) -> Sizes:
    if proto.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def shape_from(proto: Any) -> tuple[int, ...]:
    """The shape of an array, which NumPy could hold given the memory."""
    shape = tuple(dim.size for dim in proto.dim[: _MAX_RANK + 1])
    unknown = proto.unknown_rank or min(shape, default=0) < 0
    if unknown or len(shape) > _MAX_RANK or math.prod(filter(None, shape)) >= 2**58:
        raise ValueError(f"no array has the shape {list(shape)}")
    return shape


def write_elements(proto: Any, items: Array, dtype: DType) -> None:
    field, storage = _FIELDS.get(dtype, _INTEGERS)
    items = np.ascontiguousarray(items).ravel()
    if dtype.is_complex or field == "half_val":
        items = items.view(storage if dtype.is_complex else np.uint16)
    getattr(proto, field).extend(items.tolist())


def elements_from(proto: Any, dtype: DType) -> Array:
    """The elements that `proto` holds, which may be fewer than its shape has."""
    if not dtype.is_numpy_compatible:
        raise ValueError(f"a tensor of {dtype.name} has no elements to read")
    if dtype is not dtypes.string and (content := proto.tensor_content):
        return np.frombuffer(content, dtype.numpy)
    field, storage = _FIELDS.get(dtype, _INTEGERS)
    values = getattr(proto, field)
    items = np.array(list(values) if storage is object else values, storage)
    if field == "half_val":
        items = items.astype(np.uint16)
    is_view = dtype.is_complex or field == "half_val"
    return items.view(dtype.numpy) if is_view else items.astype(dtype.numpy, copy=False)


def write_tensor(proto: Any, array: Array, dtype: DType) -> None:
    proto.dtype = dtype.as_datatype_enum
    write_shape(proto.tensor_shape, array.shape)
    if array.size > 1 and not any(array.strides):
        write_elements(proto, array.flat[:1], dtype)
    elif array.size > 1 and dtype in dtypes.REALS:
        proto.tensor_content = array.tobytes()
    else:
        write_elements(proto, array, dtype)


def stored_part(proto: Any) -> tuple[Array, tuple[int, ...]]:
    """The first elements, of which the last fills the rest, and the shape."""
    dtype, shape = dtype_from(proto.dtype), shape_from(proto.tensor_shape)
    items, size = elements_from(proto, dtype), math.prod(shape)
    if items.size > size or (items.size < size and proto.tensor_content):
        raise ValueError(f"{items.size} elements do not make a tensor of shape {list(shape)}")
    if size and not items.size:
        items = np.full(1, b"" if dtype is dtypes.string else 0, dtype.numpy)
    return items, shape


def is_abridged(items: Array, shape: tuple[int, ...]) -> bool:
    """Whether filling in the rest would take far more memory than the file spent on it."""
    return items.size > 1 and math.prod(shape) > 64 * items.size + 1024


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False
) -> Any:
    if isinstance(values, messages.TensorProto):
        return values
    array = as_array(values, None if dtype is None else dtypes.as_dtype(dtype).base_dtype)
    if shape is not None:
        if verify_shape and tuple(shape) != array.shape:
            raise TypeError(f"Expected a value of shape {shape}, but got shape {array.shape}")
        array = filled(array.ravel(), tuple(map(int, shape)))
    proto = messages.TensorProto()
    write_tensor(proto, array, dtypes.as_dtype(dtype or array.dtype).base_dtype)
    return proto


def make_ndarray(tensor: Any) -> Array:
    return filled(*stored_part(tensor)).copy()
