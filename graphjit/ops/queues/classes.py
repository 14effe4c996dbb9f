"""The queue classes, whose methods add the ops that work on a queue."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from graphjit.graph import dtypes as dtype_names
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.graph import get_default_graph
from graphjit.graph.nest import as_list
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import TensorShape, common_sizes, merge_size, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.queues import definitions as ops
from graphjit.ops.random.streams import seed_attrs
from graphjit.ops.static import constant_value

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "PriorityQueue", "QueueBase", "RandomShuffleQueue"]


class QueueBase:
    """An element is a tensor for each dtype: a list of them, or with `names` a dict."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        for what, given in (("shapes", shapes), ("names", names)):
            if given is not None and len(given) != len(dtypes):
                raise ValueError(f"A queue needs as many {what} as dtypes: {given}, {dtypes}")
        self.dtypes: list[DType] = list(dtypes)
        self.shapes = [TensorShape(shape) for shape in shapes or [None] * len(dtypes)]
        self.names, self.queue_ref = names, queue_ref
        self._stem = queue_ref.op.name.rpartition("/")[2]

    @staticmethod
    def from_list(index: Any, queues: Sequence[QueueBase]) -> QueueBase:
        """Stands for `queues[index]`, in each run."""
        if not isinstance(queues, list) or {isinstance(x, QueueBase) for x in queues} != {True}:
            raise TypeError(f"Expected a list of queues, not {queues!r}")
        first = queues[0]
        if any((x.dtypes, x.names) != (first.dtypes, first.names) for x in queues):
            raise TypeError("The queues must agree in their dtypes and names")
        components = zip(*(x.shapes for x in queues), strict=True)
        shapes = [reduce(common_sizes, [shape.sizes for shape in each]) for each in components]
        chosen = array.gather(array.stack([x.queue_ref for x in queues]), index)
        return QueueBase(first.dtypes, shapes, first.names, chosen)

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """Its run waits for room, and raises CancelledError if the queue is closed."""
        with name_scope(name, f"{self._stem}_enqueue", [self.queue_ref]) as scope:
            tensors = self._components(vals)
            for x, shape in zip(tensors, self.shapes, strict=True):
                merge_sizes(x.sizes, shape.sizes)
            return ops.Enqueue.operation(
                self.queue_ref, *tensors, Tcomponents=self.dtypes, name=scope
            )

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """An element for each index along the first axis."""
        with name_scope(name, f"{self._stem}_EnqueueMany", [self.queue_ref]) as scope:
            tensors, length = self._components(vals), None
            for x, shape in zip(tensors, self.shapes, strict=True):
                if x.sizes == ():
                    raise ValueError(f"enqueue_many needs a first dimension, which {x!r} lacks")
                if x.sizes is not None:
                    length = merge_size(length, x.sizes[0])
                    merge_sizes(x.sizes[1:], shape.sizes)
            return ops.EnqueueMany.operation(
                self.queue_ref, *tensors, Tcomponents=self.dtypes, name=scope
            )

    def _components(self, vals: Any) -> list[Tensor]:
        if isinstance(vals, dict) != bool(self.names):
            raise ValueError("A queue takes a dict if it has `names`, and only then")
        if self.names and sorted(vals) != sorted(self.names):
            raise ValueError(f"The keys {sorted(vals)} are not the queue's {sorted(self.names)}")
        vals = [vals[key] for key in self.names] if self.names else as_list(vals)
        if len(vals) < len(self.dtypes):
            raise ValueError(f"The queue has {len(self.dtypes)} components, not {len(vals)}")
        # As in TensorFlow, values beyond the last component are dropped.
        pairs = enumerate(zip(vals, self.dtypes, strict=False))
        return [convert_to_tensor(x, dtype, f"component_{n}") for n, (x, dtype) in pairs]

    def dequeue(self, name: str | None = None) -> Any:
        """Its run waits for an element, and raises OutOfRangeError if none can come."""
        return self._taken(ops.Dequeue, [], name or f"{self._stem}_Dequeue", ())

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """`n` elements, stacked."""
        count = constant_value(n)
        length = int(count) if count is not None and count >= 0 else None
        return self._taken(ops.DequeueMany, [n], name or f"{self._stem}_DequeueMany", (length,))

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """As `dequeue_many`, but a closed queue gives what is left."""
        return self._taken(ops.DequeueUpTo, [n], name or f"{self._stem}_DequeueUpTo", (None,))

    def _taken(self, op: OpDef, inputs: list[Any], name: str, leading: tuple[Any, ...]) -> Any:
        tensors = op.many(self.queue_ref, *inputs, component_types=self.dtypes, name=name)
        for x, shape in zip(tensors, self.shapes, strict=True):
            x.set_shape(None if shape.sizes is None else (*leading, *shape.sizes))
        if self.names:
            return dict(zip(self.names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        """No more elements can be added, and dequeues no longer wait."""
        cancels, name = bool(cancel_pending_enqueues), name or f"{self._stem}_Close"
        return ops.Close.operation(self.queue_ref, cancel_pending_enqueues=cancels, name=name)

    def is_closed(self, name: str | None = None) -> Tensor:
        return ops.IsClosed(self.queue_ref, name=name or f"{self._stem}_Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        return ops.Size(self.queue_ref, name=name or f"{self._stem}_Size")


def _described(
    op: OpDef, dtypes: Any, shapes: Any, names: Any, shared_name: Any, name: Any, **attrs: Any
) -> tuple[list[DType], Any, Any, Tensor]:
    """Adds a queue's op, and gives the arguments of a QueueBase."""
    if (graph := get_default_graph()).eager:
        raise RuntimeError("A queue needs a graph. In eager mode, use tf.data")
    types = [as_dtype(dtype).base_dtype for dtype in as_list(dtypes)]
    sizes = _sizes_of(shapes, may_vary=op is ops.PaddingFIFOQueue)
    attrs |= {"component_types": types, "shapes": sizes or []}
    named = graph.memo("shared queues") if shared_name else {}
    if shared_name not in named:
        named[shared_name] = op(name=name, **attrs)
    if (handle := named[shared_name]).op.definition is not op or handle.op.attrs != attrs:
        raise ValueError(f"Another kind of queue has the `shared_name` {shared_name!r}")
    return types, sizes, None if names is None else as_list(names), handle


def _sizes_of(shapes: Any, may_vary: bool) -> list[Any] | None:
    """`shapes` is a list of shapes, or a single one."""
    if may_vary and not (isinstance(shapes, list | tuple) and shapes):
        raise ValueError(f"A padding queue needs a list of `shapes`, not {shapes!r}")
    if shapes is None:
        return None
    if not isinstance(shapes, TensorShape | list | tuple):
        raise TypeError(f"`shapes` must be a shape or a list of shapes, not {shapes!r}")
    if isinstance(shapes, TensorShape) or all(isinstance(x, int | None) for x in shapes):
        shapes = [shapes]
    sizes = [TensorShape(shape).sizes for shape in shapes]
    if any(x is None or (None in x and not may_vary) for x in sizes):
        known = "of known rank" if may_vary else "fully defined"
        raise ValueError(f"All shapes must be {known}: {sizes}")
    return sizes


class FIFOQueue(QueueBase):
    """First in, first out."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        given = dtypes, shapes, names, shared_name, name
        super().__init__(*_described(ops.FIFOQueue, *given, capacity=_capacity(capacity)))


class PaddingFIFOQueue(QueueBase):
    """`dequeue_many` pads each unknown dimension, with zeros or empty strings."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        given = dtypes, shapes, names, shared_name, name
        super().__init__(*_described(ops.PaddingFIFOQueue, *given, capacity=_capacity(capacity)))


class RandomShuffleQueue(QueueBase):
    """Gives a random element. Until it is closed, it holds `min_after_dequeue` back."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        given = dtypes, shapes, names, shared_name, name
        attrs = seed_attrs(seed)
        attrs |= {"capacity": _capacity(capacity), "min_after_dequeue": int(min_after_dequeue)}
        super().__init__(*_described(ops.RandomShuffleQueue, *given, **attrs))


class PriorityQueue(QueueBase):
    """An int64 comes before the components of `types`, and the lowest leaves first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        given = types, shapes, names, shared_name, name
        types, sizes, *rest = _described(ops.PriorityQueue, *given, capacity=_capacity(capacity))
        super().__init__([dtype_names.int64, *types], sizes and [(), *sizes], *rest)


def _capacity(capacity: int | None) -> int:
    return -1 if capacity is None else int(capacity)
