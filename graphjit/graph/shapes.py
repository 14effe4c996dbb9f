"""Static shapes: what is known of a tensor's shape before it runs.

Users see `TensorShape` and `Dimension`. Shape rules work on `Sizes`, plain tuples, which are
several times quicker to make.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeAlias, overload

__all__ = ["Dimension", "TensorShape", "dimension_at_index", "dimension_value"]

Size: TypeAlias = int | None
Sizes: TypeAlias = tuple[Size, ...] | None  # None where even the rank is unknown


def show_sizes(sizes: Sizes) -> str:
    if sizes is None:
        return "<unknown>"
    items = ["?" if size is None and not TensorShape.plain else str(size) for size in sizes]
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def merge_size(a: Size, b: Size) -> Size:
    """What is known of a dimension that both describe."""
    if a is not None and b is not None and a != b:
        raise ValueError(f"Dimensions must be equal, but are {a} and {b}")
    return b if a is None else a


def merge_sizes(a: Sizes, b: Sizes) -> Sizes:
    """What is known of a shape that both describe."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not compatible(a, b):
        raise ValueError(f"Shapes {show_sizes(a)} and {show_sizes(b)} are incompatible")
    return tuple(map(merge_size, a, b))


def common_sizes(a: Sizes, b: Sizes) -> Sizes:
    """What is known of a shape that is one or the other."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def compatible(a: Sizes, b: Sizes) -> bool:
    if a is None or b is None:
        return True
    pairs = zip(a, b, strict=True)
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in pairs)


def broadcast_sizes(a: Sizes, b: Sizes) -> Sizes:
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    pairs = zip(a, b, strict=True)
    return tuple(n if m == 1 else m if n == 1 else merge_size(m, n) for m, n in pairs)


def with_rank(sizes: Sizes, rank: int) -> tuple[Size, ...]:
    if sizes is not None and len(sizes) != rank:
        raise ValueError(f"Shape {show_sizes(sizes)} must have rank {rank}")
    return (None,) * rank if sizes is None else sizes


def element_count(sizes: Iterable[Size] | None) -> Size:
    known: Any = None if sizes is None else tuple(sizes)
    return None if known is None or None in known else int(math.prod(known))


def as_sizes(shape: Any) -> Sizes:
    """From anything that `TensorShape` takes."""
    if shape is None or isinstance(shape, TensorShape):
        return None if shape is None else shape.sizes
    try:
        dimensions = iter(shape)
    except TypeError:
        return (_as_size(shape),)
    return tuple(map(_as_size, dimensions))


def _as_size(value: Any) -> Size:
    if value is None or isinstance(value, Dimension):
        return dimension_value(value)
    # Scripts written for Python 2 compute sizes with `/`, which TF1 allowed when it was exact.
    exact = isinstance(value, float) and value.is_integer()
    if not exact and not hasattr(value, "__index__"):
        raise TypeError(f"A dimension must be an integer or None, not {value!r}")
    size = int(value) if exact else operator.index(value)
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0")
    return size


def _lifted(
    function: Callable[[int, int], Any], wrap: Callable[[Any], Any]
) -> Callable[[Dimension, Any], Any]:
    """A method of Dimension whose result is unknown if either operand is."""

    def method(self: Dimension, other: Any) -> Any:
        try:
            size = _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        return wrap(None if self.value is None or size is None else function(self.value, size))

    return method


def _arithmetic(function: Callable[[int, int], int]) -> Callable[[Dimension, Any], Any]:
    return _lifted(function, lambda size: Dimension(size))


def _comparison(function: Callable[[int, int], bool]) -> Callable[[Dimension, Any], Any]:
    return _lifted(function, lambda outcome: outcome)


class Dimension:
    """One axis of a TensorShape. Its `value` is None when unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value: Size = _as_size(value)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(lambda a, b: b - a)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(lambda a, b: b // a)
    __mod__ = _arithmetic(operator.mod)
    __rmod__ = _arithmetic(lambda a, b: b % a)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("An unknown Dimension has no integer value; use tf.shape(x)")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        return compatible((self.value,), (_as_size(other),))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def merge_with(self, other: Any) -> Dimension:
        return Dimension(merge_size(self.value, _as_size(other)))


def dimension_value(dimension: Dimension | Size) -> Size:
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return Dimension(shape[index])


class TensorShape:
    """A shape of which any dimension, or the rank, may be unknown."""

    __slots__ = ("sizes",)
    plain: ClassVar[bool] = False  # indexing gives integers and None, as in TensorFlow 2

    def __init__(self, dims: Any) -> None:
        self.sizes: Sizes = as_sizes(dims)

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self.sizes is None else list(map(Dimension, self.sizes))

    def as_list(self) -> list[Size]:
        if self.sizes is None:
            raise ValueError("The TensorShape has an unknown rank, so it has no list of dimensions")
        return list(self.sizes)

    def num_elements(self) -> Size:
        return element_count(self.sizes)

    def is_fully_defined(self) -> bool:
        return self.sizes is not None and None not in self.sizes

    def is_compatible_with(self, other: Any) -> bool:
        return compatible(self.sizes, as_sizes(other))

    def merge_with(self, other: Any) -> TensorShape:
        return TensorShape(merge_sizes(self.sizes, as_sizes(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(common_sizes(self.sizes, as_sizes(other)))

    def concatenate(self, other: Any) -> TensorShape:
        tail = as_sizes(other)
        return TensorShape(None if self.sizes is None or tail is None else self.sizes + tail)

    def with_rank(self, rank: int) -> TensorShape:
        return TensorShape(with_rank(self.sizes, rank))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.sizes is not None and len(self.sizes) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.sizes is not None and len(self.sizes) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        if (sizes := as_sizes(other)) is not None:
            self.with_rank(len(sizes))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    @overload
    def __getitem__(self, key: int) -> Any: ...
    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            size = None if self.sizes is None else self.sizes[key]
            return size if self.plain else Dimension(size)
        if self.sizes is not None:
            return TensorShape(self.sizes[key])
        bounded = key.stop is not None and min(key.start or 0, key.stop) >= 0
        return TensorShape(((None,) * key.stop)[key] if bounded else None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_list()) if self.plain else map(Dimension, self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self.sizes == as_sizes(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.sizes,)

    def __repr__(self) -> str:
        return f"TensorShape({self.as_list() if self.plain and self else self.dims})"

    def __str__(self) -> str:
        return show_sizes(self.sizes)
