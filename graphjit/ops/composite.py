"""Decorators for public functions that are built from other ops."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from graphjit.graph.defaults import stacks
from graphjit.graph.graph import get_default_graph, graph_of

Function = TypeVar("Function", bound=Callable[..., Any])


def composite(default_name: str, **old_keywords: str) -> Callable[[Function], Function]:
    """Runs the function in a name scope, in the graph of its arguments.

    Its `name` parameter receives the scope. An op that is given that name is named as the scope.
    """

    def decorate(function: Function) -> Function:
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        position = parameters.index("name") if "name" in parameters else None

        @functools.wraps(function)
        def scoped(*args: Any, **kwargs: Any) -> Any:
            if get_default_graph().eager:
                return function(*args, **kwargs)
            graph = graph_of((*args, *kwargs.values()))
            if position is None:
                scope = graph.scope_for(default_name)
            elif position < min(len(args), code.co_argcount):
                scope = graph.scope_for(args[position] or default_name)
                args = (*args[:position], scope, *args[position + 1 :])
            else:
                scope = kwargs["name"] = graph.scope_for(kwargs.get("name") or default_name)
            outer, graph.scopes.prefix = graph.scopes.prefix, scope
            stacks.graphs.append(graph)
            try:
                return function(*args, **kwargs)
            finally:
                stacks.graphs.pop()
                graph.scopes.prefix = outer

        wrapped = cast(Function, scoped)
        return renamed(**old_keywords)(wrapped) if old_keywords else wrapped

    return decorate


def renamed(**old_keywords: str) -> Callable[[Function], Function]:
    """Accepts old spellings of keywords, as in `@renamed(keep_dims="keepdims")`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def respelled(*args: Any, **kwargs: Any) -> Any:
            for old in kwargs and old_keywords.keys() & kwargs.keys():
                new, value = old_keywords[old], kwargs.pop(old)
                if value is not None and _given(function, args, kwargs).get(new) is not None:
                    raise ValueError(f"Cannot specify both '{old}' and '{new}'")
                if value is not None:
                    kwargs[new] = value
            return function(*args, **kwargs)

        return cast(Function, respelled)

    return decorate


def _given(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name."""
    code = inspect.unwrap(function).__code__
    return dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | kwargs
