"""Tensors of random numbers. Uniforms and normals are native; gamma and Poisson use the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, DType, as_dtype
from graphjit.graph.shapes import Sizes, with_rank
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import valid_shape
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.random import bits, normals
from graphjit.ops.random.streams import BLOCKS_PER_OUTPUT, HostStream, Stream, seed_attrs
from graphjit.ops.static import shape_from_value

__all__ = ["random_gamma", "random_normal", "random_poisson", "random_uniform", "truncated_normal"]


def _checked_shape(rank: int, extents: Sequence[ir.Extent]) -> Any:
    if rank != 1:
        raise ir.ShapeError(f"a shape must be a vector, not of rank {rank}")
    return valid_shape(extents)


def extents_in(ctx: Context, shape: ir.Node) -> Any:
    return _checked_shape(shape.rank, ctx.extents(shape))


def _draws(ctx: Context, shape: ir.Node, **seeds: int) -> tuple[Stream, ir.Shape]:
    """The op's stream, and the shape of its output."""
    extents = extents_in(ctx, shape)
    return Stream(ctx, ir.size_of(extents), **seeds), extents


def uniform(stream: Stream, shape: ir.Shape, dtype: DType) -> ir.Node:
    return bits.uniform(stream.words(bits.numbered(shape), bits.words_in(dtype)), dtype)


