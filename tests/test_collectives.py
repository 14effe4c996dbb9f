"""The compiler's side of collectives, with a stand-in for the other processes."""

import ctypes
import math
from dataclasses import replace

import numpy as np
import pytest
from random_programs import RandomProgram

from graphjit import ir
from graphjit.ir.exchanges import Call


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p)
def rotate(words, buffer):
    """Moves every element one place on, which shows a piece that is out of place."""
    size, item = words[0], words[1]
    old = ctypes.string_at(buffer, size)
    ctypes.memmove(buffer, old[-item:] + old[:-item], size)
    return 0


class Exchanging(RandomProgram):
    def __init__(self, seed):
        self.collectives, self.depth = [], 0
        super().__init__(seed)
        self.program = replace(self.program, checks=(*self.program.checks, *self.collectives))

    def add_collective(self, x):
        if self.depth:
            return None

        def prepare(part, shapes):
            words = np.int64([sum(map(math.prod, shapes)), 1]) * x.dtype.itemsize
            return Call(ctypes.cast(rotate, ctypes.c_void_p).value, words, pytest.fail)

        others = [y for y in self.nodes if y.dtype == x.dtype and self.chance(0.3)]
        cuts = [n + 1 for n in range(len(others)) if self.chance(0.4)]
        collective, results = ir.collective(prepare, [*others, x], cuts)
        self.collectives.append(collective)
        self.nodes += results[:-1]
        return results[-1]

    add_second_collective = add_third_collective = add_fourth_collective = add_collective

    def add_check(self, x):
        return None if self.collectives else super().add_check(x)

    def add_loop(self, x):
        self.depth += 1
        result = super().add_loop(x)
        self.depth -= 1
        return result


@pytest.mark.parametrize("seed", range(12))
def test_compiled_program_matches_numpy(seed):
    Exchanging(seed).check()
