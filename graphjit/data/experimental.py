"""`tf.data.experimental`: mostly functions to give to `Dataset.apply`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from graphjit.data import ops
from graphjit.data.dataset import Dataset
from graphjit.formats.features import parse_example
from graphjit.graph import dtypes
from graphjit.lazy import lacking

AUTOTUNE = -1
Transformation: TypeAlias = Callable[[Dataset], Dataset]


def Counter(start: Any = 0, step: int = 1, dtype: Any = dtypes.int64) -> Dataset:
    return Dataset.range(start, sys.maxsize if step > 0 else -sys.maxsize, step, output_type=dtype)


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def get_single_element(dataset: Dataset) -> Any:
    """The tensors of a dataset that must have just one element."""
    return dataset._packed(ops.SingleElement.many(dataset._variant, specs=tuple(dataset._specs)))


def ignore_errors() -> Transformation:
    """Drops the elements that fail, and the rest of a damaged file."""
    return lambda dataset: dataset._with(ops.IgnoreErrors)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    return lambda dataset: dataset.map(map_func).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Callable[..., Dataset],
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: Any = 1
) -> Transformation:
    return lambda dataset: dataset.map(lambda batch: parse_example(batch, features))


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    return lambda dataset: dataset.prefetch(buffer_size)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def unbatch() -> Transformation:
    return Dataset.unbatch


__getattr__ = lacking(globals())
