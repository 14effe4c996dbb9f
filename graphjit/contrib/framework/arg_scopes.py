"""Defaults for the keywords of chosen functions, for the length of a `with` block."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

__all__ = [
    "add_arg_scope",
    "arg_scope",
    "arg_scope_func_key",
    "arg_scoped_arguments",
    "current_arg_scope",
    "has_arg_scope",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Defaults = dict[str, dict[str, Any]]  # the keywords for each function, by its key

_current: ContextVar[Defaults] = ContextVar("arg_scope")


def current_arg_scope() -> Defaults:
    return _current.get({})


def arg_scope_func_key(op: Any) -> str:
    return getattr(op, "_key_op", str(op))


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Defaults]:
    """Gives `kwargs` to the listed functions. What it yields can be entered again."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError(f"A scope that is entered again takes no keywords: {[*kwargs]}")
        defaults = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, list | tuple):
        defaults = dict(current_arg_scope())
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function!r} is not decorated with @add_arg_scope")
            key = arg_scope_func_key(function)
            defaults[key] = defaults.get(key, {}) | kwargs
    else:
        raise TypeError(f"Expected a list of functions, or a scope, not {list_ops_or_scope!r}")
    token = _current.set(defaults)
    try:
        yield defaults
    finally:
        _current.reset(token)


def add_arg_scope(func: Function) -> Function:
    """Lets `arg_scope` set the keywords of `func`."""
    key = arg_scope_func_key(func)

    @functools.wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **(current_arg_scope().get(key, {}) | kwargs))

    vars(with_defaults)["_key_op"] = key
    return cast(Function, with_defaults)


def has_arg_scope(func: Any) -> bool:
    return hasattr(func, "_key_op")


def arg_scoped_arguments(func: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(func).parameters.values()
    return tuple(each.name for each in parameters if each.default is not each.empty)
