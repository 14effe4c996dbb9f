"""Fake quantisation: floats that take only the values of a few bits, for training such models."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import stop_gradient
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor

__all__ = [
    "fake_quant_with_min_max_args",
    "fake_quant_with_min_max_vars",
    "fake_quant_with_min_max_vars_per_channel",
]


@composite("FakeQuantWithMinMaxVars")
def fake_quant_with_min_max_vars(
    inputs: Any,
    min: Any,
    max: Any,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Rounds to a grid from about `min` to `max` that holds 0. The gradient is that of a clip."""
    if not 2 <= num_bits <= 16:
        raise ValueError(f"`num_bits` must be from 2 to 16, not {num_bits}")
    x, low, high = (convert_to_tensor(each, dtypes.float32) for each in (inputs, min, max))
    steps = 2**num_bits - 1 - narrow_range
    step = (high - low) / steps
    below_zero = math.floor(math.clip_by_value(math.div_no_nan(-low, step), 0, steps) + 0.5)
    first, last = -below_zero * step, (steps - below_zero) * step
    place = (math.clip_by_value(x, first, last) - first) * math.div_no_nan(1.0, step)
    rounded = math.floor(place + 0.5) * step + first
    source = array.where_v2(x < first, low, array.where_v2(x > last, high, x))
    carrier = math.clip_by_value(source, x.dtype.min, x.dtype.max)
    return math.add(stop_gradient(rounded), carrier - stop_gradient(carrier), name)


fake_quant_with_min_max_vars_per_channel = fake_quant_with_min_max_vars


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    name = name or "FakeQuantWithMinMaxArgs"
    return fake_quant_with_min_max_vars(inputs, min, max, num_bits, narrow_range, name)
