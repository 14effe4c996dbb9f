"""The queue ops. A queue's tensor holds its Buffer, of which each session has its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes, compatible, show_sizes
from graphjit.ir import Array
from graphjit.ops.callbacks import boxed
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.queues.buffers import Buffer
from graphjit.ops.queues.orders import Element, Fifo, Prioritised, Shuffled


def stateful_op(type: str, host: Callable[..., Any], **fields: Any) -> OpDef:
    """A host op whose result is a scalar, unless `fields` say otherwise."""
    fields.setdefault("shape", lambda *inputs, **attrs: ())
    return OpDef(type, host=host, gradient=no_gradient, stateful=True, **fields)


def resource_op(type: str, make: Callable[..., Any]) -> OpDef:
    """Its tensor holds what `make(ctx, **attrs)` gave, once in each session."""

    @wraps(make)  # whose signature tells an import which attrs the op needs
    def host(ctx: HostContext, **attrs: Any) -> Any:
        if "resource" not in ctx.state:
            ctx.state.setdefault("resource", boxed(make(ctx, **attrs)))
        return ctx.state["resource"]

    return stateful_op(type, host, output=dtypes.resource)


def _fifo(ctx: HostContext, *, capacity: int, component_types: Any, shapes: Any) -> Buffer:
    return Buffer(ctx, Fifo(), capacity, component_types, shapes)


def _shuffling(
    ctx: HostContext, *, capacity: int, component_types: Any, shapes: Any, **order: int
) -> Buffer:
    least = order["min_after_dequeue"]
    if least < 0 or 0 <= capacity <= least:
        raise ctx.error(f"`min_after_dequeue` must be in [0, {capacity}), not {least}")
    return Buffer(ctx, Shuffled(**order), capacity, component_types, shapes)


def _prioritising(ctx: HostContext, *, capacity: int, component_types: Any, shapes: Any) -> Buffer:
    types, shapes = [dtypes.int64, *component_types], [(), *shapes] if shapes else []
    return Buffer(ctx, Prioritised(), capacity, types, shapes)


def _check_shapes(ctx: HostContext, queue: Buffer, shapes: Sequence[tuple[int, ...]]) -> None:
    for place, (shape, wanted) in enumerate(zip(shapes, queue.shapes, strict=False)):
        if shape != wanted and not compatible(shape, wanted):
            sizes = f"{show_sizes(wanted)}, not {show_sizes(shape)}"
            raise ctx.error(f"component {place} of '{queue.name}' must have the shape {sizes}")


def _kept(array: Array) -> Any:
    """A fed array is the user's to change once the run is over."""
    if not array.ndim:
        return array[()]
    return array.copy() if array.flags.writeable else array


def _enqueue(ctx: HostContext, handle: Array, *arrays: Array, **attrs: Any) -> None:
    queue = handle.item()
    _check_shapes(ctx, queue, [array.shape for array in arrays])
    queue.enqueue(ctx, iter([list(map(_kept, arrays))]), 1)


def _enqueue_many(ctx: HostContext, handle: Array, *arrays: Array, **attrs: Any) -> None:
    queue, shapes = handle.item(), [array.shape for array in arrays]
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ctx.error(f"the components must agree in their first dimension, but are {shapes}")
    _check_shapes(ctx, queue, [shape[1:] for shape in shapes])
    queue.enqueue(ctx, zip(*map(_kept, arrays), strict=True), shapes[0][0])


def _dequeue(ctx: HostContext, handle: Array, **attrs: Any) -> Any:
    return handle.item().dequeue(ctx, 1)[0]


def _dequeue_batch(ctx: HostContext, handle: Array, n: Array, **attrs: Any) -> list[Array]:
    queue = handle.item()
    if n.ndim or n < 0:
        raise ctx.error(f"`n` must be a scalar that is not negative, not {n}")
    if not queue.shapes:
        raise ctx.error(f"the queue '{queue.name}' needs `shapes` to give several elements at once")
    elements: list[Element] = queue.dequeue(ctx, int(n), ctx.op.definition is DequeueUpTo)
    columns = zip(*elements, strict=True) if elements else [()] * len(queue.shapes)
    return list(map(_joined, columns, queue.dtypes, queue.shapes))


def _joined(values: Sequence[Any], dtype: DType, sizes: Any) -> Array:
    if values and None not in sizes:
        return np.array(values, dtype.numpy)
    return padded(values, sizes, np.array(b"" if dtype is dtypes.string else 0, dtype.numpy))


def padded(values: Sequence[Any], sizes: Sequence[int | None], padding: Array) -> Array:
    """A batch of `values`. An unknown size is that of the largest."""
    shapes = [getattr(value, "shape", ()) for value in values]
    largest = map(max, zip([0] * len(sizes), [0] * len(sizes), *shapes, strict=True))
    shape = [most if size is None else size for most, size in zip(largest, sizes, strict=True)]
    batch = np.full([len(values), *shape], padding, padding.dtype)
    for row, value in enumerate(values):
        corner: Any = (row, *map(slice, shapes[row]))
        batch[corner] = value
    return batch


def _dequeue_op(type: str, host: Callable[..., Any], **inputs: DType) -> OpDef:
    """The op does not know the queue's shapes, so whoever makes it sets them."""

    def types(*inputs: Any, component_types: Sequence[DType], **attrs: Any) -> Sequence[DType]:
        return component_types

    def shapes(*inputs: Any, **attrs: Any) -> list[Sizes]:
        return [None] * len(types(**attrs))

    return stateful_op(type, host, inputs=_HANDLE | inputs, outputs=types, shape=shapes)


def _close(ctx: HostContext, handle: Array, *, cancel_pending_enqueues: bool) -> None:
    handle.item().close(ctx, cancel_pending_enqueues)


_HANDLE = {"handle": dtypes.resource}
_ENQUEUES = {"inputs": {**_HANDLE, "*components": None}, "outputs": ()}

FIFOQueue = resource_op("FIFOQueueV2", _fifo)
PaddingFIFOQueue = resource_op("PaddingFIFOQueueV2", _fifo)
RandomShuffleQueue = resource_op("RandomShuffleQueueV2", _shuffling)
PriorityQueue = resource_op("PriorityQueueV2", _prioritising)
Enqueue = stateful_op("QueueEnqueueV2", _enqueue, **_ENQUEUES)
EnqueueMany = stateful_op("QueueEnqueueManyV2", _enqueue_many, **_ENQUEUES)
Dequeue = _dequeue_op("QueueDequeueV2", _dequeue)
DequeueMany = _dequeue_op("QueueDequeueManyV2", _dequeue_batch, n=dtypes.int32)
DequeueUpTo = _dequeue_op("QueueDequeueUpToV2", _dequeue_batch, n=dtypes.int32)
Close = stateful_op("QueueCloseV2", _close, inputs=_HANDLE, outputs=())
Size = stateful_op("QueueSizeV2", lambda ctx, x: x.item().size, inputs=_HANDLE, output=dtypes.int32)
IsClosed = stateful_op(
    "QueueIsClosedV2", lambda ctx, x: x.item().is_closed, inputs=_HANDLE, output=dtypes.bool
)
