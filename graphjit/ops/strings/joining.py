"""Joining strings, and splitting them into sparse tensors."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, sparse
from graphjit.ops import math as math_ops
from graphjit.ops.axes import distinct_axes, without
from graphjit.ops.composite import composite, renamed
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.static import static_value
from graphjit.ops.strings.each import bytes_of, each


def _join_shape(*inputs: Tensor, separator: bytes) -> Sizes:
    shapes = [x.sizes for x in inputs if x.sizes != ()]
    return reduce(merge_sizes, shapes) if shapes else ()


def _join(ctx: HostContext, *arrays: ir.Array, separator: bytes) -> ir.Array:
    if len(shapes := {x.shape for x in arrays if x.ndim}) > 1:
        raise ctx.error(f"the inputs must be scalars or of one shape, not {sorted(shapes)}")
    return each(lambda *parts: separator.join(parts), *np.broadcast_arrays(*arrays))


def _reduced(shape: Sequence[Any], axes: Sequence[int], keep_dims: bool) -> tuple[Any, ...]:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return kept if keep_dims else without(shape, axes)


def _reduce_join_shape(x: Tensor, axes: Tensor, *, keep_dims: bool, separator: bytes) -> Sizes:
    known = static_value(axes)
    if x.sizes is None or known is None:
        return None
    return _reduced(x.sizes, distinct_axes(known.ravel().tolist(), len(x.sizes)), keep_dims)


def _reduce_join(
    ctx: HostContext, x: ir.Array, indices: ir.Array, *, keep_dims: bool, separator: bytes
) -> ir.Array:
    """The first of the axes runs fastest."""
    axes = distinct_axes(indices.ravel().tolist(), x.ndim)[::-1]
    shape = _reduced(x.shape, axes, keep_dims)
    rows = x.transpose(*without(range(x.ndim), axes), *axes)
    rows = rows.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in axes))
    return np.array([separator.join(row) for row in rows.tolist()], object).reshape(shape)


def _split_op(type: str, splitter: Callable[..., Callable[[bytes], list[bytes]]]) -> OpDef:
    """`splitter(separator, **attrs)` gives the function that splits one string."""

    def shape(strings: Tensor, separator: Tensor, **attrs: Any) -> list[Sizes]:
        with_rank(strings.sizes, 1)
        with_rank(separator.sizes, 0)
        return [(None, 2), (None,), (2,)]

    def host(ctx: HostContext, strings: ir.Array, separator: ir.Array, **attrs: Any) -> Any:
        if (strings.ndim, separator.ndim) != (1, 0):
            shapes = f"{strings.shape} and {separator.shape}"
            raise ctx.error(f"expected a vector and a scalar, but got shapes {shapes}")
        rows = list(map(splitter(separator.item(), **attrs), strings.tolist()))
        indices = [(n, place) for n, row in enumerate(rows) for place in range(len(row))]
        values = np.array([token for row in rows for token in row], object)
        return np.reshape(indices, (-1, 2)), values, (len(rows), max(map(len, rows), default=0))

    return OpDef(
        type,
        inputs={"input": dtypes.string, "delimiter": dtypes.string},
        outputs=(dtypes.int64, dtypes.string, dtypes.int64),
        shape=shape,
        host=host,
        gradient=no_gradient,
    )


def _at_any_of(delimiters: bytes, skip_empty: bool) -> Callable[[bytes], list[bytes]]:
    if not delimiters:
        return lambda string: [string[n : n + 1] for n in range(len(string))]
    if skip_empty:
        return re.compile(b"[^%s]+" % re.escape(delimiters)).findall
    split = re.compile(b"[%s]" % re.escape(delimiters)).split
    return lambda string: split(string) if string else []


def _as_python_does(separator: bytes, maxsplit: int) -> Callable[[bytes], list[bytes]]:
    def split(string: bytes) -> list[bytes]:
        tokens = string.split(separator or None, maxsplit or -1)
        # Unlike Python, TensorFlow keeps what follows the last run of spaces even if it is empty.
        return [*tokens, b""] if not separator and len(tokens) == maxsplit > 0 else tokens

    return split


StringJoin = OpDef(
    "StringJoin",
    inputs={"*inputs": dtypes.string},
    output=dtypes.string,
    shape=_join_shape,
    host=_join,
    gradient=no_gradient,
)
ReduceJoin = OpDef(
    "ReduceJoin",
    inputs={"inputs": dtypes.string, "reduction_indices": dtypes.int32},
    output=dtypes.string,
    shape=_reduce_join_shape,
    host=_reduce_join,
    gradient=no_gradient,
)
StringSplit = _split_op("StringSplit", _at_any_of)
StringSplitV2 = _split_op("StringSplitV2", _as_python_does)


def string_join(inputs: Iterable[Any], separator: Any = "", name: str | None = None) -> Tensor:
    """Joins tensors element by element. A scalar goes with every element."""
    if not (inputs := list(inputs)):
        raise ValueError("string_join needs at least one tensor")
    return StringJoin(*inputs, separator=bytes_of(separator), name=name)


@composite("ReduceJoin", reduction_indices="axis", keepdims="keep_dims")
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: Any = "",
    name: str | None = None,
) -> Tensor:
    """Joins the strings along `axis`; by default all of them, in row-major order."""
    x = convert_to_tensor(inputs, dtypes.string, "inputs")
    if axis is None and x.rank is not None:
        axis = np.arange(x.rank, dtype=np.int32)[::-1]
    elif axis is None:
        axis = math_ops.range(array.rank(x) - 1, -1, -1)
    return ReduceJoin(x, axis, keep_dims=bool(keep_dims), separator=bytes_of(separator), name=name)


def _check_sparse(result_type: str) -> None:
    if result_type != "SparseTensor":
        raise ValueError(f"`result_type` must be 'SparseTensor', not {result_type!r}")


@composite("StringSplit", delimiter="sep")
def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> sparse.SparseTensor:
    """Splits a vector at each byte that is in `sep`, a space by default; with "", into bytes."""
    _check_sparse(result_type)
    parts = StringSplit.many(source, " " if sep is None else sep, skip_empty=skip_empty)
    return sparse.SparseTensor(*parts)


@renamed(source="input")
@composite("StringSplit")
def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> sparse.SparseTensor:
    """Splits a vector as Python's `str.split` does."""
    _check_sparse(result_type)
    strings = convert_to_tensor(input, dtypes.string, "input")
    if strings.rank == 0:
        strings = array.expand_dims(strings, 0)
    parts = StringSplitV2.many(strings, "" if sep is None else sep, maxsplit=maxsplit)
    return sparse.SparseTensor(*parts)
