"""The swaps of a shuffle buffer. Each depends on those before it, so NumPy cannot do them."""

from dataclasses import replace

import numpy as np

from graphjit.codegen.lanes import INT64, builtin
from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import Word, words
from graphjit.codegen.vector_math.integers import philox


@builtin
def random_below(bound: Word, draw: Word, key: Word, stream: Word) -> Word:
    """Word number `draw` of a Philox stream, modulo `bound`."""
    block, word, key, stream, bound = (
        replace(x.convert(np.uint64), weak=False) for x in (draw >> 2, draw & 3, key, stream, bound)
    )
    below: Word = philox(block, word, key, stream).convert(np.uint64) % bound
    return replace(below.convert(INT64), weak=True)


@njit
def deal(
    pool: Word, length: Word, count: Word, window: Word, draw: Word, key: Word, stream: Word
) -> None:
    """Swaps each of the first `count` words with one of the `window` that start at it."""
    items = words(pool)
    for n in range(count):
        other = n + random_below(min(window, length - n), draw + n, key, stream)
        items[n], items[other] = items[other], items[n]


FUNCTIONS = [deal]
