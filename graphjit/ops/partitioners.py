"""Partitioners say into how many parts a parameter server would split each axis of a variable.

graphjit has no such servers. `get_variable` takes a partitioner and keeps the variable whole.
"""

from __future__ import annotations

from collections.abc import Callable
from math import ceil, prod
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import TensorShape

__all__ = [
    "fixed_size_partitioner",
    "min_max_variable_partitioner",
    "variable_axis_size_partitioner",
]

Partitioner = Callable[[Any, DType], list[int]]


def _along(axis: int, parts: Callable[[int, int], int], string_bytes: int = 0) -> Partitioner:
    """`parts` takes the length of the axis and the bytes of the whole variable."""

    def partitioner(shape: Any, dtype: DType) -> list[int]:
        sizes = [int(size) for size in TensorShape(shape)]
        total = prod(sizes) * (string_bytes if dtype == dtypes.string else dtype.size)
        counts = [1] * len(sizes)
        counts[axis] = max(min(parts(sizes[axis], total), sizes[axis]), 1)
        return counts

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _along(axis, lambda length, total: num_shards)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    def parts(length: int, total: int) -> int:
        return min(ceil(total / min_slice_size), max_partitions)

    return _along(axis, parts, bytes_per_string_element)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    def parts(length: int, total: int) -> int:
        slices_in_each = max(max_shard_bytes * length // max(total, 1), 1)
        return min(ceil(length / slices_in_each), max_shards or length)

    return _along(axis, parts, bytes_per_string_element)
