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
    matrix = array.reshape(max(array.shape), -1)  # the compiler takes a vector to be short
    result: ir.Array = _step(matrix.shape, threads)({0: matrix})
    return result.reshape(array.shape)


@cache
def _executable() -> Executable:
    guards = ir.Guards()
    wide = ir.parameter("feed", [guards.symbol(2), guards.symbol(2)], np.float64)
    return Executable(ir.Program((wide,), (ir.cast(wide, np.float32),)))


@lru_cache(maxsize=2)  # each keeps the memory of its last results
def _step(shape: tuple[int, ...], threads: int) -> Step:
    executable, signature = _executable(), Signature((Feed(0, np.asarray),), (0,), single=True)
    sizes = dict(zip(map(str, executable.program.inputs[0].shape), shape, strict=True))
    return executable.bind(sizes, [], signature, Resources(threads))
