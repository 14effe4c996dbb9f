"""The metrics of the `k` classes with the highest scores, where a row may have several labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph.tensor import Tensor
from graphjit.metrics.streaming import Metric, stream
from graphjit.nn.weighting import broadcast_weights
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.sparse import SparseTensor, SparseTensorValue, sparse_tensor_to_dense

__all__ = [
    "average_precision_at_k", "precision_at_k", "precision_at_top_k", "recall_at_k",
    "recall_at_top_k", "sparse_average_precision_at_k", "sparse_precision_at_k",
]  # fmt: skip

_NO_LABEL = -(2**63)  # fills the short rows of sparse labels


def _label_rows(labels: Any, chosen: Tensor) -> Tensor:
    if isinstance(labels, SparseTensor | SparseTensorValue):
        indices, values, shape = labels.indices, labels.values, labels.dense_shape
        labels = sparse_tensor_to_dense(
            SparseTensor(indices, math.to_int64(values), shape), _NO_LABEL
        )
    row_shape = array.concat([array.shape(chosen)[:-1], [-1]], 0)
    return array.reshape(math.to_int64(labels), row_shape)


def _among(items: Tensor, others: Tensor) -> Tensor:
    return math.reduce_any(math.equal(items[..., None], others[..., None, :]), -1)


def _members(items: Tensor, class_id: int | None) -> Tensor:
    """Which items count: of those that are equal, only the first."""
    places = math.range(array.shape(items)[-1])
    repeats = math.equal(items[..., None], items[..., None, :]) & (places < places[:, None])
    wanted = math.not_equal(items, _NO_LABEL) if class_id is None else math.equal(items, class_id)
    return wanted & ~math.reduce_any(repeats, -1)


def _count(marked: Tensor) -> Tensor:
    return math.reduce_sum(math.to_double(marked), -1)


def _total(per_row: Tensor, weights: Any) -> Tensor:
    if weights is not None:
        per_row *= broadcast_weights(math.to_double(weights), per_row)
    return math.reduce_sum(per_row)


def _at_top_k(kind: str, misses: str) -> Callable[..., Metric]:
    """Precision is the share of the chosen that are labels, and recall the other way about."""

    @composite(kind)
    def metric(
        labels: Any,
        predictions_idx: Any,
        k: Any = None,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        chosen = math.to_int64(predictions_idx)
        labels = _label_rows(labels, chosen)
        items, others = (chosen, labels) if kind == "precision" else (labels, chosen)
        counted, found = _members(items, class_id), _among(items, others)
        totals = {
            "true_positive": _total(_count(counted & found), weights),
            misses: _total(_count(counted & ~found), weights),
        }
        return stream(
            totals, lambda hit, miss: hit / (hit + miss), metrics_collections, updates_collections
        )

    return metric


def _at_k(kind: str, at_top_k: Callable[..., Metric]) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions: Any,
        k: int,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        chosen, name = math.top_k(predictions, k)[1], name or f"{kind}_at_{k}"
        collections = metrics_collections, updates_collections
        return at_top_k(labels, chosen, k, class_id, weights, *collections, name)

    return metric


precision_at_top_k = _at_top_k("precision", "false_positive")
recall_at_top_k = _at_top_k("recall", "false_negative")
precision_at_k = sparse_precision_at_k = _at_k("precision", precision_at_top_k)
recall_at_k = _at_k("recall", recall_at_top_k)


@composite("average_precision")
def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The mean, over rows, of the mean of the precisions at those places that hold a label."""
    if k < 1:
        raise ValueError(f"`k` must be at least 1, not {k}")
    chosen = math.to_int64(math.top_k(convert_to_tensor(predictions), k)[1])
    labels = _label_rows(labels, chosen)
    hits = math.to_double(_among(chosen, labels))
    precisions = hits * math.cumsum(hits, -1) / math.to_double(math.range(1, k + 1))
    averages = math.reduce_sum(precisions, -1) / math.minimum(_count(labels >= 0), k)
    totals = {"total": _total(averages, weights), "max": _total(array.ones_like(averages), weights)}
    return stream(totals, math.div_no_nan, metrics_collections, updates_collections)


sparse_average_precision_at_k = average_precision_at_k
