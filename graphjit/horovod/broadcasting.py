"""Gives every rank what one of them has: tensors, variables and Python objects."""

from __future__ import annotations

import io
import operator
import pickle
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import graphjit as tf
from graphjit.graph.tensor import Operation, Tensor
from graphjit.horovod import job
from graphjit.horovod.ops import Broadcast
from graphjit.horovod.reducing import by_dtype, label_of

__all__ = [
    "allgather_object",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_object",
    "broadcast_variables",
]


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Tensor:
    """The value that `tensor` has on `root_rank`. It must have the same shape on all."""
    return _from_root([tensor], [label_of(tensor, name)], root_rank)[0]


def broadcast_variables(variables: Iterable[tf.Variable], root_rank: int) -> Operation:
    """The op that sets each variable to its value on `root_rank`."""
    variables = list(variables)
    values = _from_root(variables, [label_of(x) for x in variables], root_rank)
    return tf.group(*map(tf.assign, variables, values))


def broadcast_global_variables(root_rank: int) -> Operation:
    if tf.executing_eagerly():
        raise RuntimeError("Eager mode has no global variables. Use hvd.broadcast_variables")
    return broadcast_variables(tf.global_variables(), root_rank)


def broadcast_object(
    obj: Any, root_rank: int = 0, session: Any = None, name: str | None = None
) -> Any:
    """A copy of the `obj` of `root_rank`, at once. It travels as a pickle."""
    root = _checked(root_rank)
    return allgather_object(obj if job.rank() == root else None, session, name)[root]


def allgather_object(obj: Any, session: Any = None, name: str | None = None) -> list[Any]:
    """A copy of each rank's `obj`, at once."""
    line = f"the Python object {name!r}" if name else "a Python object"
    own = np.frombuffer(pickle.dumps(obj), np.uint8)
    stream = io.BytesIO(job.current().channel.allgather([line], _error, own).tobytes())
    return [pickle.load(stream) for _ in range(job.size())]


def _error(message: str, kind: type[tf.OpError]) -> Exception:
    return kind(None, None, f"Passing a Python object: {message}")


def _from_root(tensors: Sequence[Any], labels: Sequence[str], root_rank: int) -> list[Tensor]:
    numbered = dict(enumerate(map(tf.convert_to_tensor, tensors)))
    results = by_dtype(Broadcast, numbered, labels, root=_checked(root_rank))
    return [results[n] for n in numbered]


def _checked(root_rank: int) -> int:
    if not 0 <= operator.index(root_rank) < job.size():
        raise ValueError(f"`root_rank` is {root_rank}, but the ranks are 0 to {job.size() - 1}")
    return int(root_rank)
