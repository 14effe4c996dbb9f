"""tf.Module: an object that finds its variables among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from graphjit.graph import nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import name_scope
from graphjit.ops.variables import Variable


class Module:
    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"A module's name must be an identifier, not {name!r}")
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        self._name = name or words.lower()
        self._scope_name = f"{get_default_graph().scopes.prefix}{self._name}/"

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> Any:
        return name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own by attribute name, then those of each submodule."""
        return tuple(x for x in self._members({id(self)}) if isinstance(x, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(x for x in self._members({id(self)}) if isinstance(x, Module))

    def _members(self, seen: set[int]) -> Iterator[Variable | Module]:
        leaves = {id(x): x for x in nest.flatten(vars(self)) if isinstance(x, Variable | Module)}
        new = [leaf for key, leaf in leaves.items() if key not in seen]
        seen.update(leaves)
        yield from new
        for leaf in new:
            if isinstance(leaf, Module):
                yield from leaf._members(seen)
