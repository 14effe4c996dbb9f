"""All that the compiler knows of other processes: a C function that changes a buffer in place."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from graphjit.ir.node import Array

_Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


@dataclass(frozen=True)
class Call:
    """`function(words, buffer)` runs without the GIL. If it gives anything but 0, `fail` raises."""

    function: int
    words: Array
    fail: Callable[[], NoReturn]

    def __call__(self, buffer: Array) -> None:
        if _Function(self.function)(self.words.ctypes.data, buffer.ctypes.data):
            self.fail()


# Gives the call for a part of a collective's pieces, which have these shapes and lie end to end.
Prepare: TypeAlias = Callable[[range, Sequence[tuple[int, ...]]], Call]
