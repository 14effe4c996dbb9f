"""The ops that draw classes for a sampled loss, and say how often each was expected."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.ops.axes import check_range, drop_axes, positions
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.random import bits
from graphjit.ops.random.choices import count_not_above
from graphjit.ops.random.streams import Stream
from graphjit.text import text_in

_DRAWS_IN_A_TRIP = 64


class _Uniform:
    """A distribution over `count` classes."""

    tables: Sequence[ir.Node] = ()  # the nodes that `draw` reads

    def __init__(self, ctx: Context, true_classes: ir.Node, range_max: int) -> None:
        self.count = self.possible = range_max

    def draw(self, words: Sequence[ir.Node]) -> ir.Node:
        return ir.cast(ir.apply("remainder", bits.joined(*words), self.count), np.int64)

    def probability(self, classes: ir.Node) -> ir.Node:
        return ir.full(classes.shape, 1 / self.count, np.float64)


class _LogUniform(_Uniform):
    """Zipf's law, for classes in order of falling frequency."""

    def draw(self, words: Sequence[ir.Node]) -> ir.Node:
        exponent = ir.apply("multiply", bits.uniform(words, dtypes.float64), math.log1p(self.count))
        classes = ir.apply("subtract", ir.cast(ir.apply("exp", exponent), np.int64), 1)
        return ir.apply("minimum", classes, self.count - 1)

    def probability(self, classes: ir.Node) -> ir.Node:
        step = ir.apply("divide", 1, ir.apply("add", ir.cast(classes, np.float64), 1))
        return ir.apply("divide", ir.apply("log1p", step), math.log1p(self.count))


class _Weighted(_Uniform):
    def _weigh(
        self, ctx: Context, true_classes: ir.Node, weights: ir.Node, running: ir.Node
    ) -> None:
        check_range(ctx, "true_classes", true_classes, 0, self.count)
        self._weights, self._total = weights, ir.narrow(running, 1, self.count - 1, 1)
        self.tables = running, self._total

    def draw(self, words: Sequence[ir.Node]) -> ir.Node:
        limits = ir.apply("multiply", bits.uniform(words, dtypes.float64), self._total)
        return ir.cast(drop_axes(count_not_above(self.tables[0], limits), [0]), np.int64)

    def probability(self, classes: ir.Node) -> ir.Node:
        total = drop_axes(self._total, [0, 1])
        return ir.apply("divide", ir.gather(self._weights, classes), total)


class _FixedUnigram(_Weighted):
    def __init__(self, ctx: Context, true_classes: ir.Node, range_max: int, **source: Any) -> None:
        weights = _unigram_weights(ctx, **source)
        if len(weights) != range_max:
            raise ctx.error(f"range_max is {range_max}, but there are {len(weights)} weights")
        self.count, self.possible = range_max, int(np.count_nonzero(weights))
        self._weigh(ctx, true_classes, ir.constant(weights), ir.constant(weights.cumsum()[None]))


def _unigram_weights(
    ctx: Context,
    vocab_file: str,
    distortion: float,
    num_reserved_ids: int,
    num_shards: int,
    shard: int,
    unigrams: Sequence[float],
) -> ir.Array:
    if bool(vocab_file) == bool(len(unigrams)):
        raise ctx.error("give either vocab_file or unigrams")
    if vocab_file:
        try:
            with open(vocab_file, "rb", buffering=0) as raw, text_in(raw) as file:
                unigrams = [float(line.rpartition(",")[2]) for line in file if line.strip()]
        except (OSError, ValueError) as error:
            raise ctx.error(
                f"cannot read a weight from each line of {vocab_file}: {error}"
            ) from None
    given = np.asarray(unigrams, np.float64) ** distortion
    if not (np.isfinite(given).all() and given.min(initial=0) >= 0):
        raise ctx.error("the weights must be finite, and not negative")
    weights = np.concatenate([np.zeros(num_reserved_ids), given])
    return np.where(np.arange(len(weights)) % num_shards == shard, weights, 0)


