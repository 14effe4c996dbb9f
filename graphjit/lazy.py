"""Names that are imported on first use, so that `import graphjit` stays quick; and missing ones."""

from __future__ import annotations

import dis
import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple, NoReturn


def on_first_use(
    namespace: dict[str, Any], sources: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, given the names that each source module has.

    Sources are relative to the package. The name `=alias` stands for the source itself.
    """
    homes = {
        name.lstrip("="): (f"graphjit.{source}", name[0] == "=")
        for source, names in sources.items()
        for name in names.split()
    }

    def names() -> list[str]:
        return sorted({*namespace, *homes})

    def look_up(name: str) -> Any:
        if name == "__all__":
            return [each for each in names() if is_public(each, namespace.get(each))]
        if name not in homes:
            refuse(namespace["__name__"], name)
        source, is_module = homes[name]
        module = importlib.import_module(source)
        return namespace.setdefault(name, module if is_module else getattr(module, name))

    return look_up, names


def lacking(namespace: dict[str, Any], path: str = "") -> Callable[[str], Any]:
    """The `__getattr__` of a module with no lazy names. `path` is its place under `tf`."""
    return lambda name: refuse(f"graphjit.{path}" if path else namespace["__name__"], name)


def is_public(name: str, value: Any) -> bool:
    """Of modules, only our namespaces are. They are those with a `__getattr__`."""
    if isinstance(value, ModuleType):
        return name[0] != "_" and "__getattr__" in vars(value) and "graphjit." in value.__name__
    return name[0] != "_"


def public_names(namespace: Any) -> list[str]:
    if hasattr(namespace, "__all__"):
        return list(namespace.__all__)
    return [name for name in dir(namespace) if is_public(name, vars(namespace).get(name))]


class Absence(NamedTuple):
    """An error's message. Most of these errors are caught, so it is worked out only to be shown."""

    module: str
    name: str

    def __str__(self) -> str:
        from graphjit.advice import explain

        return explain(".".join(["tf", *self.module.split(".")[1:], self.name]))

    def __repr__(self) -> str:
        return repr(str(self))


def refuse(module: str, name: str) -> NoReturn:
    """For a module's `__getattr__` to call."""
    # `from module import name` would drop an AttributeError's message for one of its own.
    reader = sys._getframe(1).f_back
    importing = reader and dis.opname[reader.f_code.co_code[reader.f_lasti]] == "IMPORT_FROM"
    if importing and f"{module}.{name}" not in sys.modules:
        raise ImportError(str(Absence(module, name)), name=module)
    raise AttributeError(Absence(module, name), name=name)
