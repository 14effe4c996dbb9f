"""The special functions. Those that the IR lacks run on the host, in SciPy and in float64."""

# The rows of the tables refer to one another, in an order that mypy cannot follow.
# mypy: disable-error-code="has-type"

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.elementwise import elementwise
from graphjit.ops.math.tables import Gradient, Unary, unary, unary_function

__all__ = [
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "betainc", "digamma", "erf", "erfc",
    "erfcinv", "erfinv", "igamma", "igammac", "lbeta", "lgamma", "ndtri", "nextafter", "polygamma",
    "zeta",
]  # fmt: skip

_TWO_OVER_ROOT_PI = float(2 / np.sqrt(np.pi))
_ROOT_HALF = float(np.sqrt(0.5))
_ROOT_TWO_PI = float(np.sqrt(2 * np.pi))


def _scipy() -> Any:
    return importlib.import_module("scipy.special")


def _on_host(
    type: str, function: str | Callable[..., Any], gradient: Gradient, inputs: Sequence[str] = "x"
) -> OpDef:
    """`function` is a name in `scipy.special`, or takes float64 arrays as those do."""

    @np.errstate(all="ignore")
    def host(ctx: HostContext, *arrays: ir.Array) -> Any:
        ir.broadcast_shapes(*(x.shape for x in arrays))
        compute = function if callable(function) else getattr(_scipy(), function)
        return np.asarray(compute(*(x.astype(np.float64) for x in arrays))).astype(arrays[0].dtype)

    op = elementwise(type, FLOATS, type, gradient, inputs=inputs)
    return dataclasses.replace(op, lower=None, host=host, gradient=gradient and op.gradient)


def _digamma(x: ir.Array) -> Any:
    return np.where(x == 0, -np.inf, _scipy().digamma(x))


def _is_two_sided_pole(power: ir.Array, x: ir.Array) -> Any:
    """Whether a sum of `(x + n) ** -power` has a term that tends to both infinities."""
    return (x <= 0) & (x == np.floor(x)) & (power % 2 != 0)


def _polygamma(order: ir.Array, x: ir.Array) -> Any:
    undefined = (order < 0) | (order != np.floor(order)) | _is_two_sided_pole(order + 1, x)
    return np.where(undefined, np.nan, _scipy().polygamma(order, x))


def _zeta(x: ir.Array, q: ir.Array) -> Any:
    value = np.where((x > 1) & (q == np.inf), 0, _scipy().zeta(x, q))
    return np.where((x != 1) & _is_two_sided_pole(x, q), np.nan, value)


def _igamma(a: ir.Array, x: ir.Array) -> Any:
    return np.where(x == 0, 0, np.where(a > 0, _scipy().gammainc(a, x), np.nan))


def _igammac(a: ir.Array, x: ir.Array) -> Any:
    return np.where(a > 0, _scipy().gammaincc(a, x), np.nan)


def _igamma_by_a(a: ir.Array, x: ir.Array) -> Any:
    """A difference of sixth order, of whichever tail is smaller and so has the finer digits."""

    def tail(a: ir.Array) -> Any:
        return np.where(in_upper, -_scipy().gammaincc(a, x), _scipy().gammainc(a, x))

    in_upper, step = x > a, np.minimum(a, np.sqrt(a)) / 256
    weights = {1: 45, 2: -9, 3: 1}
    return (
        sum(w * (tail(a + n * step) - tail(a - n * step)) for n, w in weights.items()) / 60 / step
    )


def _igamma_gradient(grad: Tensor, a: Tensor, x: Tensor, y: Tensor) -> Any:
    return grad * IgammaGradA(a, x), grad * math.exp((a - 1) * math.log(x) - x - lgamma(a))


