"""TensorFlow's generator of random bits, Philox4x32-10, in NumPy."""

from __future__ import annotations

import numpy as np

from graphjit.ir.node import Array

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
LOW_WORD = 0xFFFFFFFF
CHUNK = 1 << 15  # words at a time, so that the temporaries stay in cache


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
    is_new = np.ones(len(block), np.bool_)
    is_new[1:] = block[1:] != block[:-1]
    seeds = [x[:1] if x.strides == (0,) else x for x in (key, stream)]
    if any(len(x) > 1 for x in seeds):
        is_new[:] = True
    firsts = np.flatnonzero(is_new)
    rows = np.cumsum(is_new, dtype=np.uint32) - 1
    return _blocks(block[firsts], *seeds).take(rows * 4 + (word & 3))


def _blocks(block: Array, key: Array, stream: Array) -> Array:
    """The four words of each block, in a row."""
    key = key.astype(np.uint64)
    x0: Array = block & LOW_WORD
    x1: Array = block >> 32
    x2: Array = np.broadcast_to(stream, block.shape).astype(np.uint64)
    x3: Array = np.zeros_like(block)
    for turn in range(ROUNDS):
        # In place, since allocating takes as long as computing. High halves hold leftovers.
        x0 *= MULTIPLIERS[0]
        x2 *= MULTIPLIERS[1]
        for mixed, product, round_key in (
            (x1, x2, key + turn * KEY_STEPS[0]),
            (x3, x0, turn * KEY_STEPS[1]),
        ):
            mixed ^= product >> 32
            mixed ^= round_key
            mixed &= LOW_WORD
        x0, x1, x2, x3 = x1, x2, x3, x0
    return np.stack([x0, x1, x2, x3], axis=1, dtype=np.uint32, casting="unsafe")
