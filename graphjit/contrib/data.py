"""tf.contrib.data: transformations for `Dataset.apply`, which are now methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.compat.forwarding import forward

Transformation = Callable[[Any], Any]

AUTOTUNE = -1


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    return lambda dataset: dataset.map(map_func).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def unbatch() -> Transformation:
    return lambda dataset: dataset.unbatch()


forward(__name__, "graphjit.data")  # the classes lived here until TensorFlow 1.4
