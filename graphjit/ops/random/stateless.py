"""Random ops whose numbers follow from a seed that is a tensor, and so are the same in each run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, DType, as_dtype
from graphjit.graph.shapes import Sizes, merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.ir.philox import KEY_STEPS, LOW_WORD, MULTIPLIERS, ROUNDS
from graphjit.ops import math
from graphjit.ops.axes import drop_axes, require_same_shape
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.random import choices, draws, normals
from graphjit.ops.random.streams import Stream
from graphjit.ops.static import shape_from_value

__all__ = [
    "stateless_categorical", "stateless_multinomial", "stateless_normal",
    "stateless_truncated_normal", "stateless_uniform",
]  # fmt: skip

_FIRST_KEY = (0x3EC8F720, 0x02461E29)  # with which TensorFlow scrambles a seed


def _halves(x: ir.Node) -> list[ir.Node]:
    return [ir.apply("and", x, LOW_WORD), ir.apply("shift_right", x, 32)]


def _block(counter: list[ir.Node], key: list[ir.Node]) -> list[ir.Node]:
    """Philox on words held in uint64. The IR's own has room for only half of the key and stream."""
    for turn in range(ROUNDS):
        mixed = []
        for side in (0, 1):
            product = ir.apply("multiply", counter[2 - 2 * side], MULTIPLIERS[1 - side])
            low, high = _halves(product)
            bumped = _halves(ir.apply("add", key[side], turn * KEY_STEPS[side]))[0]
            mixed += [ir.apply("xor", ir.apply("xor", high, counter[1 + 2 * side]), bumped), low]
        counter = mixed
    return counter


class _SeededStream(Stream):
    """It starts at its beginning in every run."""

    def __init__(self, seed: ir.Node) -> None:
        require_same_shape(seed.shape, (2,))
        wide = ir.bitcast(ir.cast(seed, np.int64), np.uint64)
        first, second = (drop_axes(ir.narrow(wide, 0, n, 1), [0]) for n in (0, 1))
        key = [ir.constant(word, np.uint64) for word in _FIRST_KEY]
        self._scrambled = _block(_halves(first) + _halves(second), key)

    def words(self, draw: ir.Node, count: int) -> list[ir.Node]:
        first = ir.apply("multiply", draw, count)
        number, place = ir.apply("shift_right", first, 2), ir.apply("and", first, 3)
        block = _block(_halves(number) + self._scrambled[2:], self._scrambled[:2])
        words = block[:count]
        for start in range(count, 4, count):
            pairs = zip(block[start : start + count], words, strict=True)
            words = [ir.apply("select", ir.apply("equal", place, start), *pair) for pair in pairs]
        return [ir.cast(word, np.uint32) for word in words]


def _shape(shape: Tensor, seed: Tensor, *bounds: Tensor, **attrs: Any) -> Sizes:
    merge_sizes(seed.sizes, (2,))
    return shape_from_value(shape)


def _standard(type: str, draw: Callable[[Stream, ir.Shape, DType], ir.Node]) -> OpDef:
    def lower(ctx: Context, shape: ir.Node, seed: ir.Node, *, dtype: DType) -> ir.Node:
        return draw(_SeededStream(seed), draws.extents_in(ctx, shape), dtype)

    return OpDef(
        type,
        inputs={"shape": "T", "seed": "Tseed"},
        dtypes={"T": INDICES, "Tseed": INDICES, "dtype": FLOATS},
        output="dtype",
        shape=_shape,
        lower=lower,
        gradient=no_gradient,
    )


StatelessUniform = _standard("StatelessRandomUniform", draws.uniform)
StatelessUniformInt = OpDef(
    "StatelessRandomUniformInt",
    inputs={"shape": "T", "seed": "Tseed", "minval": "dtype", "maxval": "dtype"},
    dtypes={"T": INDICES, "Tseed": INDICES, "dtype": INDICES},
    output="dtype",
    shape=_shape,
    lower=lambda ctx, shape, seed, low, high: draws.uniform_integers(
        ctx, _SeededStream(seed), draws.extents_in(ctx, shape), low, high
    ),
)
StatelessMultinomial = OpDef(
    "StatelessMultinomial",
    inputs={"logits": "T", "num_samples": dtypes.int32, "seed": "Tseed"},
    dtypes={"T": FLOATS, "Tseed": INDICES, "output_dtype": INDICES},
    output="output_dtype",
    shape=lambda logits, count, seed, **attrs: choices.Multinomial.shape(logits, count),
    lower=lambda ctx, logits, count, seed, *, output_dtype: choices.classes_drawn(
        lambda outputs: _SeededStream(seed), logits, ctx.extent(count), output_dtype
    ),
    gradient=no_gradient,
)


@composite("stateless_random_uniform")
def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Numbers in [minval, maxval), from a `seed` of two integers."""
    dtype = as_dtype(dtype).base_dtype
    if maxval is None and dtype.is_integer:
        raise ValueError("stateless_uniform needs a maxval to draw integers")
    low = convert_to_tensor(minval, dtype, "min")
    high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
    if dtype.is_integer:
        return StatelessUniformInt(shape, seed, low, high, name=name)
    return math.add(StatelessUniform(shape, seed, dtype=dtype) * (high - low), low, name)


def _normal(definition: OpDef, default_name: str) -> Callable[..., Tensor]:
    @composite(default_name)
    def normal(
        shape: Any,
        seed: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        return math.add(definition(shape, seed, dtype=as_dtype(dtype)) * stddev, mean, name)

    return normal


stateless_normal = _normal(
    _standard("StatelessRandomNormal", normals.normal), "stateless_random_normal"
)
stateless_truncated_normal = _normal(
    _standard("StatelessTruncatedNormal", normals.truncated_normal), "stateless_truncated_normal"
)


@composite("stateless_categorical", output_dtype="dtype")
def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return StatelessMultinomial(logits, num_samples, seed, output_dtype=as_dtype(dtype))


stateless_multinomial = stateless_categorical
