"""Makes an elementwise op and its public function from one row of a table.

Gradients are written for real numbers. Complex inputs and outputs reach them conjugated, which
gives TensorFlow's convention for every holomorphic function.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from graphjit import ir
from graphjit.graph.dtypes import DType
from graphjit.graph.tensor import CompositeTensor, Operand, Tensor
from graphjit.ops import math
from graphjit.ops.composite import Function
from graphjit.ops.definition import OpDef, TypeRule, convert_to_tensor
from graphjit.ops.elementwise import elementwise

Lowering: TypeAlias = str | Callable[..., ir.Node]
Gradient: TypeAlias = Callable[..., Any] | None


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def unary(
    type: str,
    dtypes: frozenset[DType],
    lower: Lowering,
    gradient: Gradient = None,
    *,
    output: TypeRule = "T",
    called: str | None = None,
    sparse: bool = False,
) -> Unary:
    """`gradient(grad, x, y)`. With `sparse`, it also maps the values of a SparseTensor."""
    op = elementwise(type, dtypes, lower, _conjugating(gradient), output=output)
    return unary_function(op, called, sparse)


def unary_function(op: OpDef, called: str | None = None, sparse: bool = False) -> Unary:
    def function(x: Any, name: str | None = None) -> Any:
        if sparse and is_sparse(x):
            return with_values(x, op(x.values, name=name))
        return op(x, name=name)

    return published(function, op, called)


def binary(
    type: str,
    dtypes: frozenset[DType],
    lower: Lowering,
    gradient: Gradient = None,
    *,
    output: TypeRule = "T",
    called: str | None = None,
) -> Binary:
    """`gradient(grad, x, y, z)` gives the gradients of `x` and `y`, before unbroadcasting."""
    op = elementwise(type, dtypes, lower, _conjugating(gradient), inputs="xy", output=output)

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        return op(x, y, name=name)

    return published(function, op, called)


def published(function: Function, op: OpDef, called: str | None = None) -> Function:
    """Names a generated function as `help` and `pickle` expect: LogicalAnd is logical_and."""
    name = called or re.sub("(?<=.)([A-Z])", r"_\1", op.type).lower()
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = math.__name__, f"Applies the op {op.type}."
    return function


def _conjugating(gradient: Gradient) -> Gradient:
    if gradient is None:
        return None
    return lambda grad, *values: gradient(grad, *map(conjugated, values))


def conjugated(x: Tensor) -> Tensor:
    """`conj`, without opening a scope for real numbers."""
    return math.conj(x) if x.dtype.is_complex else x


def operands(x: Any, y: Any, names: tuple[str, str] = ("x", "y")) -> tuple[Tensor, Tensor]:
    """Both as tensors of one dtype, which a tensor decides before a Python value does."""
    if isinstance(y, Operand) and not isinstance(x, Operand):
        return convert_to_tensor(x, y.dtype, names[0]), convert_to_tensor(y)
    x = convert_to_tensor(x, name=names[0])
    y = convert_to_tensor(y, None if isinstance(y, Operand) else x.dtype, names[1])
    if x.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"{x!r} and {y!r} must have the same dtype")
    return x, y


def is_sparse(x: Any) -> bool:
    return isinstance(x, CompositeTensor) and not isinstance(x, Operand)


def with_values(x: Any, values: Tensor) -> Any:
    """A SparseTensor or IndexedSlices like `x`, with other values."""
    return type(x)(values=values, indices=x.indices, dense_shape=x.dense_shape)
