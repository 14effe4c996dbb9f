"""Decides whether a traced function needs AutoGraph, which takes longer than the trace itself."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from graphjit import ir
from graphjit.graph import nest

_LIBRARIES = {
    "graphjit",
    "malt",
    "matplotlib",
    "numpy",
    "pandas",
    "scipy",
    *sys.stdlib_module_names,
}
_BUILTINS_WITH_OVERLOADS = {"float", "int", "len", "range"}
_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_MOST_ITEMS = 1000  # in a container that is worth looking through


def call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls `function`, with its `if`, `while` and `for` able to take tensors."""
    if all(map(_is_harmless, _reachable([function, args, kwargs]))):
        return function(*args, **kwargs)
    from graphjit.eager.autograph import converted_call

    return converted_call(function, args, kwargs)


def call_as_it_is(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """A decorator that keeps AutoGraph out of a function, and out of those that it calls."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return unconverted


def is_from_library(value: Any) -> bool:
    """Whether a module, a function, a class or an instance is one that is never converted."""
    if isinstance(value, types.ModuleType):
        module = value.__name__
    elif isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__", "")  # `wraps` falsifies `__module__`
    else:
        module = (value if isinstance(value, type) else type(value)).__module__
    return module.partition(".")[0] in _LIBRARIES


def _reachable(roots: list[Any]) -> Iterator[Any]:
    """The roots, their items, and the values that the users' functions among them can name."""
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            if nest.is_nested(value):
                pending += value.values() if hasattr(value, "values") else value
            elif isinstance(value, types.FunctionType) and not is_from_library(value):
                pending += _named_by(value)


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    names = {name for code in _codes(function) for name in code.co_names}
    yield from (function.__globals__[name] for name in names & function.__globals__.keys())
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not assigned yet
            yield cell.cell_contents


def _codes(function: types.FunctionType) -> list[types.CodeType]:
    def inner(code: types.CodeType) -> list[types.CodeType]:
        return [value for value in code.co_consts if isinstance(value, types.CodeType)]

    return ir.postorder([function.__code__], inner)


def _is_harmless(value: Any) -> bool:
    """Whether `value` itself surely has no statement to convert. In doubt, it has."""
    if type(value) in (list, tuple, dict):
        return len(value) <= _MOST_ITEMS
    if isinstance(value, types.FunctionType) and not is_from_library(value):
        return not vars(value) and all(map(_is_straight, _codes(value)))
    if isinstance(value, (*_PLAIN, types.BuiltinFunctionType)):
        return True
    if isinstance(value, types.ModuleType | types.FunctionType | type):
        return is_from_library(value)
    # Instances of the standard library's classes may hold anything, as a `partial` does.
    return type(value).__module__.partition(".")[0] in ("graphjit", "numpy")


def _is_straight(code: types.CodeType) -> bool:
    names = [step.opname for step in dis.get_instructions(code) if step.opname != "TO_BOOL"]
    for previous, name in itertools.pairwise(names):
        tests = "_IF_" in name and "NONE" not in name and previous != "WITH_EXCEPT_START"
        if tests or name in ("FOR_ITER", "UNARY_NOT", "IMPORT_NAME"):
            return False
    return _BUILTINS_WITH_OVERLOADS.isdisjoint(code.co_names)
