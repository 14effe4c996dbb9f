"""The `assert_*` family. Each fails while the graph is built if it can, and else when it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphjit.errors import InvalidArgumentError
from graphjit.graph import dtypes
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import Dimension, TensorShape
from graphjit.graph.tensor import CompositeTensor, Operand, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import group, no_op
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.static import static_value
from graphjit.ops.strings.formatting import leading_items

__all__ = [
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_integer",
    "assert_less",
    "assert_less_equal",
    "assert_near",
    "assert_negative",
    "assert_non_negative",
    "assert_non_positive",
    "assert_none_equal",
    "assert_positive",
    "assert_proper_iterable",
    "assert_rank",
    "assert_rank_at_least",
    "assert_rank_in",
    "assert_same_float_dtype",
    "assert_scalar",
    "assert_shapes",
    "assert_type",
    "is_numeric_tensor",
]

Data = Sequence[Any] | None


def _label(x: Any) -> str:
    return getattr(x, "name", "a tensor")


def _prefix(message: str | None) -> str:
    return f"{message}. " if message else ""


def _account(claim: str, message: str | None, data: Data, **shown: Tensor) -> list[Any]:
    """What a failed assertion shows."""
    if data is None:
        data = [f"Condition {claim} did not hold element-wise:"]
        for letter, x in shown.items():
            data += [f"{letter} ({_label(x)}) = ", x]
    return [message, *data] if message else list(data)


def _assert_all(holds: Tensor, data: list[Any], summarize: int | None) -> Operation:
    known = static_value(holds)
    if known is not None and not known.all():
        values = [static_value(x) if isinstance(x, Tensor) else None for x in data]
        count = 3 if summarize is None else summarize
        pairs = zip(data, values, strict=True)
        parts = (
            str(x) if value is None else f"[{leading_items(value, count)}]" for x, value in pairs
        )
        raise InvalidArgumentError(None, None, " ".join(parts))
    return Assert(math.reduce_all(holds), data, summarize)


def _comparison(default_name: str, symbol: str, test: str) -> Callable[..., Operation]:
    def assertion(
        x: Any,
        y: Any,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, y]):
            x = convert_to_tensor(
                x, name="x", dtype_hint=y.dtype if isinstance(y, Operand) else None
            )
            y = convert_to_tensor(y, name="y", dtype_hint=x.dtype)
            account = _account(f"x {symbol} y", message, data, x=x, y=y)
            return _assert_all(getattr(math, test)(x, y), account, summarize)

    assertion.__name__ = assertion.__qualname__ = default_name
    assertion.__doc__ = f"An op that fails unless `x {symbol} y` holds for every element."
    return assertion


def _sign(default_name: str, symbol: str, test: str) -> Callable[..., Operation]:
    def assertion(
        x: Any,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x]):
            x = convert_to_tensor(x, name="x")
            account = _account(f"x {symbol} 0", message, data, x=x)
            return _assert_all(getattr(math, test)(x, 0), account, summarize)

    assertion.__name__ = assertion.__qualname__ = default_name
    assertion.__doc__ = f"An op that fails unless `x {symbol} 0` holds for every element."
    return assertion


assert_equal = _comparison("assert_equal", "==", "equal")
assert_none_equal = _comparison("assert_none_equal", "!=", "not_equal")
assert_less = _comparison("assert_less", "<", "less")
assert_less_equal = _comparison("assert_less_equal", "<=", "less_equal")
assert_greater = _comparison("assert_greater", ">", "greater")
assert_greater_equal = _comparison("assert_greater_equal", ">=", "greater_equal")
assert_negative = _sign("assert_negative", "<", "less")
assert_non_positive = _sign("assert_non_positive", "<=", "less_equal")
assert_positive = _sign("assert_positive", ">", "greater")
assert_non_negative = _sign("assert_non_negative", ">=", "greater_equal")


@composite("assert_near")
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """Fails unless `|x - y| < atol + rtol * |y|`. Both default to ten times the dtype's epsilon."""
    x = convert_to_tensor(x, name="x")
    y = convert_to_tensor(y, x.dtype, "y")
    default = 10 * float(x.dtype.base_dtype.real_dtype.info().eps)
    bound = (default if atol is None else atol) + (default if rtol is None else rtol) * abs(y)
    account = _account("|x - y| < atol + rtol * |y|", message, data, x=x, y=y)
    return Assert(math.reduce_all(abs(x - y) < bound), account, summarize)


