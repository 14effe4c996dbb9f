"""Runs a script as `python` would, with graphjit in the place of TensorFlow."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from graphjit.alias import alias_tensorflow
from graphjit.errors import OpError
from graphjit.session import numerics

PACKAGE = str(Path(__file__).parent.parent) + os.sep
INTERRUPTED = 130


def run_script(script: str, args: Sequence[str], check_numerics: bool) -> str | int | None:
    """Gives what the process should exit with."""
    if check_numerics:
        os.environ[numerics.VARIABLE] = "1"
    alias_tensorflow()
    path = os.path.abspath(script)
    sys.argv = [script, *args]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    sys.path.insert(1, str(Path(__file__).with_name("alias_path")))
    # Unlike runpy's, this module stays `__main__` for the threads and handlers that outlive it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
    try:
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))
    except SystemExit as ending:
        return ending.code
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        if isinstance(error, OpError):  # its message says more than our own frames do
            _drop_our_frames(frames)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _drop_our_frames(frames: TracebackType | None) -> None:
    """Ends the traceback where it first enters graphjit."""
    last = frames
    while last and last.tb_next:
        if last.tb_next.tb_frame.f_code.co_filename.startswith(PACKAGE):
            last.tb_next = None
        last = last.tb_next
