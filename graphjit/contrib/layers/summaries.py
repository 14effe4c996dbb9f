"""Summaries that are named after their tensors."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import graphjit as tf

__all__ = [
    "summarize_activation",
    "summarize_activations",
    "summarize_biases",
    "summarize_collection",
    "summarize_tensor",
    "summarize_tensors",
    "summarize_variables",
    "summarize_weights",
]

Summarizer = Callable[[Any], Any]


def summarize_tensor(tensor: Any, tag: str | None = None) -> Any:
    """A scalar summary or a histogram, or None if the tensor does not hold numbers."""
    if tensor.dtype.base_dtype in (tf.string, tf.bool):
        return None
    summary = tf.summary.scalar if tensor.shape.ndims == 0 else tf.summary.histogram
    return summary(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: tf.Tensor) -> Any:
    """A histogram, and for a rectifier the share of its inputs that it cuts off."""
    source = op.op

    def summarize_share(tag: str, chosen: tf.Tensor) -> None:
        tf.summary.scalar(f"{source.name}/{tag}", tf.reduce_mean(tf.cast(chosen, tf.float32)))

    if source.type in ("Relu", "Relu6", "Softplus"):
        summarize_share("zeros", source.inputs[0] < 0)
    if source.type == "Relu6":
        summarize_share("sixes", source.inputs[0] > 6)
    return tf.summary.histogram(f"{source.name}/activation", op)


def summarize_tensors(
    tensors: Iterable[Any], summarizer: Summarizer = summarize_tensor
) -> list[Any]:
    return list(map(summarizer, tensors))


def summarize_collection(
    collection: str, name_filter: str | None = None, summarizer: Summarizer = summarize_tensor
) -> list[Any]:
    chosen = [x for x in tf.get_collection(collection) if re.match(name_filter or "", x.op.name)]
    return summarize_tensors(chosen, summarizer)


def summarize_activations(
    name_filter: str | None = None, summarizer: Summarizer = summarize_activation
) -> list[Any]:
    return summarize_collection(tf.GraphKeys.ACTIVATIONS, name_filter, summarizer)


summarize_biases = functools.partial(summarize_collection, tf.GraphKeys.BIASES)
summarize_variables = functools.partial(summarize_collection, tf.GraphKeys.GLOBAL_VARIABLES)
summarize_weights = functools.partial(summarize_collection, tf.GraphKeys.WEIGHTS)
