"""The input producers: queues that their runners fill with the same elements, epoch after epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import GraphKeys, control_dependencies
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import constant, identity
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.queues import FIFOQueue, QueueBase
from graphjit.ops.random import random_shuffle
from graphjit.ops.variables import Variable
from graphjit.summary.ops import scalar
from graphjit.train.queue_runner import QueueRunner, add_queue_runner

__all__ = [
    "input_producer",
    "limit_epochs",
    "range_input_producer",
    "slice_input_producer",
    "string_input_producer",
]


def summarise_fullness(queue: QueueBase, name: str, room: int, floor: int = 0) -> None:
    size = math.maximum(0, queue.size() - floor) if floor else queue.size()
    scalar(name, math.cast(size, dtypes.float32) * (1 / room))


@composite("limit_epochs")
def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, so many times, and then OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"`num_epochs` must be greater than zero, not {num_epochs}")
    zero = constant(0, dtypes.int64)
    epochs = Variable(zero, False, [GraphKeys.LOCAL_VARIABLES], name="epochs")
    with control_dependencies([epochs.count_up_to(num_epochs)]):
        return identity(tensor, name)


@composite("input_producer")
def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the rows of `input_tensor`."""
    if get_default_graph().eager:
        raise RuntimeError("An input producer needs a graph. In eager mode, use tf.data")
    rows = convert_to_tensor(input_tensor, name="input_tensor")
    shape = rows.shape[1:].merge_with(element_shape)
    if not shape.is_fully_defined():
        raise ValueError(f"The rows need a known shape, or else an `element_shape`: {rows!r}")
    rows = limit_epochs(random_shuffle(rows, seed) if shuffle else rows, num_epochs)
    queue = FIFOQueue(capacity, [rows.dtype], [shape], None, shared_name, name or "")
    add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
    if summary_name is not None:
        summarise_fullness(queue, summary_name, capacity)
    return queue


@composite("input_producer")
def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of strings, such as the names of the files for a reader."""
    problem = "string_input_producer requires a non-null input tensor"
    if not isinstance(string_tensor, Operand) and not len(string_tensor):
        raise ValueError(problem)
    strings = convert_to_tensor(string_tensor, dtypes.string)
    with control_dependencies([Assert(math.greater(array.size(strings), 0), [problem])]):
        strings = identity(strings)
    options = num_epochs, shuffle, seed, capacity, shared_name, f"fraction_of_{capacity}_full"
    return input_producer(strings, [], *options, name, cancel_op)


@composite("input_producer")
def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of the integers below `limit`."""
    options = num_epochs, shuffle, seed, capacity, shared_name, f"fraction_of_{capacity}_full"
    return input_producer(math.range(limit), [], *options, name)


@composite("input_producer")
def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """In each run, the same row of each tensor."""
    if not (tensors := list(map(convert_to_tensor, tensor_list))):
        raise ValueError("slice_input_producer needs at least one tensor")
    count = array.shape(tensors[0])[0]
    row = range_input_producer(count, num_epochs, shuffle, seed, capacity, shared_name).dequeue()
    return [array.gather(x, row) for x in tensors]
