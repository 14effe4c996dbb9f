"""The primitives, each defined by its meaning in NumPy. A back end knows nothing else.

A meaning gets its node's shape and params with every extent resolved, and never writes to an
input. `build` and `views` make the nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from graphjit.ir.exchanges import Prepare
from graphjit.ir.extents import Extent
from graphjit.ir.functions import CONVERSIONS, FUNCTIONS, identity_of, is_half
from graphjit.ir.node import Array, DType, Primitive

Dims: TypeAlias = tuple[int, ...]
# For each axis of a view, the (axis, step) pairs by which it moves through the underlying array.
Moves: TypeAlias = tuple[tuple[tuple[int, Extent], ...], ...]


def primitive(meaning: Callable[..., Any]) -> Primitive:
    return Primitive(meaning.__name__, meaning)


def _run_by_the_interpreter(*args: Any, **params: Any) -> Any:
    raise NotImplementedError("this primitive has a value only inside a running program")


parameter = Primitive("parameter", _run_by_the_interpreter)
# Inputs: a bool scalar, then the operands. Runs `branches[0]` if true, else `branches[1]`.
cond = Primitive("cond", _run_by_the_interpreter)
# Inputs: the first state of the one program in `branches`, then its inputs. Runs that program for
# as long as its first piece of state, a bool scalar, is true.
loop = Primitive("loop", _run_by_the_interpreter)


@primitive
def result(shape: Dims, dtype: DType, results: list[Array], *, index: int) -> Any:
    """One output of a `cond` or a `collective`, or one piece of the last state of a `loop`."""
    return results[index]


@primitive
def collective(
    shape: Dims, dtype: DType, *pieces: Array, prepare: Prepare, parts: tuple[range, ...]
) -> Any:
    """The pieces, after each part was laid end to end and exchanged with other processes."""
    results = []
    for part in parts:
        sent = [pieces[n] for n in part]
        prepare(part, [x.shape for x in sent])(buffer := np.concatenate(sent, axis=None))
        results += np.split(buffer, np.cumsum([x.size for x in sent[:-1]], dtype=int))
    return [flat.reshape(x.shape) for flat, x in zip(results, pieces, strict=True)]


# Only a run can tell their values, whatever their inputs.
DYNAMIC = (parameter, loop, collective)


@primitive
def constant(shape: Dims, dtype: DType, *, value: Array) -> Any:
    return value


@primitive
def extent(shape: Dims, dtype: DType, *, value: int) -> Any:
    """An extent as an integer scalar."""
    return np.array(value).astype(dtype)


@primitive
def iota(shape: Dims, dtype: DType) -> Any:
    return np.arange(shape[0]).astype(dtype)


@primitive
def elementwise(shape: Dims, dtype: DType, *operands: Array, function: str) -> Any:
    if function in CONVERSIONS:
        return FUNCTIONS[function].numpy(*operands, dtype)
    return FUNCTIONS[function].numpy(*map(_widened, operands))


@primitive
def view(shape: Dims, dtype: DType, x: Array, *, start: Dims, moves: Moves) -> Any:
    """Any affine selection: transposes, broadcasts, slices, reversals, windows and diagonals."""
    if 0 in shape:
        return np.empty(shape, dtype)
    strides = [sum(x.strides[axis] * int(step) for axis, step in move) for move in moves]
    corner: Any = (*(slice(first, None) for first in start), ...)
    return as_strided(x[corner], shape, strides, writeable=False)


@primitive
def spread(shape: Dims, dtype: DType, x: Array, *, start: Dims, moves: Moves) -> Any:
    """The adjoint of `view`: adds each element to zeros, where the view would have read it."""
    total = _widened(np.zeros(shape, dtype))
    places = np.arange(total.size).reshape(shape)
    places = view.meaning(x.shape, places.dtype, places, start=start, moves=moves)
    np.add.at(total.reshape(-1), places.ravel(), _widened(x).ravel())
    return total


@primitive
def reshape(shape: Dims, dtype: DType, x: Array) -> Any:
    return x.reshape(shape)


@primitive
def pad(shape: Dims, dtype: DType, x: Array, fill: Array, *, before: Dims) -> Any:
    padded = np.full(shape, fill, dtype)
    middle: Any = (*(slice(low, low + n) for low, n in zip(before, x.shape, strict=True)), ...)
    padded[middle] = x
    return padded


@primitive
def concat(shape: Dims, dtype: DType, *pieces: Array, axis: int, starts: Dims) -> Any:
    return np.concatenate(pieces, axis)


@primitive
def reduce(shape: Dims, dtype: DType, x: Array, *, function: str, axes: Dims) -> Any:
    """Folds `axes` away, in any order. Only the result is rounded to the dtype."""
    if function == "add" and dtype.kind in "fc":  # NumPy's own sums drift along outer axes
        return x.sum(axes, np.result_type(dtype, np.float64))
    x = _widened(x)
    initial = identity_of(function, dtype).astype(x.dtype)[()]
    return FUNCTIONS[function].numpy.reduce(x, axes, x.dtype, initial=initial)  # type: ignore[attr-defined]


@primitive
def scan(shape: Dims, dtype: DType, x: Array, *, function: str, axis: int) -> Any:
    """The inclusive running fold along `axis`."""
    x = _widened(x)
    return FUNCTIONS[function].numpy.accumulate(x, axis, x.dtype)  # type: ignore[attr-defined]


@primitive
def contract(
    shape: Dims, dtype: DType, a: Array, b: Array, *, left: Dims, right: Dims, output: Dims
) -> Any:
    """An einsum of two operands, with an integer label for each axis."""
    large = a.size * b.size > 4096  # planning a BLAS call takes longer than a small product
    return np.einsum(_widened(a), left, _widened(b), right, output, optimize=large)


@primitive
def gather(shape: Dims, dtype: DType, x: Array, *indices: Array) -> Any:
    """`x[indices]` on the leading axes. An index out of range reads zeros."""
    inside = _inside(x, indices)
    picked = np.zeros(shape, dtype)
    picked[inside] = x[tuple(index[inside] for index in indices)]
    return picked


@primitive
def scatter(
    shape: Dims, dtype: DType, x: Array, updates: Array, *indices: Array, function: str | None
) -> Any:
    """`x` with `updates` folded into `x[indices]` in order; with no function, the last one wins.

    An index out of range is skipped.
    """
    inside = _inside(x, indices)
    places, updated = tuple(index[inside] for index in indices), _widened(x).copy()
    if function is None:
        updated[places] = updates[inside]
    elif isinstance(fold := FUNCTIONS[function].numpy, np.ufunc):
        fold.at(updated, places, _widened(updates[inside]))
    else:
        for *place, update in zip(*places, updates[inside], strict=True):
            updated[*place] = fold(updated[*place], update)
    return updated


@primitive
def check(
    shape: Dims, dtype: DType, ok: Array, *details: Array, error: Callable[..., Exception]
) -> Any:
    """Raises `error(ok, *details)` unless all of `ok` is true."""
    if not ok.all():
        raise error(ok, *details)
    return True


def _widened(x: Array) -> Array:
    return x.astype(np.float32) if is_half(x.dtype) else x


def _inside(x: Array, indices: tuple[Array, ...]) -> Any:
    bounds = zip(indices, x.shape, strict=False)
    return np.logical_and.reduce([(index >= 0) & (index < n) for index, n in bounds])