def _assert_rank(
    x: Any,
    ranks: Iterable[Any],
    at_least: bool,
    data: Data,
    summarize: int | None,
    message: str | None,
) -> Operation:
    x = x if isinstance(x, CompositeTensor) else convert_to_tensor(x, name="x")
    wanted = [convert_to_tensor(rank, name="rank") for rank in ranks]
    for rank in wanted:
        assert_type(rank, dtypes.int32)
        if rank.rank:
            raise ValueError(f"A rank must be a scalar, but has shape {rank.shape}")
    claim = f"{_prefix(message)}Tensor {_label(x)} must have rank{' at least' * at_least}"
    known: list[Any] = [static_value(rank) for rank in wanted]
    if x.sizes is not None and all(rank is not None for rank in known):
        if not any(len(x.sizes) >= rank if at_least else len(x.sizes) == rank for rank in known):
            raise ValueError(f"{claim} {' or '.join(map(str, known))}, but has shape {x.shape}")
        return no_op("static_checks_determined_all_ok")
    shape = array.shape(x)
    holds = (math.greater_equal if at_least else math.equal)(array.size(shape), wanted)
    account = [claim, *wanted, "but has shape", shape] if data is None else data
    return Assert(math.reduce_any(holds), account, summarize)


@composite("assert_rank")
def assert_rank(
    x: Any,
    rank: Any,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    return _assert_rank(x, [rank], False, data, summarize, message)


@composite("assert_rank_at_least")
def assert_rank_at_least(
    x: Any,
    rank: Any,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    return _assert_rank(x, [rank], True, data, summarize, message)


@composite("assert_rank_in")
def assert_rank_in(
    x: Any,
    ranks: Iterable[Any],
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    return _assert_rank(x, ranks, False, data, summarize, message)


@composite("assert_shapes")
def assert_shapes(
    shapes: Any,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """Checks pairs of a tensor and a shape such as `("N", 3)`, where equal symbols are equal sizes.

    None or "." is any size, and a leading `...` or "*" is any number of outer axes.
    """
    sizes: dict[Any, Any] = {}
    checks = []
    for x, pattern in shapes.items() if isinstance(shapes, Mapping) else shapes:
        if isinstance(pattern, TensorShape):
            pattern = pattern.sizes
        if pattern is None:
            continue
        x, symbols = convert_to_tensor(x), list(pattern)
        is_open = bool(symbols) and (symbols[0] is ... or str(symbols[0]) == "*")
        symbols = symbols[is_open:]
        if x.rank == 0 and len(symbols) == 1:  # a scalar counts as having one element
            x = array.expand_dims(x, 0)
        checks.append(_assert_rank(x, [len(symbols)], is_open, data, summarize, message))
        for axis, symbol in enumerate(symbols, -len(symbols)):
            symbol = symbol.value if isinstance(symbol, Dimension) else symbol
            if symbol is None or str(symbol) == ".":
                continue
            size: Any = x.sizes[axis] if x.sizes else None
            size = array.shape(x)[axis] if size is None else size
            wanted = int(symbol) if str(symbol).isdecimal() else sizes.setdefault(symbol, size)
            claim = f"{_prefix(message)}Axis {axis} of {_label(x)} must have size"
            if isinstance(size, Tensor) or isinstance(wanted, Tensor):
                account = [claim, wanted, "but has", size] if data is None else data
                checks.append(Assert(math.equal(size, wanted), account, summarize))
            elif size != wanted:
                raise ValueError(f"{claim} {wanted}, but has {size}")
    return group(checks)


def _dtype_of(x: Any) -> dtypes.DType:
    tensor: Any = x if isinstance(x, CompositeTensor) else convert_to_tensor(x)
    return dtypes.as_dtype(tensor.dtype).base_dtype


@composite("assert_type")
def assert_type(
    tensor: Any, tf_type: Any, message: str | None = None, name: str | None = None
) -> Operation:
    if (dtype := _dtype_of(tensor)) is not dtypes.as_dtype(tf_type).base_dtype:
        raise TypeError(f"{_prefix(message)}{_label(tensor)} must be {tf_type!r}, not {dtype!r}")
    return no_op("statically_determined_correct_type")


@composite("assert_integer")
def assert_integer(x: Any, message: str | None = None, name: str | None = None) -> Operation:
    if not (dtype := _dtype_of(x)).is_integer:
        raise TypeError(f"{_prefix(message)}{_label(x)} must hold integers, not {dtype!r}")
    return no_op("statically_determined_was_integer")


@composite("assert_scalar")
def assert_scalar(tensor: Any, name: str | None = None, message: str | None = None) -> Tensor:
    """`tensor`, which must be known to be a scalar."""
    x = convert_to_tensor(tensor, name=name)
    if x.rank != 0:
        raise ValueError(f"{_prefix(message)}{_label(x)} must be a scalar, not of shape {x.shape}")
    return x


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> Any:
    """The float dtype that all of `tensors`, and `dtype` if given, have; by default float32."""
    found = {x.dtype.base_dtype for x in tensors or () if x is not None}
    found |= set() if dtype is None else {dtypes.as_dtype(dtype)}
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"Expected one floating point type, but got {sorted(found, key=repr)}")
    return found.pop() if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Refuses tensors, arrays and strings, which can be iterated over only by accident."""
    accidents = Operand | CompositeTensor | np.ndarray | str | bytes
    if isinstance(values, accidents) or not hasattr(values, "__iter__"):
        raise TypeError(f"Expected a list or the like, not a {type(values).__name__}")


def is_numeric_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype.base_dtype in dtypes.NUMBERS
