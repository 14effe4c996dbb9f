"""Ops that leave the graph for Python: `py_func` and `Print`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from graphjit import errors, ir
from graphjit.graph.arrays import as_strings
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.formatting import leading_items

__all__ = ["Print", "numpy_function", "py_func"]

_ERRORS: list[tuple[Any, type[errors.OpError]]] = [
    (ValueError | TypeError, errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (errors.DeadlineExceededError, errors.DeadlineExceededError),
    (Exception, errors.UnknownError),
]


def translated(ctx: HostContext, error: Exception) -> errors.OpError:
    """TensorFlow's exception for one that the user's Python raised."""
    kind = next(kind for python, kind in _ERRORS if isinstance(error, python))
    return ctx.error(f"{type(error).__name__}: {error}", kind)


def arguments_from(arrays: Iterable[ir.Array]) -> list[Any]:
    """Copies, since the function may change or keep them; scalars for those of rank 0."""
    return [array.copy() if array.ndim else array[()] for array in arrays]


def boxed(value: Any) -> ir.Array:
    """The value of a scalar tensor that holds a Python object."""
    return np.fromiter([value], object).reshape(())


def _call(
    ctx: HostContext, *arrays: ir.Array, function: Callable[..., Any], Tout: Sequence[DType]
) -> list[ir.Array]:
    try:
        returned = function(*arguments_from(arrays))
        if not isinstance(returned, list | tuple):
            returned = [] if returned is None else [returned]
        results = [_as_result(value) for value in returned]
    except Exception as error:
        raise translated(ctx, error) from error
    if len(results) != len(Tout):
        raise ctx.error(f"the function returned {len(results)} values, but Tout has {len(Tout)}")
    for position, (result, dtype) in enumerate(zip(results, Tout, strict=True)):
        if result.dtype != dtype.numpy:
            raise ctx.error(f"result {position} is {result.dtype}, but Tout says {dtype.name}")
    return results


def _as_result(value: Any) -> ir.Array:
    array = np.array(value, order="C")
    return as_strings(value) if array.dtype.kind in "OSU" else array


def _print(
    ctx: HostContext, x: ir.Array, *data: ir.Array, message: str, first_n: int, summarize: int
) -> ir.Array:
    count = ctx.state["count"] = ctx.state.get("count", 0) + 1
    if first_n < 0 or count <= first_n:
        print(message + "".join(f"[{leading_items(y, summarize)}]" for y in data), file=sys.stderr)
    return x


PyFunc = OpDef(
    "PyFunc",
    inputs={"*input": None},
    outputs=lambda *inputs, function, Tout: Tout,
    shape=lambda *inputs, function, Tout: [None] * len(Tout),
    host=_call,
    gradient=no_gradient,
    stateful=True,
)
PrintOp = OpDef(
    "Print",
    inputs={"input": "T", "*data": None},
    host=_print,
    gradient=lambda op, grad: grad,
    takes_slices=True,
    stateful=True,
)


def py_func(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Calls `func` on arrays in each run that needs it, whether or not it is `stateful`.

    Gives a tensor for one dtype, a list for a list of them, and an Operation for none.
    """
    if not callable(func):
        raise ValueError(f"`func` must be callable, not {func!r}")
    if not isinstance(inp, list | tuple):
        raise TypeError(f"`inp` must be a list of tensors, not {inp!r}")
    is_list = isinstance(Tout, list | tuple)
    types = tuple(as_dtype(x).base_dtype for x in (Tout if is_list else [Tout]))
    if not types:
        return PyFunc.operation(*inp, function=func, Tout=types, name=name)
    outputs = PyFunc.many(*inp, function=func, Tout=types, name=name)
    return outputs if is_list else outputs[0]


numpy_function = py_func


def Print(
    input_: Any,
    data: Iterable[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`. Computing it writes the first `summarize` items of each of `data` to stderr."""
    return PrintOp(
        input_,
        *data,
        message=message or "",
        first_n=-1 if first_n is None else first_n,
        summarize=3 if summarize is None else summarize,
        name=name,
    )
