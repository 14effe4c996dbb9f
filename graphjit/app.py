"""`tf.app`: parses the flags and calls a program's `main`."""

import sys as _sys
from collections.abc import Callable as _Callable
from typing import Any as _Any

from graphjit import flags as flags
from graphjit.lazy import lacking as _lacking


def run(main: _Callable[..., _Any] | None = None, argv: list[str] | None = None) -> None:
    """Exits with the result of `main(argv)`. Arguments that are not known flags stay in it."""
    from absl import app

    app.run(
        main or _sys.modules["__main__"].main,
        argv,
        flags_parser=lambda arguments: flags.FLAGS(arguments, known_only=True),
    )


__getattr__ = _lacking(globals())
