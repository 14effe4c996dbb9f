"""The transcendental functions of the kernel language."""

from __future__ import annotations

from collections.abc import Callable

from graphjit.codegen.lanes import BUILTINS, FLOAT32, Lanes, alike, builtin, call, pack
from graphjit.codegen.vector_math.integers import integer_power


def by_libm(name: str) -> Callable[..., Lanes]:
    def each_lane(*operands: Lanes) -> Lanes:
        values = alike(*operands)
        symbol = f"{name}f" if values[0].dtype == FLOAT32 else name
        lanes = ([x.lane(index) for x in values] for index in range(values[0].width))
        return pack(
            [xs[0].holding(call(symbol, xs[0].value.type, *(x.value for x in xs))) for xs in lanes]
        )

    return each_lane


for _name in [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "erfc",
    "lgamma",
]:
    BUILTINS[_name] = by_libm(_name)


@builtin
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + BUILTINS["exp"](-x))


@builtin
def power(a: Lanes, b: Lanes) -> Lanes:
    x, y = alike(a, b)
    return by_libm("pow")(x, y) if x.dtype.kind == "f" else integer_power(x, y)
