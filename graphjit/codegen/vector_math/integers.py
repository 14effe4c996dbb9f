"""Random bits and integer powers."""

from __future__ import annotations

import numpy as np

from graphjit.codegen.arithmetic import across_lanes, maximum, select
from graphjit.codegen.lanes import BOOL, INT64, Lanes, builtin, constant, repeat
from graphjit.ir.philox import KEY_STEPS, LOW_WORD, MULTIPLIERS, ROUNDS


@builtin
def philox(block: Lanes, word: Lanes, key: Lanes, stream: Lanes) -> Lanes:
    """As `graphjit.ir.philox.philox` defines it."""
    # Each word sits in the low half of a 64-bit lane. The multiplier ignores the high half, so
    # that masking it costs nothing and no round needs a shuffle.
    x0, x1, x2, x3 = block, block >> 32, stream.convert(np.uint64), 0
    for turn in range(ROUNDS):
        p, q = (x0 & LOW_WORD) * MULTIPLIERS[0], (x2 & LOW_WORD) * MULTIPLIERS[1]
        k0, k1 = key.convert(np.uint64) + turn * KEY_STEPS[0], turn * KEY_STEPS[1]
        x0, x1, x2, x3 = (q >> 32) ^ x1 ^ k0, q, (p >> 32) ^ x3 ^ k1, p
    odd = (word & 1) != 0
    return select((word & 2) != 0, select(odd, x3, x2), select(odd, x1, x0)).convert(np.uint32)


def integer_power(base: Lanes, exponent: Lanes) -> Lanes:
    """Squares and multiplies, once for each bit of the largest exponent."""
    exponent = maximum(exponent, 0)
    zeros = across_lanes("or", exponent).intrinsic("ctlz", constant(False, BOOL))
    bits = 8 * base.dtype.itemsize - zeros.convert(INT64)

    def take_bit(_: Lanes, carried: list[Lanes]) -> list[Lanes]:
        product, square, rest = carried
        return [select((rest & 1) != 0, product * square, product), square * square, rest >> 1]

    return repeat(bits, [constant(1, base.dtype).widened(base.width), base, exponent], take_bit)[0]
