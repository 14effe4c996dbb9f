"""Writes the list of names at the end of docs/compatibility.md. With `--print`, only shows it."""

import ast
import inspect
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import graphjit as tf
from graphjit.lazy import public_names

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
HEADING = "## Every name\n"
# These show the names of other namespaces again.
UNLISTED = re.compile(
    r"tf\.(compat\.v\d|core|gfile\.local|(.*\.)?(python|slim\.utils|tensorboard\.plugins))"
)


def members(module):
    """Its public names, less those that it imports only for its own use."""
    statements = ast.parse(inspect.getsource(module)).body if hasattr(module, "__file__") else []
    imports = (x for each in statements if isinstance(each, ast.ImportFrom) for x in each.names)
    private = {x.name for x in imports if not x.asname} - set(vars(module).get("__all__", ()))
    return {name: getattr(module, name) for name in public_names(module) if name not in private}


def namespaces():
    """Each path with its module. The first path to a module is its shortest."""
    found, seen = [("tf", tf)], set()
    for path, module in found:
        if module not in seen:
            seen.add(module)
            found += [
                (f"{path}.{name}", value)
                for name, value in members(module).items()
                if isinstance(value, ModuleType)
                and value.__name__.startswith("graphjit.")
                and not UNLISTED.fullmatch(f"{path}.{name}")
            ]
    return found


def listing():
    first_paths, entries = {}, {}
    for path, module in namespaces():
        if (first := first_paths.setdefault(module, path)) != path:
            entries[path] = f"the same as `{first}`"
        elif names := [x for x, y in members(module).items() if not isinstance(y, ModuleType)]:
            entries[path] = ", ".join(f"`{name}`" for name in sorted(sorted(names), key=str.lower))
    paragraphs = [textwrap.fill(f"**{path}**: {entries[path]}", 100) for path in sorted(entries)]
    return "\n\n".join(["\n`python tests/catalogue.py` writes this section.", *paragraphs]) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(listing(), end="")
    else:
        PAGE.write_text(PAGE.read_text("utf-8").split(HEADING)[0] + HEADING + listing(), "utf-8")
