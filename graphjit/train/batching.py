"""`batch` and `shuffle_batch`: a queue of examples, its runner, and the op that takes a batch.

The `_join` forms have a thread for each of several sources. The `maybe_` forms drop examples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from graphjit.formats import file_ops
from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array
from graphjit.ops.basic import no_op
from graphjit.ops.control import cond
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from graphjit.ops.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from graphjit.train.producers import summarise_fullness
from graphjit.train.queue_runner import QueueRunner, add_queue_runner

__all__ = [
    "batch",
    "batch_join",
    "maybe_batch",
    "maybe_batch_join",
    "maybe_shuffle_batch",
    "maybe_shuffle_batch_join",
    "shuffle_batch",
    "shuffle_batch_join",
]

Name = str | None


@dataclass
class _Batching:
    """What all the forms share. Each source is a list or a dict of tensors."""

    sources: Sequence[Any]
    keep_input: Any
    batch_size: Any
    capacity: int
    num_threads: int
    enqueue_many: bool
    shapes: Any
    allow_smaller_final_batch: bool
    shared_name: Name

    def in_order(self, dynamic_pad: bool, name: Name, default_name: str) -> Any:
        with name_scope(name, default_name) as scope:
            queue = PaddingFIFOQueue if dynamic_pad else FIFOQueue
            return self._build(partial(queue, self.capacity), 0, "", scope)

    def shuffled(self, least: int, seed: int | None, name: Name, default_name: str) -> Any:
        if self.capacity <= least:
            raise ValueError(
                f"`capacity` must exceed `min_after_dequeue`: {self.capacity}, {least}"
            )
        with name_scope(name, default_name) as scope:
            queue = partial(RandomShuffleQueue, self.capacity, least, seed=seed)
            return self._build(queue, least, f"over_{least}_", scope)

    def _build(self, make: Callable[..., QueueBase], least: int, label: str, scope: str) -> Any:
        if get_default_graph().eager:
            raise RuntimeError("Batching by queues needs a graph. In eager mode, use tf.data")
        keys, given = self._keys_and_tensors()
        sources = [list(map(self._dense, tensors)) for tensors in given]
        types = [x.dtype.base_dtype for x in sources[0]]
        if any([x.dtype.base_dtype for x in tensors] != types for tensors in sources):
            raise TypeError(f"All the sources must have the dtypes {types}")
        queue = make(types, self.shapes or self._shapes(sources), shared_name=self.shared_name)
        enqueues = [self._enqueue(queue, tensors) for tensors in sources]
        add_queue_runner(QueueRunner(queue, enqueues * self.num_threads))
        room = self.capacity - least
        summarise_fullness(queue, f"fraction_{label}of_{room}_full", room, least)
        take = queue.dequeue_up_to if self.allow_smaller_final_batch else queue.dequeue_many
        taken = take(self.batch_size, scope)
        batch = list(map(self._restored, taken if len(types) > 1 else [taken], given[0]))
        if keys is not None:
            return dict(zip(keys, batch, strict=True))
        return batch if len(batch) > 1 else batch[0]

    def _keys_and_tensors(self) -> tuple[list[Any] | None, list[list[Any]]]:
        sources, keys = self.sources, None
        if sources and isinstance(sources[0], dict):
            keys = sorted(sources[0], key=str)
            if any(source.keys() != sources[0].keys() for source in sources):
                raise ValueError(f"All the sources must have the keys {keys}")
            sources = [[source[key] for key in keys] for source in sources]
        tensors = [list(map(convert_to_tensor_or_sparse_tensor, source)) for source in sources]
        if not (tensors and tensors[0]):
            raise ValueError("There are no tensors to batch")
        return keys, tensors

    def _dense(self, x: Any) -> Tensor:
        pack = file_ops.serialize_many_sparse if self.enqueue_many else file_ops.serialize_sparse
        return pack(x, out_type=dtypes.variant) if isinstance(x, SparseTensor) else x

    def _restored(self, batch: Tensor, like: Any) -> Any:
        if not isinstance(like, SparseTensor):
            return batch
        rank = None if like.sizes is None else len(like.sizes) + (not self.enqueue_many)
        return file_ops.deserialize_many_sparse(batch, like.dtype, rank)

    def _shapes(self, sources: list[list[Tensor]]) -> list[Any]:
        components = zip(*sources, strict=True)
        start = int(bool(self.enqueue_many))
        return [reduce(merge_sizes, (x.shape[start:].sizes for x in each)) for each in components]

    def _enqueue(self, queue: QueueBase, tensors: list[Tensor]) -> Any:
        enqueue = queue.enqueue_many if self.enqueue_many else queue.enqueue
        if self.keep_input is True:
            return enqueue(tensors)
        keeps = convert_to_tensor(self.keep_input, dtypes.bool)
        if keeps.rank == 1 and self.enqueue_many:
            return enqueue([array.boolean_mask(x, keeps) for x in tensors])
        if keeps.rank != 0:
            raise ValueError("`keep_input` must be a scalar, or with `enqueue_many` a vector")
        return cond(keeps, lambda: enqueue(tensors), no_op)


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching([tensors], True, batch_size, capacity, num_threads, *options)
    return batching.in_order(dynamic_pad, name, "batch")


def batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(tensors_list, True, batch_size, capacity, 1, *options)
    return batching.in_order(dynamic_pad, name, "batch_join")


def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching([tensors], keep_input, batch_size, capacity, num_threads, *options)
    return batching.in_order(dynamic_pad, name, "batch")


def maybe_batch_join(
    tensors_list: Sequence[Any],
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(tensors_list, keep_input, batch_size, capacity, 1, *options)
    return batching.in_order(dynamic_pad, name, "batch_join")


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching([tensors], True, batch_size, capacity, num_threads, *options)
    return batching.shuffled(min_after_dequeue, seed, name, "shuffle_batch")


def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(tensors_list, True, batch_size, capacity, 1, *options)
    return batching.shuffled(min_after_dequeue, seed, name, "shuffle_batch_join")


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching([tensors], keep_input, batch_size, capacity, num_threads, *options)
    return batching.shuffled(min_after_dequeue, seed, name, "shuffle_batch")


def maybe_shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: Name = None,
    name: Name = None,
) -> Any:
    options = enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batching = _Batching(tensors_list, keep_input, batch_size, capacity, 1, *options)
    return batching.shuffled(min_after_dequeue, seed, name, "shuffle_batch_join")