class _LearnedUnigram(_Weighted):
    """A class weighs 1, and 1 more for each time that it was true in an earlier run."""

    def __init__(self, ctx: Context, true_classes: ir.Node, range_max: int) -> None:
        self.count = self.possible = range_max
        seen = ctx.state("seen", lambda: np.ones(range_max))
        self._weigh(ctx, true_classes, seen, ir.reshape(ir.scan("add", seen, 0), (1, range_max)))
        ctx.set_state("seen", ir.scatter("add", seen, ir.constant(1.0), true_classes))


def _repeated(
    step: Callable[..., Sequence[ir.Node]], first: Sequence[ir.Node], outer: Sequence[ir.Node]
) -> list[ir.Node]:
    """Applies `step` to a state while its first piece is true. It may read the `outer` nodes."""
    state = tuple(ir.parameter("carried", x.shape, x.dtype) for x in first)
    inner = {x: ir.parameter("operand", x.shape, x.dtype) for x in outer}
    results = step(*state)
    for node in ir.postorder(results, lambda node: () if node in outer else node.inputs):
        if node not in inner:
            inner[node] = node.with_inputs([inner[x] for x in node.inputs])
    updates = {old: inner[new] for old, new in zip(state, results, strict=True)}
    body = ir.Program(tuple(inner[x] for x in outer), (), (), state, updates)
    return ir.loop(body, first, outer)[1]


def _distinct(law: _Uniform, stream: Stream, wanted: int) -> tuple[ir.Node, ir.Node]:
    """The first `wanted` different classes that are drawn, and how many draws that took."""
    size = _DRAWS_IN_A_TRIP
    kind = np.int32 if law.count < 2**31 else np.int64

    def matches(draws: ir.Node, others: ir.Node) -> ir.Node:
        return ir.apply("equal", ir.expand(draws, (size, *others.shape), [1]), others)

    def step(go: ir.Node, chosen: ir.Node, found: ir.Node, tries: ir.Node) -> list[ir.Node]:
        numbers = ir.apply("add", ir.cast(tries, np.uint64), bits.numbered((size,)))
        draws = ir.cast(law.draw(stream.words(numbers, 2)), kind)
        is_earlier = ir.apply("less", positions((size, size), 1), positions((size, size), 0))
        in_trip = ir.reduce("or", ir.apply("and", matches(draws, draws), is_earlier), [1])
        is_old = ir.apply("or", in_trip, ir.reduce("or", matches(draws, chosen), [1]))
        is_new = ir.apply("subtract", 1, ir.cast(is_old, np.int32))
        places = ir.apply("add", found, ir.apply("subtract", ir.scan("add", is_new, 0), is_new))
        chosen = ir.scatter(None, chosen, draws, ir.apply("select", is_old, wanted, places))
        needed = ir.reduce("add", ir.cast(ir.apply("less", places, wanted), np.int64), [0])
        found = ir.apply("add", found, ir.reduce("add", is_new, [0]))
        return [ir.apply("less", found, wanted), chosen, found, ir.apply("add", tries, needed)]

    counters = ir.constant(0, np.int32), ir.constant(0, np.int64)
    first = [ir.constant(True), ir.full((wanted,), -1, kind), *counters]
    _, chosen, _, tries = _repeated(step, first, [*stream.nodes, *law.tables])
    return ir.cast(chosen, np.int64), tries


