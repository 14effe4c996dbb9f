"""Norms, and clipping by value or by norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, basic, linalg, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.math.reductions import squared_modulus
from graphjit.ops.math.tables import with_values
from graphjit.ops.slices import IndexedSlices

__all__ = [
    "clip_by_average_norm", "clip_by_global_norm", "clip_by_norm", "clip_by_value", "global_norm",
    "norm",
]  # fmt: skip


def _length(x: Tensor, axis: Any) -> Tensor:
    """The Euclidean norm, with its axes kept, and with a gradient of 0 rather than NaN at 0."""
    total = math.reduce_sum(squared_modulus(x), axis, keepdims=True)
    positive = total > 0
    length = array.where_v2(positive, math.sqrt(array.where_v2(positive, total, 1)), total)
    return math.cast(length, x.dtype)


def _vector_norm(x: Tensor, order: Any, axis: Any) -> Tensor:
    if order in (2, "euclidean"):
        return _length(x, axis)
    if isinstance(order, str) or not order > 0:
        raise ValueError(f"A vector norm's `ord` must be 'euclidean' or positive, not {order!r}")
    if order == np.inf:
        return math.reduce_max(math.abs(x), axis, keepdims=True)
    return math.reduce_sum(math.abs(x) ** order, axis, keepdims=True) ** float(1 / order)


def _matrix_norm(x: Tensor, order: Any, axes: tuple[int, int]) -> Tensor:
    if order in ("fro", "euclidean"):
        return _length(x, axes)
    if order == 2:
        matrices = array.transpose(x, array.roll(array.order_with_first(x, axes), -2, 0))
        largest = math.reduce_max(linalg.svd(matrices, compute_uv=False), -1)
        return array.reshape_like(largest, math.reduce_sum(x, axes, keepdims=True))
    if order not in (1, np.inf):
        raise ValueError(f"A matrix norm's `ord` must be 'fro', 1, 2 or inf, not {order!r}")
    summed, compared = axes if order == 1 else axes[::-1]
    totals = math.reduce_sum(math.abs(x), summed, keepdims=True)
    return math.reduce_max(totals, compared, keepdims=True)


@composite("norm", keep_dims="keepdims")
def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of all the elements, of the vectors along an axis, or of the matrices along two."""
    x, axes = convert_to_tensor(tensor), None if axis is None else tuple(np.ravel(axis).tolist())
    if axes is not None and (len(axes) not in (1, 2) or len(set(axes)) < len(axes)):
        raise ValueError(f"`axis` must be None, an integer or two distinct integers, not {axis!r}")
    result = _matrix_norm(x, ord, axes) if axes and len(axes) == 2 else _vector_norm(x, ord, axes)
    if keepdims:
        return result
    return array.reshape(result, []) if axes is None else array.squeeze(result, axes)


def _values(t: Any) -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert_to_tensor(t, name="t")


def _replaced(t: Any, values: Tensor) -> Any:
    """The clipped `values`, which must not have been broadcast, in the form that `t` had."""
    if isinstance(t, Operand):
        merge_sizes((t.values if isinstance(t, IndexedSlices) else t).sizes, values.sizes)
    return with_values(t, values) if isinstance(t, IndexedSlices) else values


@composite("clip_by_value")
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    return _replaced(
        t, math.maximum(math.minimum(_values(t), clip_value_max), clip_value_min, name)
    )


@composite("clip_by_norm")
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scales `t` down, if need be, to a Euclidean norm over `axes` of `clip_norm`."""
    values = _values(t)
    clipped = values * clip_norm / math.maximum(_length(values, axes), clip_norm)
    return _replaced(t, basic.identity(clipped, name))


@composite("clip_by_average_norm")
def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """`clip_by_norm` for the norm divided by the number of elements."""
    t = convert_to_tensor(t, name="t")
    return clip_by_norm(t, clip_norm * math.cast(array.size(t), t.dtype), name=name)  # type: ignore[no-any-return]


@composite("global_norm")
def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The Euclidean norm of the elements of all the tensors. Items that are None are skipped."""
    squares = [math.reduce_sum(math.square(_values(t))) for t in _listed(t_list) if t is not None]
    return math.sqrt(math.add_n(squares or [0.0]), "global_norm")


@composite("clip_by_global_norm")
def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scales all the tensors by one factor, to a global norm of at most `clip_norm`.

    Also gives the norm before clipping. If that is not finite, every element becomes NaN.
    """
    t_list = _listed(t_list)
    total = global_norm(t_list) if use_norm is None else convert_to_tensor(use_norm)
    limit = convert_to_tensor(clip_norm, total.dtype, "clip_norm")
    scale = array.where_v2(total > limit, math.div_no_nan(limit, total), 1) + (total - total)
    clipped = [
        None if t is None else _replaced(t, _values(t) * math.cast(scale, _values(t).dtype))
        for t in t_list
    ]
    return clipped, total


def _listed(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a sequence of tensors, not {t_list!r}")
    return list(t_list)


@composite("normalize")
def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`tensor` divided by its norms, and those norms."""
    tensor = convert_to_tensor(tensor)
    norms = math.cast(norm(tensor, ord, axis, keepdims=True), tensor.dtype)
    return tensor / norms, norms
