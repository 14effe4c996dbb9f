"""Combines the tensors of all the ranks: by a sum or another fold, or by joining their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import graphjit as tf
from graphjit.graph.tensor import Tensor
from graphjit.horovod.compression import Compression
from graphjit.horovod.job import size
from graphjit.horovod.ops import Allgather, Allreduce
from graphjit.ops.definition import OpDef

__all__ = [
    "Adasum",
    "Average",
    "Max",
    "Min",
    "Product",
    "Sum",
    "allgather",
    "allreduce",
    "grouped_allreduce",
]


class ReduceOp(Enum):
    AVERAGE, SUM, ADASUM, MIN, MAX, PRODUCT = range(6)


Average, Sum, Adasum, Min, Max, Product = ReduceOp


@dataclass(frozen=True)
class Reduction:
    """One way to reduce tensors across the ranks."""

    op: ReduceOp
    compression: Any
    prescale_factor: float
    postscale_factor: float
    groups: int = 1  # of dense tensors, each of which travels while the next is computed

    def __post_init__(self) -> None:
        if self.op is Adasum:
            raise NotImplementedError("op=hvd.Adasum is not supported; use hvd.Average or hvd.Sum")
        if not isinstance(self.op, ReduceOp):
            raise TypeError(f"`op` must be hvd.Average, Sum, Min, Max or Product, not {self.op!r}")

    def __call__(self, tensors: Sequence[Any], labels: Sequence[str]) -> list[Any]:
        """None stays None. Dense tensors travel together, and sparse ones are gathered."""
        results = [x if x is None else tf.convert_to_tensor_or_indexed_slices(x) for x in tensors]
        dense, contexts = {}, {}
        for n, x in enumerate(results):
            if isinstance(x, tf.IndexedSlices):
                results[n] = self._gathered(x, labels[n])
            elif x is not None:
                if x.dtype.is_complex and self.op not in (Average, Sum):
                    raise TypeError(f"Complex tensors, such as {x!r}, take hvd.Average or hvd.Sum")
                dense[n], contexts[n] = self.compression.compress(_scaled(x, self.prescale_factor))
        fold = "sum" if self.op is Average else self.op.name.lower()
        for n, total in by_dtype(Allreduce, dense, labels, fold=fold, groups=self.groups).items():
            results[n] = self._finished(self.compression.decompress(total, contexts[n]))
        return results

    def _gathered(self, x: tf.IndexedSlices, label: str) -> tf.IndexedSlices:
        if self.op not in (Average, Sum):
            raise NotImplementedError(f"The sparse {label!r} takes hvd.Average or hvd.Sum")
        values = _gathered(_scaled(x.values, self.prescale_factor), label)
        indices = _gathered(x.indices, f"indices of {label}")
        return tf.IndexedSlices(self._finished(values), indices, x.dense_shape)

    def _finished(self, total: Tensor) -> Tensor:
        if self.op is Average and size() > 1:
            divide: Callable[..., Tensor] = tf.truncatediv if total.dtype.is_integer else tf.divide
            total = divide(total, size())
        return _scaled(total, self.postscale_factor)


def by_dtype(
    definition: OpDef, tensors: dict[int, Tensor], labels: Sequence[str], **attrs: Any
) -> dict[int, Tensor]:
    """Applies one collective op to all the tensors of each dtype."""
    if size() == 1:
        return {n: tf.identity(x) for n, x in tensors.items()}
    groups: dict[Any, list[int]] = defaultdict(list)
    for n, x in tensors.items():
        groups[x.dtype.base_dtype].append(n)
    results: dict[int, Tensor] = {}
    for group in groups.values():
        members, names = [tensors[n] for n in group], tuple(labels[n] for n in group)
        results.update(zip(group, definition.many(*members, labels=names, **attrs), strict=True))
    return results


def label_of(tensor: Any, name: str | None = None) -> str:
    """Eager tensors and arrays have no names, and are matched by their order alone."""
    is_named = isinstance(tensor, Tensor | tf.Variable | tf.IndexedSlices)
    return name or (tensor.name if is_named and not tensor.graph.eager else "a tensor")


def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
) -> Any:
    """The average of `tensor` over the ranks, or what `op` says. It may be IndexedSlices."""
    reduction = Reduction(_chosen(op, average), compression, prescale_factor, postscale_factor)
    return reduction([tensor], [label_of(tensor, name)])[0]


def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    *,
    name: str | None = None,
) -> list[Any]:
    """`allreduce` of each tensor, with one exchange for all those of a dtype."""
    reduction = Reduction(_chosen(op, average), compression, prescale_factor, postscale_factor)
    labels = [label_of(x, name and f"{name}[{n}]") for n, x in enumerate(tensors)]
    return reduction(tensors, labels)


def allgather(tensor: Any, name: str | None = None) -> Tensor:
    """The ranks' tensors, joined along the first axis, in which they may differ."""
    return _gathered(tensor, label_of(tensor, name))


def _gathered(tensor: Any, label: str) -> Tensor:
    return Allgather(tensor, labels=(label,)) if size() > 1 else tf.identity(tensor)


def _chosen(op: ReduceOp | None, average: bool | None) -> ReduceOp:
    if op is not None and average is not None:
        raise ValueError("Give `op` or its old form `average`, not both")
    return op if op is not None else Average if average or average is None else Sum


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return tf.cast(tf.cast(x, tf.float64) * factor, x.dtype) if x.dtype.is_integer else x * factor
