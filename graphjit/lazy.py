"""Names that are imported on first use, so that `import graphjit` stays quick."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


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

    def look_up(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        source, is_module = homes[name]
        module = importlib.import_module(source)
        return namespace.setdefault(name, module if is_module else getattr(module, name))

    return look_up, lambda: sorted({*namespace, *homes})
