"""Counts values into TensorFlow's buckets. A run of empty buckets becomes one."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from operator import mul
from typing import Any

import numpy as np

from graphjit.ir import Array

FEW = 32  # values, which Python counts sooner than NumPy starts
_LARGEST = sys.float_info.max


def _edges() -> list[float]:
    """The limits of the buckets, but with an infinity at either end."""
    positive = [1e-12]
    while positive[-1] * 1.1 < 1e20:
        positive.append(positive[-1] * 1.1)
    return [-math.inf, -_LARGEST, *(-x for x in reversed(positive)), 0, *positive, math.inf]


_EDGES = _edges()
_EDGE_ARRAY = np.array(_EDGES)


def histogram_of(values: Array) -> dict[str, Any]:
    """The fields of a HistogramProto. If a value is NaN, so is `max`."""
    if 0 < values.size <= FEW:
        numbers = values.astype(np.float64).ravel().tolist()
        if math.isfinite(sum(numbers)):
            return _of_few(sorted(numbers))
    return _of_many(np.sort(values, axis=None).astype(np.float64))


def _of_few(ordered: list[float]) -> dict[str, Any]:
    counts: dict[float, int] = {}  # by the upper limit
    for x in ordered:
        above = bisect_right(_EDGES, x)
        counts.setdefault(_EDGES[above - 1], 0)
        counts[_EDGES[above]] = counts.get(_EDGES[above], 0) + 1
    beyond = counts.pop(math.inf, 0)
    return {
        "min": ordered[0],
        "max": ordered[-1],
        "num": len(ordered),
        "sum": sum(ordered),
        "sum_squares": sum(map(mul, ordered, ordered)),
        "bucket_limit": [*counts, _LARGEST],
        "bucket": [*counts.values(), beyond],
    }


def _of_many(ordered: Array) -> dict[str, Any]:
    below = ordered.searchsorted(_EDGE_ARRAY)
    (kept,) = (below[2:] > below[:-2]).nonzero()
    return {
        "min": ordered.item(0) if ordered.size else _LARGEST,
        "max": ordered.item(-1) if ordered.size else -_LARGEST,
        "num": ordered.size,
        "sum": np.add.reduce(ordered),
        "sum_squares": np.einsum("i,i", ordered, ordered),  # with no second copy
        "bucket_limit": [*_EDGE_ARRAY[1:][kept].tolist(), _LARGEST],
        "bucket": [*(below[1:][kept] - below[kept]).tolist(), ordered.size - below.item(-2)],
    }
