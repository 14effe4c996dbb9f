"""Extents: integers, or polynomials over the dimensions that change between runs.

`==` on extents is structural: true only if they agree in every run. Whatever looks at the value
of this run (`equal`, `<`, `min`, `bool`, `int`) records a guard, and the compiled program then
serves just the runs that pass it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any, TypeAlias, overload

Extent: TypeAlias = "int | Symbolic"
Shape: TypeAlias = "tuple[Extent, ...]"
Sizes: TypeAlias = Mapping[str, int]  # the value of each symbol in one run
Monomial: TypeAlias = tuple[str, ...]  # sorted factors, each a Python expression over symbols

TYPICAL_EXTENT = 128
LONGEST_QUOTIENT = 400  # characters


class Guards:
    """The symbols of one program, and what has been assumed about them."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}  # as in the run that the program was built for
        self.conditions: dict[str, None] = {}  # Python expressions, as an ordered set
        self.pinned: set[str] = set()  # symbols that must keep their first value

    def symbol(self, value: int, prefix: str = "n") -> Symbolic:
        name = f"{prefix}{len(self.sizes)}"
        self.sizes[name] = value
        return Symbolic({(name,): 1}, value, self)

    def hold(self, sizes: Sizes) -> bool:
        return all(evaluate(condition, sizes) for condition in self.conditions)


class Symbolic:
    """A polynomial with integer coefficients, carrying the value that it first had."""

    def __init__(self, terms: dict[Monomial, int], value: int, guards: Guards) -> None:
        self.terms, self.value, self.guards = terms, value, guards

    @cached_property
    def source(self) -> str:
        products = (
            " * ".join(factors if scale == 1 and factors else (str(scale), *factors))
            for factors, scale in sorted(self.terms.items(), reverse=True)
        )
        return " + ".join(products).replace("+ -", "- ")

    def __repr__(self) -> str:
        return self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __add__(self, other: Extent) -> Extent:
        if other == 0:
            return self
        terms = [*self.terms.items(), *_terms(other).items()]
        return self._collect(terms, self.value + first_value(other))

    def __mul__(self, other: Extent) -> Extent:
        if type(other) is int and other:  # by far the commonest case
            scaled = {factors: scale * other for factors, scale in self.terms.items()}
            return self if other == 1 else Symbolic(scaled, self.value * other, self.guards)
        terms = [
            (tuple(sorted(left + right)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        ]
        return self._collect(terms, self.value * first_value(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return self._divide(self, other)

    def __rfloordiv__(self, other: Extent) -> Extent:
        return self._divide(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: Extent) -> Extent:
        return other - other // self * self

    def __lt__(self, other: Extent) -> bool:
        return self._decide(operator.lt, "<", other)

    def __gt__(self, other: Extent) -> bool:
        return self._decide(operator.gt, ">", other)

    def __le__(self, other: Extent) -> bool:
        return not self > other

    def __ge__(self, other: Extent) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return not equal(self, 0)

    def __index__(self) -> int:
        equal(self, self.value)
        return self.value

    def _collect(self, terms: Iterable[tuple[Monomial, int]], value: int) -> Extent:
        total: dict[Monomial, int] = {}
        for factors, scale in terms:
            total[factors] = total.get(factors, 0) + scale
        total = {factors: scale for factors, scale in total.items() if scale}
        return Symbolic(total, value, self.guards) if any(total) else total.get((), 0)

    def _divide(self, dividend: Extent, divisor: Extent) -> Extent:
        if not divisor:
            raise ZeroDivisionError(f"{dividend} is divided by an extent of 0")
        value = first_value(dividend) // first_value(divisor)
        exact = _divide_terms(_terms(dividend), _terms(divisor))
        if exact is not None:
            return self._collect(exact, value)
        source = f"(({dividend}) // ({divisor}))"
        quotient = Symbolic({(source,): 1}, value, self.guards)
        # Nested quotients can double in length each time, so a long one is fixed by a guard.
        return quotient if len(source) < LONGEST_QUOTIENT else int(quotient)

    def _decide(self, test: Callable[[int, int], bool], sign: str, other: Extent) -> bool:
        outcome = test(self.value, first_value(other))
        if isinstance(self - other, Symbolic):
            self.guards.conditions[f"{'' if outcome else 'not '}{self} {sign} {other}"] = None
        return outcome


def _terms(extent: Extent) -> dict[Monomial, int]:
    if isinstance(extent, Symbolic):
        return extent.terms
    return {(): int(extent)} if extent else {}


def _divide_terms(
    dividend: dict[Monomial, int], divisor: dict[Monomial, int]
) -> list[tuple[Monomial, int]] | None:
    """The floor of the quotient as a polynomial, if there is a simple one."""
    if dividend == divisor:
        return [((), 1)]
    if len(divisor) != 1:
        return None
    ((shared, by),) = divisor.items()
    quotient = []
    for factors, scale in dividend.items():
        rest = list(factors)
        for factor in shared:
            if factor not in rest:
                return None
            rest.remove(factor)
        if factors and scale % by:  # only the constant term may leave a remainder
            return None
        quotient.append((tuple(rest), scale // by))
    return quotient


def first_value(extent: Extent) -> int:
    """The value in the run being compiled, with no guard: for messages, not for decisions."""
    return extent.value if isinstance(extent, Symbolic) else int(extent)


def typical(extent: Extent) -> int:
    """A stand-in for estimates, so that no choice depends on the batch size that came first."""
    if not isinstance(extent, Symbolic):
        return extent
    terms = extent.terms.items()
    return max(1, sum(scale * TYPICAL_EXTENT ** len(factors) for factors, scale in terms))


def equal(a: Extent, b: Extent) -> bool:
    """Whether two extents agree in this run. Records a guard unless that is so in every run."""
    if not isinstance(a, Symbolic):
        return equal(b, a) if isinstance(b, Symbolic) else bool(a == b)
    outcome = a._decide(operator.eq, "==", b)
    if outcome and not isinstance(b, Symbolic) and a.source in a.guards.sizes:
        a.guards.pinned.add(a.source)
    return outcome


def equal_shapes(a: Shape, b: Shape) -> bool:
    return a == b or (len(a) == len(b) and all(map(equal, a, b)))


def size_of(shape: Iterable[Extent]) -> Extent:
    size: Extent = 1
    for extent in shape:
        size = size * extent
    return size


@overload
def ceil_div(dividend: int, divisor: int) -> int: ...
@overload
def ceil_div(dividend: Extent, divisor: int) -> Extent: ...
def ceil_div(dividend: Extent, divisor: int) -> Extent:
    return dividend if divisor == 1 else (dividend + divisor - 1) // divisor


def strides_of(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(size_of(shape[axis + 1 :]) for axis in range(len(shape)))


def resolve(value: Any, sizes: Sizes) -> Any:
    """`value`, an extent or nested tuples of them, in the run that has these sizes."""
    if isinstance(value, Symbolic):
        return evaluate(value.source, sizes)
    if type(value) is tuple:
        return tuple(resolve(item, sizes) for item in value)
    return value


def show_shape(shape: Shape) -> str:
    """The shape as the user fed it, for messages."""
    return str([first_value(extent) for extent in shape])


@lru_cache(maxsize=4096)
def _compile(source: str) -> CodeType:
    return compile(source, "<extent>", "eval")


def evaluate(source: str, sizes: Sizes) -> Any:
    # The source holds only integers and the symbol names made above, never a user's text.
    return eval(_compile(source), {}, sizes)
