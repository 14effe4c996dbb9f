"""The `graphjit` command. Each subcommand imports what it needs when it runs, so help is quick."""

import importlib
import sys


def import_api() -> None:
    """Fills in the `graphjit` package, if the console script has left it blank."""
    if not hasattr(package := sys.modules["graphjit"], "Session"):
        importlib.reload(package)
