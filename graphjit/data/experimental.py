"""`tf.data.experimental`: mostly functions to give to `Dataset.apply`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from graphjit.data import ops
from graphjit.data.dataset import Dataset, as_paths
from graphjit.data.files import TextLineDataset
from graphjit.eager.signatures import TensorSpec
from graphjit.formats.features import parse_example
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.tensor import Tensor
from graphjit.lazy import lacking
from graphjit.ops import array, math
from graphjit.ops.basic import constant, ensure_shape
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.strings import decode_csv

__all__ = [
    "AUTOTUNE",
    "Counter",
    "CsvDataset",
    "bucket_by_sequence_length",
    "enumerate_dataset",
    "get_single_element",
    "group_by_window",
    "ignore_errors",
    "map_and_batch",
    "parallel_interleave",
    "parse_example_dataset",
    "prefetch_to_device",
    "shuffle_and_repeat",
    "unbatch",
]

AUTOTUNE = -1
Transformation: TypeAlias = Callable[[Dataset], Dataset]


def Counter(start: Any = 0, step: int = 1, dtype: Any = dtypes.int64) -> Dataset:
    return Dataset.range(start, sys.maxsize if step > 0 else -sys.maxsize, step, output_type=dtype)


def CsvDataset(
    filenames: Any,
    record_defaults: Sequence[Any],
    compression_type: Any = None,
    buffer_size: Any = None,
    header: bool = False,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> Dataset:
    """A dtype among the defaults stands for a required column."""

    def lines(path: Tensor) -> Dataset:
        if not use_quote_delim:
            return TextLineDataset(path, compression_type).skip(int(header))
        rows = ops.CsvRowsOf(
            path, "" if compression_type is None else compression_type, field_delim
        )
        return Dataset(rows, TensorSpec((), dtypes.string)).skip(int(header))

    def columns(line: Tensor) -> list[Tensor]:
        defaults = [constant([], x) if isinstance(x, DType) else x for x in record_defaults]
        return decode_csv(line, defaults, field_delim, use_quote_delim, None, na_value, select_cols)

    paths = Dataset.from_tensor_slices(array.reshape(as_paths(filenames), [-1]))
    return paths.flat_map(lines).map(columns)


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def get_single_element(dataset: Dataset) -> Any:
    """The tensors of a dataset that must have just one element."""
    return dataset._element(ops.SingleElement.many(dataset._variant, specs=tuple(dataset._specs)))


def group_by_window(
    key_func: Callable[..., Any],
    reduce_func: Callable[[Tensor, Dataset], Dataset],
    window_size: Any = None,
    window_size_func: Callable[[Tensor], Any] | None = None,
) -> Transformation:
    """Joins what `reduce_func` makes of each window of elements that have the same key."""
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Give either `window_size` or `window_size_func`")

    def keyed(*element: Any) -> tuple[Any, ...]:
        key = convert_to_tensor(key_func(*element), dtypes.int64)
        size = window_size_func(key) if window_size_func else window_size
        return (
            ensure_shape(key, ()),
            ensure_shape(convert_to_tensor(size, dtypes.int64), ()),
            element,
        )

    def transform(dataset: Dataset) -> Dataset:
        spec = TensorSpec((), dtypes.int64), TensorSpec((), dtypes.variant)
        groups = Dataset(ops.Groups(dataset.map(keyed)._variant), spec)
        return groups.flat_map(lambda key, x: reduce_func(key, Dataset(x, dataset.element_spec)))

    return transform


def bucket_by_sequence_length(
    element_length_func: Callable[..., Any],
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> Transformation:
    """Padded batches of elements whose lengths lie between the same two boundaries."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("There must be one more of `bucket_batch_sizes` than of the boundaries")
    if pad_to_bucket_boundary:
        raise NotImplementedError(
            "Batches are padded to their longest: no `pad_to_bucket_boundary`"
        )

    def bucket(*element: Any) -> Tensor:
        length = math.cast(element_length_func(*element), dtypes.int64)
        return math.count_nonzero(length >= constant(bucket_boundaries, dtypes.int64))

    def size(key: Tensor) -> Tensor:
        return constant(bucket_batch_sizes, dtypes.int64)[key]

    def batch(key: Tensor, window: Dataset) -> Dataset:
        if no_padding:
            return window.batch(size(key), drop_remainder)
        return window.padded_batch(size(key), padded_shapes, padding_values, drop_remainder)

    return group_by_window(bucket, batch, window_size_func=size)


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
