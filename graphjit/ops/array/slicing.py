"""Slices, and Python's subscripts.

An offset that depends on data is gathered, so that a new value needs no new program.
"""

from __future__ import annotations

import builtins
import operator
from typing import Any, Literal, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES
from graphjit.graph.shapes import Size, Sizes, merge_size, with_rank
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ir import primitives as prim
from graphjit.ops import array, math
from graphjit.ops.axes import (
    add_axes,
    check_range,
    drop_axes,
    gather_along,
    require_same_shape,
    unknown_sizes,
    valid_shape,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import constant_of, convert_to_tensor
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import partial_value

__all__ = ["newaxis", "slice", "strided_slice"]

newaxis = None

# What a subscript does with an axis, and its place among the subscripts (-1 for none).
Entry: TypeAlias = tuple[Literal["new", "whole", "index", "range"], int]
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _entries(count: int, rank: int, masks: dict[str, int]) -> list[Entry]:
    """An entry for each axis, old or new: the ellipsis, or the end, stands for whole axes."""
    ellipsis = masks["ellipsis_mask"]
    if ellipsis & (ellipsis - 1):
        raise ir.ShapeError("a subscript can hold only one ellipsis")
    entries: list[Entry] = []
    for place in range(count):
        if not ellipsis >> place & 1:
            new, index = (masks[mask] >> place & 1 for mask in _MASKS[3:])
            entries.append(("new" if new else "index" if index else "range", place))
    used = sum(kind != "new" for kind, _ in entries)
    if used > rank:
        raise ir.ShapeError(f"{used} subscripts are too many for rank {rank}")
    gap = ellipsis.bit_length() - 1 if ellipsis else count
    entries[gap:gap] = [("whole", -1)] * (rank - used)
    return entries


def _is_open(masks: dict[str, int], place: int) -> tuple[bool, bool]:
    return bool(masks["begin_mask"] >> place & 1), bool(masks["end_mask"] >> place & 1)


def _position(index: ir.Extent, extent: ir.Extent) -> ir.Extent:
    position = index + extent if index < 0 else index
    if not 0 <= position < extent:
        shown = ir.first_value(index), ir.first_value(extent)
        raise ir.ShapeError("index {} is out of range for an axis of size {}".format(*shown))
    return position


def _span(
    extent: ir.Extent, begin: ir.Extent | None, end: ir.Extent | None, step: int
) -> tuple[ir.Extent, ir.Extent]:
    """The start and the length of `[begin:end:step]`. An open end does not look at `extent`."""
    if not step:
        raise ir.ShapeError("the step of a slice must not be 0")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(index: ir.Extent | None, default: ir.Extent) -> ir.Extent:
        if index is None:
            return default
        return max(index + extent, low) if index < 0 else min(index, high)

    start = clamped(begin, low if step > 0 else high)
    stop = clamped(end, high if step > 0 else low)
    distance = max(stop - start if step > 0 else start - stop, 0)
    return start, (distance + abs(step) - 1) // abs(step)


def _strided_shape(x: Tensor, *bounds: Tensor, **masks: int) -> Sizes:
    count = None
    for bound in bounds:
        count = merge_size(count, with_rank(bound.sizes, 1)[0])
    if x.sizes is None or count is None:
        return None
    begins, ends, steps = (partial_value(bound) or (None,) * count for bound in bounds)
    old, sizes = iter(x.sizes), list[Size]()
    for kind, place in _entries(count, len(x.sizes), masks):
        size = 1 if kind == "new" else next(old)
        if kind == "range":
            sizes.append(
                _static_length(size, begins[place], ends[place], steps[place], masks, place)
            )
        elif kind != "index":
            sizes.append(size)
        elif size is not None and (index := begins[place]) is not None:
            _position(index, size)
    return tuple(sizes)


def _static_length(
    size: Size, begin: Size, end: Size, step: Size, masks: dict[str, int], place: int
) -> Size:
    open_begin, open_end = _is_open(masks, place)
    if step == 0:
        raise ValueError("the step of a slice must not be 0")
    if size is None or step is None or (begin is None and not open_begin):
        return None
    if end is None and not open_end:
        return None
    return int(_span(size, None if open_begin else begin, None if open_end else end, step)[1])


def _elements(vector: ir.Node) -> list[ir.Node]:
    """The scalars of a vector. Those that were stacked stay apart, so some can be static."""
    if vector.rank != 1:
        raise ir.ShapeError(f"expected a vector, but got shape {ir.show_shape(vector.shape)}")
    if vector.primitive is prim.concat:
        return [scalar for piece in vector.inputs for scalar in _elements(piece)]
    return [ir.view(vector, (), (), (place,)) for place in range(vector.shape[0])]


def _static_element(ctx: Context, vector: ir.Node, place: int) -> ir.Extent:
    """Asks for the whole vector only if this element is not static on its own."""
    element = _elements(vector)[place]
    return ctx.extents(vector)[place] if ctx.known(element) is None else ctx.extent(element)


def _pick(ctx: Context, x: ir.Node, axis: int, index: ir.Node) -> ir.Node:
    extent = x.shape[axis]
    if ctx.known(index) is not None:
        return drop_axes(ir.narrow(x, axis, _position(ctx.extent(index), extent), 1), [axis])
    check_range(ctx, "index", index, -extent, extent)
    wrapped = ir.apply("select", ir.apply("less", index, 0), ir.apply("add", index, extent), index)
    return gather_along(x, axis, wrapped)


def lower_strided_slice(
    ctx: Context, x: ir.Node, begin: ir.Node, end: ir.Node, strides: ir.Node, **masks: int
) -> ir.Node:
    require_same_shape(begin.shape, end.shape)
    require_same_shape(begin.shape, strides.shape)
    begins, steps = _elements(begin), ctx.integers(strides)
    axis = 0
    for kind, place in _entries(len(begins), x.rank, masks):
        if kind == "index":
            x = _pick(ctx, x, axis, begins[place])
            continue
        if kind == "new":
            x = add_axes(x, [axis])
        elif kind == "range":
            step, (open_begin, open_end) = steps[place], _is_open(masks, place)
            first = None if open_begin else _static_element(ctx, begin, place)
            last = None if open_end else _static_element(ctx, end, place)
            x = ir.narrow(x, axis, *_span(x.shape[axis], first, last, step), step)
        axis += 1
    return x


def _block_length(extent: ir.Extent, start: ir.Extent, size: ir.Extent) -> ir.Extent:
    length = extent - start if size == -1 else size
    if start < 0 or length < 0 or start + length > extent:
        shown = map(ir.first_value, (size, start, extent))
        raise ir.ShapeError("cannot take {} elements from {} on, out of {}".format(*shown))
    return length


def _slice_shape(x: Tensor, begin: Tensor, size: Tensor) -> Sizes:
    rank = merge_size(with_rank(begin.sizes, 1)[0], with_rank(size.sizes, 1)[0])
    unknown = unknown_sizes(merge_size(rank, x.rank))
    if unknown is None:
        return None
    lengths: list[Size] = []
    columns = x.sizes or unknown, partial_value(begin) or unknown, partial_value(size) or unknown
    for extent, start, length in zip(*columns, strict=True):
        if extent is not None and start is not None and length == -1:
            length = int(_block_length(extent, start, length))
        lengths.append(None if length == -1 else length)
    return tuple(lengths)


def _lower_slice(ctx: Context, x: ir.Node, begin: ir.Node, size: ir.Node) -> ir.Node:
    require_same_shape(begin.shape, (x.rank,))
    require_same_shape(size.shape, (x.rank,))
    for axis, (start, length) in enumerate(zip(_elements(begin), ctx.extents(size), strict=True)):
        if length == -1 or ctx.known(start) is not None:
            first = _static_element(ctx, begin, axis)
            x = ir.narrow(x, axis, first, _block_length(x.shape[axis], first, length))
        else:
            valid_shape([length])
            check_range(ctx, f"begin[{axis}]", start, 0, x.shape[axis] - length + 1)
            if length != x.shape[axis]:
                x = gather_along(x, axis, ir.apply("add", start, ir.iota(length, start.dtype)))
    return x


StridedSlice = LinearOp(
    "StridedSlice",
    inputs={"input": "T", "begin": "Index", "end": "Index", "strides": "Index"},
    dtypes={"Index": INDICES},
    shape=_strided_shape,
    lower=lower_strided_slice,
)
Slice = LinearOp(
    "Slice",
    inputs={"input": "T", "begin": "Index", "size": "Index"},
    dtypes={"Index": INDICES},
    shape=_slice_shape,
    lower=_lower_slice,
)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of `size` that starts at `begin`. A size of -1 reaches the end of its axis."""
    return Slice(input_, begin, size, name=name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """A subscript spelled out: bit `i` of each mask describes `begin[i]:end[i]:strides[i]`."""
    strides = array.ones_like(begin) if strides is None else strides
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return StridedSlice(
        input_, begin, end, strides, name=name, **dict(zip(_MASKS, masks, strict=True))
    )


def subscript(x: Operand, key: Any) -> Tensor:
    """`x[key]`: integers, scalar tensors, slices, None and `...`; or a mask of bools."""
    if isinstance(key, bool) or getattr(key, "dtype", None) == dtypes.bool:
        return array.boolean_mask(x, key)
    return _sliced(x, key)


@composite("strided_slice")
def _sliced(x: Operand, key: Any, name: str | None = None) -> Tensor:
    bounds, masks = bounds_for(key)
    return StridedSlice(x, *bounds, name=name, **masks)


def bounds_for(key: Any) -> tuple[list[Tensor], dict[str, Any]]:
    """The inputs and the attrs of the StridedSlice that `x[key]` is."""
    rows: list[tuple[Any, Any, Any]] = []
    masks = dict.fromkeys(_MASKS, 0)
    for place, item in enumerate(key if isinstance(key, tuple | list) else (key,)):
        if isinstance(item, builtins.slice):
            masks["begin_mask"] |= (item.start is None) << place
            masks["end_mask"] |= (item.stop is None) << place
            rows.append((_index(item.start, 0), _index(item.stop, 0), _index(item.step, 1)))
        elif item is None or item is ...:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << place
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= 1 << place
            index = _index(item, 0)
            rows.append((index, index + 1, 1))
    wide = any(_is_wide(index) for row in rows for index in row)
    dtype = dtypes.int64 if wide else dtypes.int32
    return [_vector([row[column] for row in rows], dtype) for column in range(3)], masks


def _index(item: Any, default: int) -> Any:
    if item is None:
        return default
    if isinstance(item, Operand) and item.dtype.is_integer and not item.rank:
        return convert_to_tensor(item)
    if isinstance(item, Operand) or np.ndim(item) or not hasattr(item, "__index__"):
        raise TypeError(
            "Only integers, slices, `...`, None and scalar integer tensors are valid indices, "
            f"not {item!r}; to pick several, use tf.gather"
        )
    return operator.index(item)


def _is_wide(index: Any) -> bool:
    return bool(index.dtype.size == 8 if isinstance(index, Tensor) else abs(index) >= 2**31)


def _vector(indices: list[Any], dtype: dtypes.DType) -> Tensor:
    if not any(isinstance(index, Tensor) for index in indices):
        return constant_of(np.array(indices, dtype.numpy), dtype, "stack")
    return array.stack([math.cast(i, dtype) if isinstance(i, Tensor) else i for i in indices])
