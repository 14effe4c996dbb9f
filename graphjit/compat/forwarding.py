"""Makes one module show the names of another, and one function take another's signature."""

from __future__ import annotations

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

from graphjit.alias import import_attributes_of
from graphjit.lazy import is_public, public_names, refuse


def forward(name: str, *sources: ModuleType | str, hidden: Collection[str] = ()) -> None:
    """Gives the module called `name` every public name of `sources` that it does not define.

    The first source that has a name gives it. One that is a path is imported when it is needed.
    """
    module = sys.modules[name]

    def loaded() -> Iterator[ModuleType]:
        return (pkgutil.resolve_name(each) if isinstance(each, str) else each for each in sources)

    def names() -> list[str]:
        own = {each for each, value in vars(module).items() if is_public(each, value)}
        return sorted(own.union(*map(public_names, loaded())) - set(hidden))

    def missing(attribute: str) -> Any:
        if attribute == "__all__":
            return names()
        if attribute not in hidden and not attribute.startswith("_"):
            for source in loaded():
                if hasattr(source, attribute):
                    return vars(module).setdefault(attribute, getattr(source, attribute))
        refuse(name, attribute)

    vars(module).update(__getattr__=missing, __dir__=names)
    vars(module).setdefault("__path__", [])  # so that its namespaces can be imported too
    import_attributes_of(name)


def namespace(name: str, source: ModuleType | None = None, /, **members: Any) -> ModuleType:
    """A new module of `members`, and of all else in `source`."""
    module = sys.modules[name] = ModuleType(name)
    forward(name, *filter(None, [source]))
    vars(module).update(members)
    return module


def add_modules(package: str, table: Mapping[str, str]) -> None:
    """Makes modules inside `package`, and the packages between, which only forward.

    A key names modules, and its value their sources, with `tf` standing for graphjit. In a key,
    `a.b c` is short for `a.b` and `a.c`.
    """

    def made(name: str) -> ModuleType:
        if name not in sys.modules:
            parent, _, last = name.rpartition(".")
            setattr(made(parent), last, namespace(name))
        return sys.modules[name]

    forward(package)
    for names, sources in table.items():
        parent, _, lasts = f"{package}.{names}".rpartition(".")
        paths = [source.replace("tf", "graphjit", 1) for source in sources.split()]
        for last in lasts.split():
            forward(made(f"{parent}.{last}").__name__, *paths)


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
