"""Turns random 32-bit words into numbers, as TensorFlow does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphjit import ir
from graphjit.graph.dtypes import DType


def numbered(shape: ir.Shape) -> ir.Node:
    """The row-major index of each element."""
    return ir.reshape(ir.iota(ir.size_of(shape), np.uint64), shape)


def words_in(dtype: DType) -> int:
    return 2 if dtype.size == 8 else 1


def joined(low: ir.Node, high: ir.Node) -> ir.Node:
    shifted = ir.apply("shift_left", ir.cast(high, np.uint64), 32)
    return ir.apply("or", shifted, ir.cast(low, np.uint64))


def uniform(words: Sequence[ir.Node], dtype: DType) -> ir.Node:
    """A number in [0, 1): the low bits fill the fraction of a float in [1, 2)."""
    bits = joined(words[1], words[0]) if len(words) == 2 else words[0]
    bits = ir.cast(bits, np.dtype(f"u{dtype.size}"))
    one, two = np.array([1, 2], dtype.numpy).view(bits.dtype)
    fraction = ir.apply("and", bits, two - one - 1)
    return ir.apply("subtract", ir.bitcast(ir.apply("or", fraction, one), dtype.numpy), 1)