def uniform_integers(
    ctx: Context, stream: Stream, shape: ir.Shape, low: ir.Node, high: ir.Node
) -> ir.Node:
    if low.rank or high.rank:
        raise ir.ShapeError("minval and maxval must be scalars")
    index = bits.numbered(shape)
    ordered = ir.broadcast_to(ir.apply("less", low, high), [min(index.size, 1)])
    ctx.check(ordered, lambda _, a, b: f"Need minval < maxval, got {a} >= {b}", low, high)
    words = stream.words(index, low.dtype.itemsize // 4)
    draw = bits.joined(*words) if len(words) == 2 else words[0]
    span = ir.bitcast(ir.apply("subtract", high, low), draw.dtype)
    return ir.apply("add", low, ir.bitcast(ir.apply("remainder", draw, span), low.dtype))


def _uniform_int_shape(shape: Tensor, low: Tensor, high: Tensor, **seeds: int) -> Sizes:
    with_rank(low.sizes, 0)
    with_rank(high.sizes, 0)
    return shape_from_value(shape)


def _for_each_parameter(draw: Callable[..., Any]) -> Callable[..., ir.Array]:
    """A host op that draws `shape` samples for each parameter. An invalid one gives NaN."""

    def host(ctx: HostContext, shape: ir.Array, parameter: ir.Array, **attrs: Any) -> ir.Array:
        sizes = _checked_shape(shape.ndim, shape.ravel().tolist())
        stream = HostStream(ctx, BLOCKS_PER_OUTPUT * prod(sizes), attrs["seed"], attrs["seed2"])
        valid = (parameter >= 0) & (parameter < 2.0**62)
        safe = np.where(valid, parameter, 1).astype(np.float64)
        samples = draw(stream.generator(), safe, sizes + parameter.shape)
        return np.where(valid, samples, np.where(parameter > 0, parameter, np.nan))

    return host


def _gamma_slope(ctx: HostContext, alpha: ir.Array, sample: ir.Array) -> Any:
    """How a sample must move with `alpha` to stay at the same quantile."""
    from scipy.special import gammaincc, gammaln, xlogy

    alpha, x = alpha.astype(np.float64), sample.astype(np.float64)
    step = 1e-5 * np.minimum(alpha, np.sqrt(alpha))
    with np.errstate(all="ignore"):
        tail_slope = (gammaincc(alpha + step, x) - gammaincc(alpha - step, x)) / (2 * step)
        return np.where(x == 0, 0, tail_slope * np.exp(x + gammaln(alpha) - xlogy(alpha - 1, x)))


def _gamma_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    alpha = op.inputs[1]
    return [None, array.sum_like(grad * RandomGammaGrad(alpha, op.outputs[0]), alpha)]


def _samples_shape(shape: Tensor, parameter: Tensor, **attrs: Any) -> Sizes:
    sizes = shape_from_value(shape)
    return None if sizes is None or parameter.sizes is None else sizes + parameter.sizes


def _standard(type: str, draw: Callable[[Stream, ir.Shape, DType], ir.Node]) -> OpDef:
    return OpDef(
        type,
        inputs={"shape": "T"},
        dtypes={"T": INDICES, "dtype": FLOATS},
        output="dtype",
        shape=shape_from_value,
        lower=lambda ctx, shape, *, dtype, **seeds: draw(*_draws(ctx, shape, **seeds), dtype),
        gradient=no_gradient,
        stateful=True,
    )


RandomUniform = _standard("RandomUniform", uniform)
RandomStandardNormal = _standard("RandomStandardNormal", normals.normal)
TruncatedNormal = _standard("TruncatedNormal", normals.truncated_normal)
RandomUniformInt = OpDef(
    "RandomUniformInt",
    inputs={"shape": "T", "minval": "Tout", "maxval": "Tout"},
    dtypes={"T": INDICES, "Tout": INDICES},
    output="Tout",
    shape=_uniform_int_shape,
    lower=lambda ctx, shape, low, high, **seeds: uniform_integers(
        ctx, *_draws(ctx, shape, **seeds), low, high
    ),
    stateful=True,
)
RandomGamma = OpDef(
    "RandomGamma",
    inputs={"shape": "S", "alpha": "T"},
    dtypes={"S": INDICES, "T": FLOATS},
    shape=_samples_shape,
    host=_for_each_parameter(lambda generator, *args: generator.standard_gamma(*args)),
    gradient=_gamma_gradient,
    stateful=True,
)
RandomGammaGrad = OpDef(
    "RandomGammaGrad",
    inputs={"alpha": "T", "sample": "T"},
    shape=lambda alpha, sample: sample.sizes,
    host=_gamma_slope,
)
RandomPoisson = OpDef(
    "RandomPoissonV2",
    inputs={"shape": "S", "rate": "R"},
    dtypes={"S": INDICES, "R": FLOATS | INDICES, "dtype": FLOATS | INDICES},
    output="dtype",
    shape=_samples_shape,
    host=_for_each_parameter(lambda generator, *args: generator.poisson(*args)),
    gradient=no_gradient,
    stateful=True,
)


def _as_shape(shape: Any) -> Tensor:
    return convert_to_tensor(shape, name="shape", preferred_dtype=dtypes.int32)


@composite("random_uniform")
def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers in [minval, maxval)."""
    dtype = as_dtype(dtype).base_dtype
    if dtype not in FLOATS | INDICES:
        raise ValueError(f"random_uniform gives floats, int32 or int64, not {dtype.name}")
    if maxval is None and dtype.is_integer:
        raise ValueError("random_uniform needs a maxval to draw integers")
    shape, maxval = _as_shape(shape), 1 if maxval is None else maxval
    # TF leaves out the arithmetic that the default bounds do not need, and names its result so.
    from_zero = dtype.is_floating and type(minval) is int and minval == 0
    if from_zero and type(maxval) is int and maxval == 1:
        return RandomUniform(shape, dtype=dtype, **seed_attrs(seed))
    low, high = convert_to_tensor(minval, dtype, "min"), convert_to_tensor(maxval, dtype, "max")
    if dtype.is_integer:
        return RandomUniformInt(shape, low, high, name=name, **seed_attrs(seed))
    unit = RandomUniform(shape, dtype=dtype, **seed_attrs(seed))
    return math.multiply(unit, high) if from_zero else math.add(unit * (high - low), low, name)


def _normal(definition: OpDef, default_name: str) -> Callable[..., Tensor]:
    @composite(default_name)
    def normal(
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        shape, dtype = _as_shape(shape), as_dtype(dtype).base_dtype
        mean = convert_to_tensor(mean, dtype, "mean")
        stddev = convert_to_tensor(stddev, dtype, "stddev")
        return math.add(definition(shape, dtype=dtype, **seed_attrs(seed)) * stddev, mean, name)

    normal.__name__ = normal.__qualname__ = default_name
    return normal


random_normal = _normal(RandomStandardNormal, "random_normal")
truncated_normal = _normal(TruncatedNormal, "truncated_normal")


@composite("random_gamma")
def random_gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each pair of a concentration `alpha` and a rate `beta`."""
    alpha = convert_to_tensor(alpha, dtype, "alpha")
    beta = convert_to_tensor(1 if beta is None else beta, dtype, "beta")
    standard = RandomGamma(_as_shape(shape), alpha + array.zeros_like(beta), **seed_attrs(seed))
    # A small concentration underflows to 0, which lies outside the distribution's support.
    return math.maximum(np.finfo(alpha.dtype.numpy).tiny, standard / beta)


@composite("random_poisson")
def random_poisson(
    lam: Any,
    shape: Any,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each rate in `lam`."""
    return RandomPoisson(_as_shape(shape), lam, dtype=as_dtype(dtype), **seed_attrs(seed))
