"""Normal and truncated normal draws in IR, number for number as TensorFlow makes them."""

from __future__ import annotations

import math

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ops.random import bits
from graphjit.ops.random.streams import BLOCKS_PER_OUTPUT, Stream

_GROUPS_AT_LEAST = 128
_LIMIT = 2  # in standard deviations
_PAIRS_TRIED = 8  # for one group. They are too few once in 10**14 groups.


def normal(stream: Stream, shape: ir.Shape, dtype: DType) -> ir.Node:
    pairs = ir.iota((ir.size_of(shape) + 1) // 2, np.uint64)
    return _shaped(ir.stack(_box_muller(stream, pairs, dtype), 1), shape, dtype)


def truncated_normal(stream: Stream, shape: ir.Shape, dtype: DType) -> ir.Node:
    """Each group of outputs takes the first normals within the limit, from a stretch of its own."""
    width = 4 // bits.words_in(dtype)
    # Rounding the count up lets all small shapes share their kernels.
    batches = ir.ceil_div(ir.size_of(shape), _GROUPS_AT_LEAST * width)
    groups = ir.iota(batches * _GROUPS_AT_LEAST, np.int64)
    first = _candidates(stream, groups, width // 2, dtype)
    # One group in six has drawn beyond the limit. Those alone draw again, in a list whose length
    # is fixed far above their number. Its spare places repeat group 0, which does no harm.
    is_short = ir.apply("not", ir.reduce("and", _is_within_limit(first), [0]))
    spare = ir.full([groups.size // 4 + 128], 0, np.int64)
    short = ir.scatter(None, spare, groups, _places(is_short))
    more = _candidates(stream, short, _PAIRS_TRIED, dtype)
    places = _places(_is_within_limit(more))
    return _shaped(ir.scatter(None, ir.transpose(first, (1, 0)), more, short, places), shape, dtype)


def _box_muller(stream: Stream, pairs: ir.Node, dtype: DType) -> tuple[ir.Node, ir.Node]:
    """The two normals of each numbered pair. The 16-bit types draw float32."""
    half = bits.words_in(dtype)
    words, wide = stream.words(pairs, 2 * half), dtypes.float64 if half == 2 else dtypes.float32
    logarithm = ir.apply("log", ir.apply("maximum", bits.uniform(words[:half], wide), 1e-7))
    radius = ir.apply("sqrt", ir.apply("multiply", logarithm, -2))
    angle = ir.apply("multiply", bits.uniform(words[half:], wide), 2 * math.pi)
    sine, cosine = ir.apply("sin", angle), ir.apply("cos", angle)
    return ir.apply("multiply", radius, sine), ir.apply("multiply", radius, cosine)


def _candidates(stream: Stream, groups: ir.Node, count: int, dtype: DType) -> ir.Node:
    """The first `count` pairs of normals in the stretch of each group, as a column."""
    stretch = BLOCKS_PER_OUTPUT * 2 // bits.words_in(dtype) ** 2  # in pairs
    starts = ir.apply("multiply", ir.cast(groups, np.uint64), stretch)
    pairs = ir.apply("add", starts, ir.reshape(ir.iota(count, np.uint64), (count, 1)))
    return ir.reshape(ir.stack(_box_muller(stream, pairs, dtype), 1), (2 * count, groups.size))


def _is_within_limit(normals: ir.Node) -> ir.Node:
    return ir.apply("less", ir.apply("abs", normals), _LIMIT)


def _places(chosen: ir.Node) -> ir.Node:
    """Numbers the chosen along the first axis. The others get -1, which a scatter skips."""
    count = ir.scan("add", ir.cast(chosen, np.int64), 0)
    return ir.apply("subtract", ir.apply("select", chosen, count, 0), 1)


def _shaped(rows: ir.Node, shape: ir.Shape, dtype: DType) -> ir.Node:
    """The first elements of `rows`, which may hold too many."""
    flat = ir.narrow(ir.reshape(rows, [rows.size]), 0, 0, ir.size_of(shape))
    return ir.cast(ir.reshape(flat, shape), dtype.numpy)
