"""Counting how often integers, pairs of them, or ranges of numbers occur."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES
from graphjit.graph.scopes import control_dependencies
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, checks, math
from graphjit.ops.axes import static_integer
from graphjit.ops.composite import composite
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.math.tables import operands

__all__ = ["bincount", "confusion_matrix", "histogram_fixed_width", "histogram_fixed_width_bins"]


def _bincount(ctx: HostContext, values: ir.Array, size: ir.Array, weights: ir.Array) -> ir.Array:
    if (values < 0).any():
        raise ctx.error(f"cannot count the negative value {values.min()}")
    if weights.size and weights.shape != values.shape:
        raise ctx.error(f"{list(weights.shape)} weights do not fit {list(values.shape)} values")
    counts, kept = np.zeros(max(int(size), 0), weights.dtype), values < size
    np.add.at(counts, values[kept], weights[kept] if weights.size else weights.dtype.type(1))
    return counts


Bincount = OpDef(
    "Bincount",
    inputs={"arr": dtypes.int32, "size": dtypes.int32, "weights": "T"},
    dtypes={"T": FLOATS | INDICES},
    shape=lambda values, size, weights: (static_integer(size),),
    host=_bincount,
)


@composite("bincount")
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    """How often each of 0, 1, ... occurs in `arr`, or the sum of its `weights`."""
    arr = convert_to_tensor(arr, dtypes.int32, "arr")
    size = math.maximum(math.reduce_max(arr) + 1, 0 if minlength is None else minlength)
    size = size if maxlength is None else math.minimum(size, maxlength)
    return Bincount(arr, size, array.zeros([0], dtype) if weights is None else weights)


@composite("confusion_matrix")
def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """Element `[i, j]` counts the examples of class `i` that were predicted to be `j`."""
    pairs = array.stack([math.to_int64(array.reshape(x, [-1])) for x in (labels, predictions)], 1)
    count = math.reduce_max(pairs) + 1 if num_classes is None else math.to_int64(num_classes)
    weights = array.ones_like(pairs[:, 0]) if weights is None else array.reshape(weights, [-1])
    return array.scatter_nd(pairs, math.cast(weights, dtype), [count, count], name)


@composite("histogram_fixed_width_bins")
def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """In which of `nbins` equal parts of the range each value falls. The end parts are open."""
    values, value_range = operands(values, value_range, ("values", "value_range"))
    low, high = array.unstack(math.to_double(value_range), 2)
    count, message = math.to_double(nbins), ["a histogram needs bins and a rising range"]
    with control_dependencies([checks.Assert((low < high) & (count > 0), message)]):
        bins = (math.to_double(values) - low) / ((high - low) / count)
    return math.cast(math.clip_by_value(bins, 0, count - 1), dtype, name)


@composite("histogram_fixed_width")
def histogram_fixed_width(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values fall in each of those parts."""
    bins = array.reshape(histogram_fixed_width_bins(values, value_range, nbins), [-1, 1])
    return array.scatter_nd(bins, array.ones_like(bins[:, 0], dtype), [nbins], name)
