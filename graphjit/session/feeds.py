"""Turns a feed dict into arrays for tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import nest
from graphjit.graph.arrays import as_strings
from graphjit.graph.graph import Graph
from graphjit.graph.shapes import compatible, show_sizes
from graphjit.graph.tensor import CompositeTensor, Operand, Tensor
from graphjit.ops.slices import IndexedSlicesValue

_COMPOUND = (tuple, CompositeTensor)
_LARGE = 1 << 16  # elements


def flattened(feed_dict: Any) -> dict[Any, Any]:
    """A dict with an entry for each part of a tuple or a composite tensor; itself if it is one."""
    if type(feed_dict) is dict and not any(isinstance(key, _COMPOUND) for key in feed_dict):
        return feed_dict
    if feed_dict is not None and not hasattr(feed_dict, "items"):
        raise TypeError(f"`feed_dict` must be a dict, not a {type(feed_dict).__name__}")
    flat: dict[Any, Any] = {}
    for key, value in (feed_dict or {}).items():
        _add_parts(flat, key, value)
    return flat


def composite_parts(feed_dict: Any) -> set[Tensor]:
    """The tensors that make up the sparse tensors among the keys."""
    keys = nest.flatten(list(feed_dict or ()))
    return {part for key in keys if isinstance(key, CompositeTensor) for part in key._components()}


def _add_parts(flat: dict[Any, Any], key: Any, value: Any) -> None:
    if not isinstance(key, _COMPOUND):
        flat[key] = value
        return
    parts = key if isinstance(key, tuple) else key._components()
    if isinstance(value, IndexedSlicesValue):
        value = value[: len(parts)]
    if not hasattr(value, "__len__") or len(value) != len(parts):
        raise ValueError(f"The feed for {key!r} must have {len(parts)} parts")
    for part, item in zip(parts, value, strict=True):
        _add_parts(flat, part, item)


def tensor_for(graph: Graph, key: Any) -> Tensor:
    try:
        tensor: Tensor = graph.as_graph_element(key, allow_operation=False)
    except (TypeError, ValueError, KeyError) as error:
        raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None
    if not graph.is_feedable(tensor):
        raise ValueError(f"{tensor!r} may not be fed: the graph was built on its constant value")
    return tensor


def converter(tensor: Tensor, threads: int | None = None) -> Callable[[Any], ir.Array]:
    """A function from a fed value to an aligned C-contiguous array of the tensor's dtype.

    Given `threads`, it converts a large float64 array with a kernel.
    """
    dtype = tensor.dtype.numpy
    as_array: Any = _as_strings if tensor.dtype.base_dtype.name == "string" else np.asarray
    narrows = dtype == np.float32

    def convert(value: Any) -> ir.Array:
        if type(value) is np.ndarray and narrows and threads is not None and _is_large(value):
            from graphjit.runtime.narrowing import narrowed  # it imports the compiler

            return narrowed(value, threads)
        try:
            array: ir.Array = as_array(value, dtype, "C")
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise _refusal(tensor, value, error) from None
        return array if type(value) is float or array.flags.aligned else array.copy()

    return convert


def _is_large(array: ir.Array) -> bool:
    """Whether it is many float64s, which a kernel can read where they lie."""
    if array.size < _LARGE or array.dtype != np.float64:
        return False
    return array.flags.c_contiguous and array.flags.aligned


def _as_strings(value: Any, dtype: Any, order: str) -> ir.Array:
    return as_strings(value)


def _refusal(tensor: Tensor, value: Any, error: Exception) -> Exception:
    if isinstance(value, Operand):
        problem = f"{value!r} is a tensor. Feed a number, a string, a list or an array"
        return TypeError(_cannot_feed(tensor, problem))
    kind = TypeError if isinstance(error, TypeError | OverflowError) else ValueError
    return kind(_cannot_feed(tensor, f"the value cannot become {tensor.dtype.name}: {error}"))


def check_shape(tensor: Tensor, array: ir.Array) -> None:
    if not compatible(tensor.sizes, array.shape):
        raise ValueError(
            f"Cannot feed value of shape {array.shape} for Tensor '{tensor.name}', which has "
            f"shape '{show_sizes(tensor.sizes)}'\n  {tensor.op.created_at()}"
        )


def _cannot_feed(tensor: Tensor, problem: str) -> str:
    return f"Cannot feed Tensor '{tensor.name}': {problem}\n  {tensor.op.created_at()}"
