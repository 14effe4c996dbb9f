"""Comparisons, and logic on bools and on the bits of integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INTEGERS, NUMBERS, REALS
from graphjit.graph.tensor import Tensor
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.math.tables import binary, unary

__all__ = [
    "equal", "greater", "greater_equal", "less", "less_equal", "logical_and", "logical_not",
    "logical_or", "logical_xor", "not_equal",
]  # fmt: skip

_BOOL = frozenset({dtypes.bool})
_ANY = NUMBERS | {dtypes.bool, dtypes.string}


def _swapped(function: str) -> Callable[..., ir.Node]:
    return lambda ctx, x, y: ir.apply(function, y, x)


def _shift(function: str) -> Callable[..., ir.Node]:
    def lower(ctx: Context, x: ir.Node, y: ir.Node) -> ir.Node:
        clamped = ir.apply("minimum", ir.apply("maximum", y, 0), 8 * x.dtype.itemsize - 1)
        return ir.apply(function, x, clamped)

    return lower


equal = binary("Equal", _ANY, "equal", output=dtypes.bool)
not_equal = binary("NotEqual", _ANY, "not_equal", output=dtypes.bool)
less = binary("Less", REALS, "less", output=dtypes.bool)
less_equal = binary("LessEqual", REALS, "less_equal", output=dtypes.bool)
greater = binary("Greater", REALS, _swapped("less"), output=dtypes.bool)
greater_equal = binary("GreaterEqual", REALS, _swapped("less_equal"), output=dtypes.bool)

logical_not = unary("LogicalNot", _BOOL, "not")
logical_and = binary("LogicalAnd", _BOOL, "and")
logical_or = binary("LogicalOr", _BOOL, "or")

invert = unary("Invert", INTEGERS, "not")
bitwise_and = binary("BitwiseAnd", INTEGERS, "and")
bitwise_or = binary("BitwiseOr", INTEGERS, "or")
bitwise_xor = binary("BitwiseXor", INTEGERS, "xor")
left_shift = binary("LeftShift", INTEGERS, _shift("shift_left"))
right_shift = binary("RightShift", INTEGERS, _shift("shift_right"))


@composite("LogicalXor")
def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)
