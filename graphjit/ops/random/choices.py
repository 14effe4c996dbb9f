"""Random choices among given things: of a class, of an order of rows, of a window."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, DType, as_dtype
from graphjit.graph.shapes import Sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, checks, math
from graphjit.ops.basic import with_dependencies
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.random import bits
from graphjit.ops.random.draws import random_uniform
from graphjit.ops.random.streams import HostStream, Stream, seed_attrs
from graphjit.ops.static import partial_value

__all__ = ["multinomial", "random_crop", "random_shuffle"]


def _running_weights(logits: ir.Node) -> ir.Node:
    """The unnormalised distribution function of each row. A non-finite logit has no weight."""
    logits = ir.cast(logits, np.float64)
    finite = ir.apply("less", ir.apply("abs", logits), np.inf)
    largest = ir.reduce("maximum", ir.apply("select", finite, logits, -np.inf), [1])
    weights = ir.apply("exp", ir.apply("subtract", logits, ir.expand(largest, logits.shape, [1])))
    return ir.scan("add", ir.apply("select", finite, weights, 0), 1)


def count_not_above(ascending: ir.Node, limits: ir.Node) -> ir.Node:
    """For each limit, how many elements of its row do not exceed it, by an unrolled bisection."""
    length = int(ascending.shape[1])
    rows = ir.expand(ir.iota(limits.shape[0]), limits.shape, [1])
    count = ir.full(limits.shape, 0, np.int32)
    for power in reversed(range(length.bit_length())):
        further = ir.apply("minimum", ir.apply("add", count, 2**power), length)
        last = ir.gather(ascending, rows, ir.apply("subtract", further, 1))
        count = ir.apply("select", ir.apply("less_equal", last, limits), further, count)
    return count


def _lower_multinomial(
    ctx: Context, logits: ir.Node, num_samples: ir.Node, *, output_dtype: DType, **seeds: int
) -> ir.Node:
    stream_for = partial(Stream, ctx, **seeds)
    return classes_drawn(stream_for, logits, ctx.extent(num_samples), output_dtype)


def classes_drawn(
    stream_for: Callable[[ir.Extent], Stream], logits: ir.Node, samples: ir.Extent, dtype: DType
) -> ir.Node:
    if logits.rank != 2 or not logits.shape[1] or samples < 0:
        raise ir.ShapeError(
            f"cannot draw {ir.first_value(samples)} samples a row "
            f"from logits of shape {ir.show_shape(logits.shape)}"
        )
    rows, classes = logits.shape
    stream = stream_for(2 * rows * ((samples + 3) // 4 * 4))
    draws = bits.uniform(stream.words(bits.numbered((rows, samples)), 2), dtypes.float64)
    running = _running_weights(logits)
    limits = ir.apply("multiply", draws, ir.narrow(running, 1, classes - 1, 1))
    return ir.cast(count_not_above(running, limits), dtype.numpy)


def _multinomial_shape(logits: Tensor, num_samples: Tensor, **attrs: Any) -> Sizes:
    with_rank(num_samples.sizes, 0)
    return (with_rank(logits.sizes, 2)[0], *(partial_value(num_samples) or [None]))


def _shuffle(ctx: HostContext, value: ir.Array, **seeds: int) -> ir.Array:
    if not value.ndim or len(value) < 2 or not value.size:
        return value
    swaps = np.arange(len(value) - 1)
    blocks = ir.ceil_div(len(swaps), 4)
    words = HostStream(ctx, blocks, **seeds).blocks(np.arange(blocks)).ravel()[: len(swaps)]
    order = list(range(len(value)))
    for row, other in enumerate((swaps + words % (len(value) - swaps)).tolist()):
        order[row], order[other] = order[other], order[row]
    return value[order]


Multinomial = OpDef(
    "Multinomial",
    inputs={"logits": "T", "num_samples": dtypes.int32},
    dtypes={"T": FLOATS},
    output="output_dtype",
    shape=_multinomial_shape,
    lower=_lower_multinomial,
    stateful=True,
)
RandomShuffle = OpDef("RandomShuffle", inputs={"value": "T"}, host=_shuffle, stateful=True)


@composite("multinomial")
def multinomial(
    logits: Any,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """`num_samples` classes for each row of `logits`, drawn from its softmax."""
    dtype = as_dtype(output_dtype or dtypes.int64)
    if dtype not in INDICES:
        raise ValueError(f"Classes are drawn as int32 or int64, not as {dtype.name}")
    logits = convert_to_tensor(logits, name="logits")
    return Multinomial(logits, num_samples, output_dtype=dtype, **seed_attrs(seed))


def categorical(
    logits: Any,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return multinomial(logits, num_samples, seed, name or "categorical", dtype)


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    return RandomShuffle(value, name=name, **seed_attrs(seed))


@composite("random_crop")
def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A window of shape `size`, at a random place in `value`."""
    value = convert_to_tensor(value, name="value")
    size, shape = convert_to_tensor(size, dtypes.int32, "size"), array.shape(value)
    message = ["Need value.shape >= size, got ", shape, size]
    fits = checks.Assert(math.reduce_all(shape >= size), message, summarize=1000)
    draws = random_uniform(array.shape(shape), 0, dtypes.int32.max, dtypes.int32, seed)
    return array.slice(value, draws % with_dependencies([fits], shape - size + 1), size, name)
