"""Rounds large float64 feeds to float32 with a kernel: NumPy's cast uses one thread."""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np

from graphjit import ir
from graphjit.runtime.calling import Feed, Signature, Step
from graphjit.runtime.executable import Executable
from graphjit.runtime.resources import Resources


def narrowed(array: ir.Array, threads: int) -> ir.Array:
    """`array` is aligned and C-contiguous."""
    flat: ir.Array = _step(array.size, threads)({0: array.reshape(-1)})
    return flat.reshape(array.shape)


@cache
def _executable() -> tuple[Executable, str]:
    size = ir.Guards().symbol(2)
    wide = ir.parameter("feed", [size], np.float64)
    return Executable(ir.Program((wide,), (ir.cast(wide, np.float32),))), size.source


@lru_cache(maxsize=2)  # each keeps the memory of its last results
def _step(size: int, threads: int) -> Step:
    executable, symbol = _executable()
    signature = Signature((Feed(0, np.asarray),), (0,), single=True)
    return executable.bind({symbol: size}, [], signature, Resources(threads))
