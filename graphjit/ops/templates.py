"""Templates: functions that create their variables on the first call and share them afterwards."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from graphjit.graph.scopes import GraphKeys, get_collection
from graphjit.ops.variable_scopes import VariableScope, variable_scope

__all__ = ["make_template"]


class Template:
    """What `make_template` gives."""

    def __init__(self, name: str, func: Callable[..., Any], first_scope: variable_scope) -> None:
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._first_scope = first_scope
        self._called = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        known, reuse = self.variable_scope, self._called
        trainable = len(get_collection(GraphKeys.TRAINABLE_VARIABLES))
        with variable_scope(known, reuse=reuse) if known else self._first_scope as scope:
            self.variable_scope = known or scope
            result = self.func(*args, **kwargs)
        self._called = True
        if reuse and (added := get_collection(GraphKeys.TRAINABLE_VARIABLES)[trainable:]):
            raise ValueError(
                f"Template {self.name!r} created {added} after its first call. "
                "Use tf.get_variable in it, not tf.Variable"
            )
        return result

    def _collection(self, key: str) -> list[Any]:
        return self.variable_scope.get_collection(key) if self.variable_scope else []

    @property
    def variable_scope_name(self) -> str | None:
        return self.variable_scope.full_name("") if self.variable_scope else None

    @property
    def trainable_variables(self) -> list[Any]:
        return self._collection(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def global_variables(self) -> list[Any]:
        return self._collection(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Any]:
        return self._collection(GraphKeys.LOCAL_VARIABLES)

    @property
    def variables(self) -> list[Any]:
        return self.global_variables + self.local_variables


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_`, given `kwargs`, in a variable scope of its own that every later call reuses."""
    if name_ is None:
        raise ValueError("A template needs a name")
    scope = variable_scope(
        unique_name_,
        name_,
        custom_getter=custom_getter_,
        auxiliary_name_scope=not create_scope_now_,
    )
    template = Template(name_, functools.partial(func_, **kwargs), scope)
    if create_scope_now_:
        with scope as template.variable_scope:
            pass
    return template
