"""`tf.flags`: Abseil's command-line flags, which here are parsed as soon as one is read."""

# ruff: noqa: F403

import sys as _sys
from typing import Any as _Any

from absl import flags as _flags
from absl import logging as _logging  # noqa: F401 (it defines flags)
from absl.flags import *

from graphjit.lazy import lacking as _lacking


class _ParsedOnFirstUse(_flags.FlagValues):
    """A second face of Abseil's own flags: the two share all their state."""

    def __init__(self) -> None:
        object.__setattr__(self, "__dict__", vars(_flags.FLAGS))

    def __getattr__(self, name: str) -> _Any:
        if name in self and not self.is_parsed():
            self(_sys.argv, known_only=True)
        return super().__getattr__(name)


def _with_old_keywords(define: _Any) -> _Any:
    new_keywords = {"flag_name": "name", "default_value": "default", "docstring": "help"}

    def call(*args: _Any, **kwargs: _Any) -> _Any:
        return define(*args, **{new_keywords.get(key, key): kwargs[key] for key in kwargs})

    return call


FLAGS = _ParsedOnFirstUse()
DEFINE_bool = DEFINE_boolean = _with_old_keywords(_flags.DEFINE_boolean)
DEFINE_float = _with_old_keywords(_flags.DEFINE_float)
DEFINE_integer = _with_old_keywords(_flags.DEFINE_integer)
DEFINE_string = _with_old_keywords(_flags.DEFINE_string)

_flags.disclaim_key_flags()  # so that --help lists each flag under the script that defines it
FLAGS["log_dir"].allow_override = True  # many programs are older than Abseil's flag of this name

__getattr__ = _lacking(globals())
