"""Python's operators on tensors, variables and IndexedSlices. `==` stays identity, as in TF 1."""

# The rows of the tables refer to one another, in an order that mypy cannot follow.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from typing import Any

from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array
from graphjit.ops.math import arithmetic, division, elementary, logic, products
from graphjit.ops.math.tables import Binary, is_sparse


def _by_dtype(on_bools: Binary, on_integers: Binary) -> Binary:
    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        dtype = (x if isinstance(x, Operand) else y).dtype
        return (on_integers if dtype.is_integer else on_bools)(x, y, name)

    return function


def _install(name: str, function: Binary) -> None:
    def forward(x: Operand, y: Any) -> Any:
        return NotImplemented if is_sparse(y) else function(x, y, name=name)

    def reflected(y: Operand, x: Any) -> Tensor:
        return function(x, y, name=name)

    setattr(Operand, f"__{name}__", forward)
    setattr(Operand, f"__r{name}__", reflected)


_BINARY: dict[str, Any] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "pow": arithmetic.pow,
    "div": division.div,
    "truediv": division.truediv,
    "floordiv": division.floordiv,
    "mod": division.floormod,
    "matmul": products.matmul,
    "and": _by_dtype(logic.logical_and, logic.bitwise_and),
    "or": _by_dtype(logic.logical_or, logic.bitwise_or),
    "xor": _by_dtype(logic.logical_xor, logic.bitwise_xor),
}
_PLAIN: dict[str, Any] = {
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
    "neg": elementary.negative,
    "abs": elementary.abs,
    "round": lambda x: elementary.round(x),
    "invert": lambda x: logic.invert(x) if x.dtype.is_integer else logic.logical_not(x),
    "getitem": lambda x, key: array.subscript(x, key),
}

for _name, _function in _BINARY.items():
    _install(_name, _function)
for _name, _function in _PLAIN.items():
    setattr(Operand, f"__{_name}__", _function)