def _lower_sampler(
    kind: type[_Uniform],
    ctx: Context,
    true_classes: ir.Node,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int,
    seed2: int,
    **attrs: Any,
) -> list[ir.Node]:
    if true_classes.rank != 2 or not ir.equal(true_classes.shape[1], num_true):
        shape = ir.show_shape(true_classes.shape)
        raise ir.ShapeError(f"true_classes must have {num_true} columns, but has shape {shape}")
    law, stream = kind(ctx, true_classes, **attrs), Stream(ctx, 2 * num_sampled, seed, seed2)
    if law.possible < (num_sampled if unique else 1):
        raise ctx.error(f"cannot draw {num_sampled} classes when only {law.possible} are possible")
    if unique:
        sampled, tries = _distinct(law, stream, num_sampled)
    else:
        sampled = law.draw(stream.words(bits.numbered((num_sampled,)), 2))
        tries = ir.constant(num_sampled, np.int64)

    def expected(classes: ir.Node) -> ir.Node:
        """As TensorFlow estimates it: by the chance of being drawn at all, if any draw repeated."""
        chance, count = law.probability(classes), ir.cast(tries, np.float64)
        log_never = ir.apply("multiply", count, ir.apply("log1p", ir.apply("negative", chance)))
        at_all = ir.apply("negative", ir.apply("expm1", log_never))
        mean = ir.apply("multiply", chance, num_sampled)
        no_repeats = ir.apply("equal", tries, num_sampled)
        return ir.cast(ir.apply("select", no_repeats, mean, at_all), np.float32)

    return [sampled, expected(true_classes), expected(sampled)]


def _lower_all(ctx: Context, true_classes: ir.Node, *, num_sampled: int, **attrs: Any) -> Any:
    shapes = true_classes.shape, (num_sampled,)
    return [ir.iota(num_sampled, np.int64), *(ir.full(shape, 1, np.float32) for shape in shapes)]


def _sampler_shapes(true_classes: Tensor, **attrs: Any) -> list[Sizes]:
    for name in ("num_true", "num_sampled", "range_max"):
        if attrs.get(name, 1) < 1:
            raise ValueError(f"{name} must be at least 1, not {attrs[name]}")
    each_true = merge_sizes(true_classes.sizes, (None, attrs["num_true"]))
    return [(attrs["num_sampled"],), each_true, (attrs["num_sampled"],)]


def _sampler(name: str, lower: Callable[..., Any]) -> OpDef:
    return OpDef(
        f"{name}CandidateSampler",
        inputs={"true_classes": dtypes.int64},
        outputs=[dtypes.int64, dtypes.float32, dtypes.float32],
        shape=_sampler_shapes,
        lower=lower,
        gradient=no_gradient,
        stateful=True,
    )


AllSampler = _sampler("All", _lower_all)
UniformSampler = _sampler("Uniform", functools.partial(_lower_sampler, _Uniform))
LogUniformSampler = _sampler("LogUniform", functools.partial(_lower_sampler, _LogUniform))
FixedUnigramSampler = _sampler("FixedUnigram", functools.partial(_lower_sampler, _FixedUnigram))
LearnedUnigramSampler = _sampler(
    "LearnedUnigram", functools.partial(_lower_sampler, _LearnedUnigram)
)


def _hits(ctx: HostContext, true_classes: ir.Array, sampled: ir.Array, **attrs: int) -> Any:
    if true_classes.shape[1:] != (attrs["num_true"],) or sampled.ndim != 1:
        raise ctx.error(f"cannot match classes {true_classes.shape} with samples {sampled.shape}")
    place_of = {each: place for place, each in enumerate(sampled.tolist())}
    rows, columns = np.nonzero(np.isin(true_classes, sampled))
    places = np.array([place_of[each] for each in true_classes[rows, columns].tolist()], np.int64)
    return rows.astype(np.int32), places, np.full(len(rows), np.finfo(np.float32).min)


ComputeAccidentalHits = OpDef(
    "ComputeAccidentalHits",
    inputs={"true_classes": dtypes.int64, "sampled_candidates": dtypes.int64},
    outputs=[dtypes.int32, dtypes.int64, dtypes.float32],
    shape=lambda *inputs, **attrs: [(None,)] * 3,
    host=_hits,
    gradient=no_gradient,
)
