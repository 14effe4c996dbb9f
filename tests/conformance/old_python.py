"""Runs check.py's worker on Python 3.7, the last that TensorFlow 1.15 supports."""

import contextlib
import functools
import os

import kit


@contextlib.contextmanager
def chdir(path):
    before = os.getcwd()
    os.chdir(path)
    try:
        yield
    finally:
        os.chdir(before)


if __name__ == "__main__":
    contextlib.chdir, functools.cache = chdir, functools.lru_cache(maxsize=None)
    kit.zip = lambda *iterables, strict: zip(*iterables)  # noqa: B905

    import check

    check.main()
