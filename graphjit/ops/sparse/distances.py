"""The edit distance between sequences that are held as the rows of sparse tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.sparse.tensor import SparseTensor, SparseTensorValue
from graphjit.ops.static import static_value

__all__ = ["edit_distance"]


def _sequences(indices: ir.Array, values: ir.Array) -> dict[tuple[int, ...], list[Any]]:
    if indices.ndim != 2 or values.shape != indices.shape[:1]:
        raise ir.ShapeError(f"indices {list(indices.shape)} do not fit {len(values.flat)} values")
    sequences = defaultdict(list)
    for index, value in zip(indices.tolist(), values.tolist(), strict=True):
        sequences[tuple(index[:-1])].append(value)
    return sequences


def _levenshtein(a: Sequence[Any], b: Sequence[Any]) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


@np.errstate(divide="ignore")
def _edit_distance(ctx: HostContext, *parts: ir.Array, normalize: bool) -> ir.Array:
    hypotheses, truths = _sequences(*parts[:2]), _sequences(*parts[3:5])
    if parts[2].shape != parts[5].shape or parts[2].size < 2:
        raise ctx.error(f"the shapes {parts[2]} and {parts[5]} must have one rank, of at least 2")
    distances = np.zeros(np.maximum(parts[2], parts[5])[:-1], np.float32)
    for place in hypotheses.keys() | truths.keys():
        bounds = zip(place, distances.shape, strict=False)
        if len(place) != distances.ndim or not all(0 <= index < size for index, size in bounds):
            raise ctx.error(f"the sequence at {list(place)} is outside {list(distances.shape)}")
        distances[place] = _levenshtein(hypotheses[place], truths[place])
        if normalize:
            distances[place] /= len(truths[place])
    return distances


def _distances_shape(*parts: Tensor, normalize: bool) -> Sizes:
    hypothesis, truth = static_value(parts[2]), static_value(parts[5])
    if hypothesis is None or truth is None:
        return None
    return tuple(np.maximum(hypothesis, truth)[:-1].tolist())


EditDistance = OpDef(
    "EditDistance",
    inputs={
        f"{side}_{part}": "T" if part == "values" else dtypes.int64
        for side in ("hypothesis", "truth")
        for part in ("indices", "values", "shape")
    },
    output=dtypes.float32,
    shape=_distances_shape,
    host=_edit_distance,
    gradient=no_gradient,
)


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """The Levenshtein distance along the last axis; with `normalize`, over the truth's length."""
    if not all(isinstance(x, SparseTensor | SparseTensorValue) for x in (hypothesis, truth)):
        raise TypeError("hypothesis and truth must both be SparseTensors")
    parts = [part for x in (hypothesis, truth) for part in (x.indices, x.values, x.dense_shape)]
    return EditDistance(*parts, normalize=bool(normalize), name=name)
