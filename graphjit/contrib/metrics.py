"""tf.contrib.metrics: those of tf.metrics, but predictions come first."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import graphjit as tf
from graphjit import metrics as _metrics
from graphjit.compat.forwarding import respelled
from graphjit.lazy import lacking

__getattr__ = lacking(globals())


def _swapped(metric: Callable[..., Any], more: str = "") -> Callable[..., Any]:
    return respelled(metric, f"predictions labels {more or _TAIL} name")


_TAIL = "weights metrics_collections updates_collections"

streaming_accuracy = _swapped(_metrics.accuracy)
streaming_auc = _swapped(
    _metrics.auc, "weights num_thresholds metrics_collections updates_collections curve"
)
streaming_mean = _metrics.mean
streaming_mean_absolute_error = _swapped(_metrics.mean_absolute_error)
streaming_mean_iou = _swapped(_metrics.mean_iou, f"num_classes {_TAIL}")
streaming_mean_squared_error = _swapped(_metrics.mean_squared_error)
streaming_mean_tensor = _metrics.mean_tensor
streaming_precision = _swapped(_metrics.precision)
streaming_recall = _swapped(_metrics.recall)
streaming_root_mean_squared_error = _swapped(_metrics.root_mean_squared_error)


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> Any:
    """That of this batch alone."""
    with tf.name_scope(name, "accuracy", [predictions, labels]):
        is_right = tf.cast(tf.equal(predictions, labels), tf.float32)
        weights = tf.ones_like(is_right) * (1 if weights is None else weights)
        return tf.reduce_sum(is_right * weights) / tf.reduce_sum(weights)


def aggregate_metric_map(names_to_tuples: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """A dict of the values, and one of the ops that update them."""
    return tuple({name: pair[part] for name, pair in names_to_tuples.items()} for part in (0, 1))
