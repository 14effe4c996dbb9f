"""Describes the inputs of one run with symbols, so that its program serves other runs too."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphjit import ir
from graphjit.graph.shapes import Sizes

Arrays: TypeAlias = Sequence[ir.Array | None]
SMALL = 16  # the most elements in an input whose integers are worth a symbol each


@dataclass(frozen=True)
class Pattern:
    """The arrays that a program takes for one input."""

    shape: ir.Shape
    elements: ir.Shape | None = None  # of a small integer input that sets shapes
    exactly: ir.Array | None = None  # any other input that the program is specialised to

    def value(self, parameter: ir.Node) -> ir.Node:
        """What the program uses in the place of the input's parameter."""
        if self.elements:
            elements = [ir.constant(element, parameter.dtype) for element in self.elements]
            return ir.reshape(ir.stack(elements), self.shape)
        return parameter if self.exactly is None else ir.constant(self.exactly)

    def match(self, array: ir.Array, sizes: dict[str, int]) -> bool:
        """Whether `array` fits. Its symbols' values join `sizes`, or must agree with them."""
        if array.ndim != len(self.shape) or not _unify(self.shape, array.shape, sizes):
            return False
        if self.elements:
            return _unify(self.elements, array.ravel().tolist(), sizes)
        return self.exactly is None or contents(self.exactly) == contents(array)


def contents(array: ir.Array) -> bytes | tuple[bytes, ...]:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def _unify(extents: ir.Shape, numbers: Iterable[int], sizes: dict[str, int]) -> bool:
    for extent, number in zip(extents, numbers, strict=True):
        if isinstance(extent, ir.Symbolic):
            if number < 0 or sizes.setdefault(extent.source, number) != number:
                return False
        elif extent != number:
            return False
    return True


class Symbols:
    """Equal numbers share a symbol: they are nearly always one dimension, such as the batch."""

    def __init__(self, fixed: Collection[int]) -> None:
        """The numbers in `fixed` get no symbol."""
        self.guards = ir.Guards()
        self._extents: dict[int, ir.Extent] = {number: number for number in fixed}

    def pattern(self, array: ir.Array, declared: Sizes, specialised: bool) -> Pattern:
        if specialised and array.dtype.kind in "iu" and 0 < array.size <= SMALL:
            return Pattern(array.shape, elements=tuple(map(self._extent, array.ravel().tolist())))
        if specialised:
            return Pattern(array.shape, exactly=array.copy())
        if declared is None or len(declared) != array.ndim:
            declared = (None,) * array.ndim
        pairs = zip(array.shape, declared, strict=True)
        return Pattern(tuple(n if n == size else self._extent(n) for n, size in pairs))

    def _extent(self, number: int) -> ir.Extent:
        if number >= 0 and number not in self._extents:
            self._extents[number] = self.guards.symbol(number)
        return self._extents.get(number, number)
