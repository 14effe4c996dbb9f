"""The console script. It lies outside the package so that it can start without importing the API.

Help and the cache commands need none of that. The commands that do, import it when they run.
"""

import importlib.util
import sys


def main() -> None:
    if "graphjit" not in sys.modules and (spec := importlib.util.find_spec("graphjit")):
        sys.modules["graphjit"] = importlib.util.module_from_spec(spec)  # blank, until reloaded

    from graphjit.cli.main import main

    main()