def _betainc_gradient(grad: Tensor, a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Any:
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    return None, None, grad * math.exp(math.xlog1py(b - 1, -x) + math.xlogy(a - 1, x) - log_beta)


def _over_x(y: Tensor, x: Tensor) -> Tensor:
    """`y / x` for a Bessel function of order 1, which tends to a half at 0."""
    tiny = math.abs(x) < 1e-20 if x.dtype.size > 2 else math.equal(x, 0)
    return array.where_v2(tiny, 0.5, y / array.where_v2(tiny, 1, x))


def _bell(grad: Tensor, x: Tensor) -> Tensor:
    return grad * _TWO_OVER_ROOT_PI * math.exp(-math.square(x))


erf = unary("Erf", FLOATS, "erf", lambda grad, x, y: _bell(grad, x), sparse=True)
erfc = unary("Erfc", FLOATS, "erfc", lambda grad, x, y: -_bell(grad, x))
lgamma = unary("Lgamma", FLOATS, "lgamma", lambda grad, x, y: grad * digamma(x))


def _special(type: str, function: str | Callable[..., Any], derivative: Any) -> Unary:
    return unary_function(_on_host(type, function, lambda grad, x, y: grad * derivative(x, y)))


digamma = _special("Digamma", _digamma, lambda x, y: polygamma(1, x))
erfinv = _special("Erfinv", "erfinv", lambda x, y: math.exp(y * y) / _TWO_OVER_ROOT_PI)
ndtri = _special("Ndtri", "ndtri", lambda x, y: math.exp(y * y / 2) * _ROOT_TWO_PI)
bessel_i0 = _special("BesselI0", "i0", lambda x, y: bessel_i1(x))
bessel_i1 = _special("BesselI1", "i1", lambda x, y: bessel_i0(x) - _over_x(y, x))
bessel_i0e = _special("BesselI0e", "i0e", lambda x, y: bessel_i1e(x) - math.sign(x) * y)
bessel_i1e = _special(
    "BesselI1e", "i1e", lambda x, y: bessel_i0e(x) - math.sign(x) * y - _over_x(y, x)
)

Polygamma = _on_host(
    "Polygamma", _polygamma, lambda grad, a, x, y: (None, grad * polygamma(a + 1, x)), "ax"
)
Zeta = _on_host("Zeta", _zeta, lambda grad, x, q, y: (None, -grad * x * zeta(x + 1, q)), "xq")
Igamma = _on_host("Igamma", _igamma, _igamma_gradient, "ax")
Igammac = _on_host("Igammac", _igammac, lambda grad, *rest: _igamma_gradient(-grad, *rest), "ax")
IgammaGradA = _on_host("IgammaGradA", _igamma_by_a, None, "ax")
Betainc = _on_host("Betainc", "betainc", _betainc_gradient, "abx")


def _next_after(ctx: Context, x: ir.Node, toward: ir.Node) -> ir.Node:
    """Adjacent floats of one sign have adjacent bits. Zero steps to the smallest denormal."""
    integer = np.dtype(f"i{x.dtype.itemsize}")
    outward = ir.apply("equal", ir.apply("less", x, toward), ir.apply("less", 0, x))
    step = ir.apply("select", outward, ir.constant(1, integer), -1)
    sign = ir.apply("and", ir.bitcast(toward, integer), np.iinfo(integer).min)
    bits = ir.apply("add", ir.bitcast(x, integer), step)
    bits = ir.apply("select", ir.apply("equal", x, 0), ir.apply("or", sign, 1), bits)
    apart = ir.apply("or", ir.apply("less", x, toward), ir.apply("less", toward, x))
    stays = ir.apply("select", ir.apply("equal", x, x), toward, x)
    return ir.apply("select", apart, ir.bitcast(bits, x.dtype), stays)


NextAfter = elementwise(
    "NextAfter",
    frozenset({dtypes.float32, dtypes.float64}),
    _next_after,
    lambda grad, x1, x2, y: (grad, array.zeros_like(grad)),
    inputs=("x1", "x2"),
)


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    return NextAfter(x1, x2, name=name)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma`."""
    return Polygamma(a, x, name=name)


def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Hurwitz's zeta function: the sum of `(q + n) ** -x` over n = 0, 1, ..."""
    return Zeta(x, q, name=name)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The lower regularised incomplete gamma function."""
    return Igamma(a, x, name=name)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The upper regularised incomplete gamma function."""
    return Igammac(a, x, name=name)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function."""
    return Betainc(a, b, x, name=name)


@composite("erfcinv")
def erfcinv(x: Any, name: str | None = None) -> Tensor:
    return -ndtri(0.5 * convert_to_tensor(x, name="x")) * _ROOT_HALF


@composite("lbeta")
def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the modulus of the multivariate beta function, over the last axis."""
    x = convert_to_tensor(x, name="x")
    return math.reduce_sum(lgamma(x), -1) - lgamma(math.reduce_sum(x, -1))
