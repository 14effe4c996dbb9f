"""TensorFlow's generator of random bits, Philox4x32-10, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit.ir.node import Array

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
LOW_WORD = 0xFFFFFFFF
CHUNK = 1 << 15  # words at a time, so that the temporaries stay in cache
FEW = 128  # words, for which Python's long integers are quicker than calls of NumPy


def philox(block: Array, word: Array, key: Array, stream: Array) -> Array:
    """Word `word` (0 to 3) of block `block` of the stream that `key` and `stream` seed."""
    operands = np.broadcast_arrays(block, word, key, stream)
    words = np.empty(operands[0].shape, np.uint32)
    flat = [x.reshape(-1) for x in operands]
    for start in range(0, words.size, CHUNK):
        chunk = slice(start, start + CHUNK)
        words.reshape(-1)[chunk] = _words(*(x[chunk] for x in flat))
    return words


def _words(block: Array, word: Array, key: Array, stream: Array) -> Array:
    """Neighbours mostly ask for words of one block, which is then computed once."""
    seeds = [x[:1] if x.strides == (0,) else x for x in (key, stream)]
    one_stream = len(seeds[0]) == len(seeds[1]) == 1
    if one_stream and len(block) <= FEW:
        columns = _few_blocks(block, int(key[0]), int(stream[0]))
        return np.asarray(columns[word & 3, np.arange(len(block))])
    is_new = np.ones(len(block), np.bool_)
    if one_stream:
        is_new[1:] = block[1:] != block[:-1]
    firsts = np.flatnonzero(is_new)
    rows = np.cumsum(is_new, dtype=np.uint32) - 1
    return _blocks(block[firsts], *seeds).take(rows * 4 + (word & 3))


def _blocks(block: Array, key: Array, stream: Array) -> Array:
    """The four words of each block, in a row."""
    stream = np.broadcast_to(stream, block.shape).astype(np.uint64)
    words = _rounds(block, stream, np.zeros_like(block), key.astype(np.uint64), 1)
    return np.stack(words, axis=1, dtype=np.uint32, casting="unsafe")


def _few_blocks(block: Array, key: int, stream: int) -> Array:
    """The four words of each block, in a column. One integer holds a 64-bit lane for each block."""
    ones = ((1 << 8 * block.nbytes) - 1) // (2**64 - 1)
    words = _rounds(int.from_bytes(block.tobytes(), "little"), stream * ones, 0, key, ones)
    lanes = b"".join([x.to_bytes(block.nbytes, "little") for x in words])
    return np.frombuffer(lanes, np.uint32)[::2].reshape(4, -1)


def _rounds(block: Any, x2: Any, x3: Any, key: Any, ones: int) -> list[Any]:
    """The words are the low halves of the results' lanes. `ones` has a 1 in each lane."""
    low = LOW_WORD * ones
    x0, x1 = block & low, block >> 32 & low
    for turn in range(ROUNDS):
        # In place, since allocating takes as long as computing. High halves hold leftovers.
        x0 *= MULTIPLIERS[0]
        x2 *= MULTIPLIERS[1]
        x1 ^= x2 >> 32
        x1 ^= (key + turn * KEY_STEPS[0]) * ones
        x1 &= low
        x3 ^= x0 >> 32
        x3 ^= turn * KEY_STEPS[1] * ones
        x3 &= low
        x0, x1, x2, x3 = x1, x2, x3, x0
    return [x0, x1, x2, x3]
