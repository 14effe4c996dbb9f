"""tf.TensorArray: a list of tensors, held as the rows of one buffer that loops update in place."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import (
    Sizes,
    TensorShape,
    as_sizes,
    element_count,
    merge_sizes,
    with_rank,
)
from graphjit.graph.tensor import CompositeTensor, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import require_rank, require_same_shape, zeros
from graphjit.ops.basic import ensure_shape, identity, no_op, with_dependencies
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.resizing import Resize, covering, is_blank, resized, resized_like, shape_beside
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.static import static_value

__all__ = ["TensorArray"]


def _check_indices(ctx: Context, indices: ir.Node, size: ir.Node) -> None:
    def message(ok: ir.Array, indices: ir.Array, size: ir.Array) -> str:
        return f"index {indices[~ok].flat[0]} is outside an array of size {size}"

    inside = ir.apply("and", ir.apply("less_equal", 0, indices), ir.apply("less", indices, size))
    ctx.check(inside, message, indices, size)


def _lower_write(
    ctx: Context,
    rows: ir.Node,
    written: ir.Node,
    indices: ir.Node,
    values: ir.Node,
    size: ir.Node,
    *,
    dynamic_size: bool,
    ragged: bool,
) -> list[ir.Node]:
    require_same_shape(values.shape[: indices.rank], indices.shape)
    element = values.shape[indices.rank :]
    if not (ragged or is_blank(rows) or ir.equal_shapes(rows.shape[1:], element)):
        shapes = f"{ir.show_shape(element)}, but the others have {ir.show_shape(rows.shape[1:])}"
        raise ir.ShapeError(f"the new element has shape {shapes}. Is `infer_shape=False` missing?")
    length = max(written.shape[0], ctx.bound(size)) if dynamic_size else written.shape[0]
    shape = covering(rows, zeros((length, *element), values.dtype))
    rows, written = resized(rows, shape), resized(written, shape[:1])
    _check_indices(ctx, indices, size)
    fresh = ir.apply("not", ir.gather(written, indices))
    ctx.check(fresh, lambda ok, at: f"index {at[~ok].flat[0]} has been written already", indices)
    values = resized(values, indices.shape + shape[1:])
    return [
        ir.scatter(None, rows, values, indices),
        ir.scatter(None, written, ir.constant(True), indices),
    ]


def _write_gradient(op: Operation, grad: Tensor, unused: None) -> list[Tensor | None]:
    """No row is written twice, so what passes back through the new rows reaches nothing."""
    rows, _, indices, values, _ = op.inputs
    picked = resized_like(op, array.gather(grad, indices), values)
    return [resized_like(op, grad, rows), None, None, picked]


def _read_shape(rows: Tensor, indices: Tensor, size: Tensor, *, element_shape: Sizes) -> Sizes:
    return None if indices.sizes is None or element_shape is None else indices.sizes + element_shape


def _lower_read(
    ctx: Context, rows: ir.Node, indices: ir.Node, size: ir.Node, *, element_shape: Sizes
) -> ir.Node:
    _check_indices(ctx, indices, size)
    if not is_blank(rows):
        return ir.gather(rows, indices)
    if not ir.equal(indices.size, 0):
        raise ir.ShapeError("nothing has been written, and the elements' shape is not known")
    return zeros((*indices.shape, *(size or 0 for size in element_shape or ())), rows.dtype)


def _read_gradient(op: Operation, grad: Tensor) -> IndexedSlices:
    rows, indices, _ = op.inputs
    if indices.rank == 0:
        grad, indices = array.expand_dims(grad, 0), array.expand_dims(indices, 0)
    return IndexedSlices(grad, indices, shape_beside(op, rows))


Write = OpDef(
    "TensorArrayWrite",
    inputs={
        "rows": "T",
        "written": dtypes.bool,
        "indices": dtypes.int32,
        "value": "T",
        "size": dtypes.int32,
    },
    outputs=("T", dtypes.bool),
    shape=lambda *inputs, **attrs: [None, (None,)],
    lower=_lower_write,
    gradient=_write_gradient,
)
Read = OpDef(
    "TensorArrayRead",
    inputs={"rows": "T", "indices": dtypes.int32, "size": dtypes.int32},
    shape=_read_shape,
    lower=_lower_read,
    gradient=_read_gradient,
)


@dataclass
class _Known:
    """What all the versions of one array know of it while the graph is built."""

    element: Sizes
    size: int | None


class TensorArray(CompositeTensor):
    """Each element is written once. A method that writes gives a new array, to be used instead.

    An element can be read any number of times, whatever `clear_after_read` says.
    """

    _grows = True

    @composite("TensorArray")
    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None or flow is not None:
            raise NotImplementedError("tf.TensorArray does not take a `handle` or a `flow`")
        if size is None:
            raise ValueError("tf.TensorArray needs a `size`")
        self.dtype, self.dynamic_size = dtypes.as_dtype(dtype).base_dtype, bool(dynamic_size)
        size, element = _indices(size, 0), as_sizes(element_shape)
        fixed = None if dynamic_size else static_value(size)
        self._known = _Known(element, None if fixed is None else int(fixed))
        is_shaped = element is not None and element_count(element) is not None
        self.flow = array.zeros([size, *(element or ())] if is_shaped else [0], self.dtype)
        self._written = array.zeros([size], dtypes.bool)
        self._size = size if dynamic_size else None
        # Elements that may differ in shape are padded, and their own shapes are kept beside them.
        is_ragged = not (infer_shape or is_shaped)
        self._shapes = TensorArray(dtypes.int32, size, dynamic_size) if is_ragged else None

    def _components(self) -> Sequence[Tensor]:
        own = [self.flow, self._written] + ([] if self._size is None else [self._size])
        return own if self._shapes is None else [*own, *self._shapes._components()]

    def _from_components(self, tensors: Sequence[Tensor]) -> TensorArray:
        new = copy.copy(self)
        new.flow, new._written, *rest = tensors
        new._size = rest.pop(0) if self.dynamic_size else None
        new._shapes = self._shapes and self._shapes._from_components(rest)
        return new

    def _value_from(self, arrays: Sequence[Any]) -> Any:
        raise TypeError("A TensorArray cannot be fetched; fetch its stack() or concat()")

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._known.element)

    def identity(self) -> TensorArray:
        return self._from_components([identity(x) for x in self._components()])

    def size(self, name: str | None = None) -> Tensor:
        size = self._known.size if self._size is None else self._size
        if size is None:
            return array.size(self._written, name)
        return array.reshape(size, [], name) if self.dynamic_size else convert_to_tensor(size)

    def close(self, name: str | None = None) -> Operation:
        """There is nothing to release: an array lasts for one run."""
        return no_op(name)

    @composite("TensorArrayRead")
    def read(self, index: Any, name: str | None = None) -> Tensor:
        """One element. It is zero if it has not been written."""
        index = _indices(index, 0)
        row = self._padded(index)
        return row if self._shapes is None else self._cropped(row, self._shapes.read(index), ())

    @composite("TensorArrayGather")
    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        indices = _indices(indices, 1)
        rows = self._padded(indices)
        if self._shapes is None:
            return rows
        shapes = self._shapes.gather(indices)
        shape = array.reshape(shapes[:1], [-1])
        with_count = array.concat([array.shape(indices), _all_equal(shapes, shape)], 0)
        return self._cropped(rows, with_count, with_rank(indices.sizes, 1))

    @composite("TensorArrayStack")
    def stack(self, name: str | None = None) -> Tensor:
        return self.gather(math.range(self.size()))

    @composite("TensorArrayConcat")
    def concat(self, name: str | None = None) -> Tensor:
        """The elements, joined along their first axis."""
        if self._shapes is None:
            rows = self.stack()
            shape = array.shape(rows)
            joined = array.reshape(rows, array.concat([[shape[0] * shape[1]], shape[2:]], 0))
        else:
            rows, shapes = self._padded(math.range(self.size())), self._shapes.stack()
            lengths = _all_equal(shapes[:, 1:], array.shape(rows)[2:], shapes[:, 0])
            used = array.where(array.sequence_mask(lengths, array.shape(rows)[1]))
            joined = array.gather_nd(rows, used)
        element = self._known.element
        joined.set_shape(element and (None, *element[1:]))
        return joined

    @composite("TensorArrayWrite")
    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        index = _indices(index, 0)
        return self._with(index, self._values(value, 0), index + 1)

    @composite("TensorArrayScatter")
    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        indices = _indices(indices, 1)
        return self._with(indices, self._values(value, 1), math.reduce_max(indices) + 1)

    @composite("TensorArrayUnstack")
    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        value = self._values(value, 1)
        count = array.shape(value)[0]
        return self._with(math.range(count), value, count)

    @composite("TensorArraySplit")
    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """Writes the pieces of `value`, which have these lengths along its first axis."""
        value, lengths = convert_to_tensor(value, self.dtype), _indices(lengths, 1)
        shape, count = array.shape(value), array.size(lengths)
        lengths = _all_equal(math.reduce_sum(lengths), shape[0], lengths)
        longest = math.maximum(math.reduce_max(lengths), 0)
        places = math.cumsum(lengths, exclusive=True)[:, None] + math.range(longest)
        rows = array.gather(value, math.minimum(places, shape[0] - 1))
        if self._shapes is None:
            return self.unstack(_all_equal(lengths, longest, rows))
        shapes = array.concat([lengths[:, None], array.tile(shape[None, 1:], [count, 1])], 1)
        return self._with(math.range(count), rows, count, shapes)

    def _padded(self, indices: Tensor) -> Tensor:
        element = self._known.element if self._shapes is None else None
        return Read(self.flow, indices, self.size(), element_shape=element)

    def _cropped(self, rows: Tensor, shape: Tensor, leading: tuple[int | None, ...]) -> Tensor:
        cropped, element = Resize(rows, shape), self._known.element
        cropped.set_shape(None if element is None else leading + element)
        return cropped

    def _values(self, value: Any, leading: int) -> Tensor:
        values = convert_to_tensor(value, self.dtype, "value")
        require_rank(values.sizes, leading)
        element = merge_sizes(self._known.element, values.sizes and values.sizes[leading:])
        if self._shapes is None:
            self._known.element = element
        return values

    def _with(
        self, indices: Tensor, values: Tensor, end: Tensor, shapes: Tensor | None = None
    ) -> TensorArray:
        """`end` is one more than the greatest of the indices."""
        new = copy.copy(self)
        if self.dynamic_size:
            new._size = math.maximum(self.size(), end)
        options: Any = {"dynamic_size": self.dynamic_size, "ragged": self._shapes is not None}
        new.flow, new._written = Write.many(
            self.flow, self._written, indices, values, new.size(), **options
        )
        if self._shapes is not None:
            if shapes is None:
                shape = array.shape(values)[indices.rank :]
                shapes = array.tile([shape], [array.size(indices), 1]) if indices.rank else shape
            new._shapes = self._shapes._with(indices, shapes, end)
        return new


def _indices(value: Any, rank: int) -> Tensor:
    indices = convert_to_tensor(value, dtype_hint=dtypes.int32)
    if not indices.dtype.is_integer:
        raise TypeError(f"The indices and sizes of a TensorArray are integers, not {indices!r}")
    sizes = with_rank(indices.sizes, rank)
    return math.cast(ensure_shape(indices, sizes) if indices.rank is None else indices, np.int32)


def _all_equal(a: Tensor, b: Tensor, result: Tensor | None = None) -> Any:
    """`result`, or else `b`, once the sizes in `a` are seen to be those in `b`."""
    same = Assert(math.reduce_all(math.equal(a, b)), ["Inconsistent shapes:", a, b], summarize=20)
    return with_dependencies([same], b if result is None else result)
