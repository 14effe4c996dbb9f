"""Makes one module show the names of another, and one function take another's signature."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

from graphjit.alias import import_attributes_of


def forward(name: str, source: ModuleType, hidden: Collection[str] = ()) -> None:
    """Gives the module called `name` every public name of `source` that it does not define."""
    module = sys.modules[name]

    def names() -> list[str]:
        every = {*vars(module), *dir(source)} - set(hidden)
        return sorted(each for each in every if not each.startswith("_"))

    def missing(attribute: str) -> Any:
        if attribute == "__all__":
            return names()
        if attribute in hidden or attribute.startswith("_"):
            remedy = "; it is in compat.v1" * (attribute in hidden)
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}{remedy}")
        return vars(module).setdefault(attribute, getattr(source, attribute))

    vars(module).update(__getattr__=missing, __dir__=names)
    vars(module).setdefault("__path__", [])  # so that its namespaces can be imported too
    import_attributes_of(name)


def namespace(name: str, source: ModuleType | None = None, /, **members: Any) -> ModuleType:
    """A new module of `members`, and of all else in `source`."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    if source is not None:
        forward(name, source)
    return module


def respelled(function: Callable[..., Any], parameters: str, **defaults: Any) -> Callable[..., Any]:
    """`function` with its parameters in another order. "new:old" also renames one."""
    pairs = [(word.partition(":")[0], word.rpartition(":")[2]) for word in parameters.split()]
    order, old_names = [old for _, old in pairs], dict(pairs)

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(order, args, strict=False))
        if len(args) > len(order):
            raise TypeError(f"{function.__name__}() takes at most {len(order)} arguments")
        for name, value in kwargs.items():
            if name not in old_names or old_names[name] in given:
                raise TypeError(f"{function.__name__}() got an unexpected argument {name!r}")
            given[old_names[name]] = value
        return function(**defaults | given)

    vars(call)["__signature__"] = _signature(function, pairs, defaults)
    return call


def _signature(function: Any, pairs: list[tuple[str, str]], defaults: dict[str, Any]) -> Any:
    """For `help`. It fails at once for a name that the function lacks."""
    own = inspect.signature(function).parameters
    parameters = [
        own[old].replace(name=new, default=defaults.get(old, own[old].default))
        for new, old in pairs
    ]
    return inspect.Signature(parameters, __validate_parameters__=False)
