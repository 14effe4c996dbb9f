"""Shuffles: TensorFlow's buffer, and a permutation several times as quick as NumPy's."""

from dataclasses import replace

import numpy as np
from llvmlite import ir as llvm

from graphjit.codegen.lanes import INT64, builder, builtin
from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import Word, words
from graphjit.codegen.vector_math.integers import philox

# The constants of wyrand, a generator that passes BigCrush with one product for each word.
WYRAND_STEP, WYRAND_MIX = 0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9 - (1 << 64)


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


@builtin
def high_product(a: Word, b: Word) -> Word:
    """The upper 64 bits of the product of two unsigned words."""
    code, wide = builder(), llvm.IntType(128)
    product = code.mul(code.zext(a.value, wide), code.zext(b.value, wide))
    return replace(a, value=code.trunc(code.lshr(product, wide(64)), a.value.type))


@njit
def permute(order: Word, length: Word, state: Word) -> None:
    """Fills `order` by Fisher and Yates's shuffle: each number displaces an earlier one."""
    items = words(order)
    for n in range(length):
        state += WYRAND_STEP
        mixed = state ^ WYRAND_MIX
        other = high_product(high_product(state, mixed) ^ (state * mixed), n + 1)
        items[n] = items[other]
        items[other] = n


@njit
def permute_rows(orders: Word, count: Word, length: Word, seeds: Word) -> None:
    for row in range(count):
        permute(orders + 8 * length * row, length, words(seeds)[row])


FUNCTIONS = [deal, permute, permute_rows]
