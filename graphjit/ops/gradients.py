"""`tf.gradients`, and the ways to give an op or a function a gradient of one's own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from graphjit import ir
from graphjit.graph import nest
from graphjit.graph.graph import get_default_graph, graph_of
from graphjit.graph.scopes import name_scope
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, basic, math
from graphjit.ops.backward import REGISTERED, Gradient, backpropagate, is_differentiable
from graphjit.ops.definition import DEFINITIONS, convert_to_tensor, no_gradient
from graphjit.ops.iteration import map_fn
from graphjit.ops.slices import convert_to_tensor_or_indexed_slices
from graphjit.ops.variables import Variable

__all__ = [
    "AggregationMethod",
    "NoGradient",
    "NotDifferentiable",
    "RegisterGradient",
    "UnconnectedGradients",
    "custom_gradient",
    "gradients",
    "hessians",
]


class AggregationMethod:
    """Accepted for compatibility: the compiler decides how a sum of gradients is computed."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients:
    NONE = "none"
    ZERO = "zero"


def _as_source(x: Any) -> Tensor:
    return x._as_graph_element() if isinstance(x, Variable) else convert_to_tensor(x)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: str = UnconnectedGradients.NONE,
) -> list[Any]:
    """The derivative of the sum of `ys`, weighted by `grad_ys`, with respect to each of `xs`.

    Gating changes nothing here: every gradient sees the variables as the forward pass did.
    """
    if get_default_graph().eager:
        raise RuntimeError("tf.gradients needs a graph; in eager mode, use tf.GradientTape")
    ys, xs = nest.as_list(ys), nest.as_list(xs)
    grad_ys = [None] * len(ys) if grad_ys is None else nest.as_list(grad_ys)
    if len(grad_ys) != len(ys):
        raise ValueError(f"There are {len(grad_ys)} grad_ys for {len(ys)} ys")
    with name_scope(name, "gradients", ys + xs):
        ys, sources = [convert_to_tensor(y) for y in ys], [_as_source(x) for x in xs]
        stopped = [] if stop_gradients is None else nest.as_list(stop_gradients)
        stops = set(map(_as_source, stopped))
        pairs = zip(ys, grad_ys, strict=True)
        seeds = [(y, seed_for(y, grad)) for y, grad in pairs if is_differentiable(y)]
        return filled_in(backpropagate(seeds, sources, stops), sources, unconnected_gradients)


def filled_in(grads: list[Any], sources: Sequence[Any], unconnected_gradients: str) -> list[Any]:
    """The gradients, with zeros in the place of None if they are asked for."""
    if unconnected_gradients == UnconnectedGradients.NONE:
        return grads
    if unconnected_gradients != UnconnectedGradients.ZERO:
        raise ValueError(f"Unknown value for unconnected_gradients: {unconnected_gradients!r}")
    pairs = zip(sources, grads, strict=True)
    return [array.zeros_like(x) if grad is None else grad for x, grad in pairs]


def seed_for(y: Tensor, grad: Any) -> Gradient:
    if grad is None:
        if y.dtype.is_complex:
            raise TypeError(f"The gradient of the complex tensor {y!r} needs `grad_ys`")
        return array.ones_like(y, name="grad_ys_0")
    seed = convert_to_tensor_or_indexed_slices(grad)
    if seed.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"A gradient of type {seed.dtype.name} does not fit {y!r}")
    if not isinstance(seed, Tensor):
        return seed
    return array.broadcast_like(basic.identity(seed, name="grad_ys_0"), y)


def hessians(
    ys: Any,
    xs: Any,
    name: str | None = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """The second derivatives of the sum of `ys`: for each x, a tensor of its shape twice over."""
    with name_scope(name, "hessians", nest.as_list(xs)):
        return [_hessian(ys, x) for x in nest.as_list(xs)]


def _hessian(ys: Any, x: Any) -> Tensor:
    def slope(y: Any) -> Tensor:
        return convert_to_tensor(gradients(y, x, unconnected_gradients="zero")[0])

    flat = array.reshape(slope(ys), [-1])
    rows = map_fn(lambda i: slope(flat[i]), math.range(array.size(x)), flat.dtype)
    return array.reshape(rows, array.concat([array.shape(x)] * 2, 0))


def RegisterGradient(op_type: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers `gradient(op, *grads)` under a name, for `Graph.gradient_override_map`."""
    if not isinstance(op_type, str):
        raise TypeError(f"`op_type` must be a string, not {op_type!r}")

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if op_type in REGISTERED or (op_type in DEFINITIONS and DEFINITIONS[op_type].gradient):
            raise KeyError(f"A gradient is registered for {op_type!r} already")
        REGISTERED[op_type] = function
        return function

    return register


def NotDifferentiable(op_type: str) -> None:
    RegisterGradient(op_type)(no_gradient)


NoGradient = NotDifferentiable


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns its result and a function for its gradient."""

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        graph = graph_of(nest.flatten(args))
        if kwargs and not graph.eager:
            raise ValueError("A custom_gradient function takes no keyword arguments in a graph")
        args = nest.map_structure(convert_to_tensor, args)
        inputs = nest.flatten(args)
        reads = _Reads(inputs)
        with graph.scopes.set(observers=(*graph.scopes.observers, reads)):
            result, gradient = f(*args, **kwargs)
            outputs = [convert_to_tensor(y) for y in nest.flatten(result)]
        variables = reads.variables_behind(outputs)
        spec = inspect.getfullargspec(gradient)
        if variables and not (spec.varkw or "variables" in spec.args + spec.kwonlyargs):
            raise TypeError(f"{gradient} needs a `variables` argument, since {variables} are used")

        def backward(op: Operation, *grads: Any) -> list[Any]:
            given = grads[: len(outputs)]
            found: Any = (
                gradient(*given, variables=variables) if variables else (gradient(*given), [])
            )
            flat = nest.flatten(found[0])
            if len(flat) != len(inputs) or len(found[1]) != len(variables):
                raise ValueError(f"{gradient} must give one gradient for each input and variable")
            return [None] * len(outputs) + flat + list(found[1])

        with graph.gradient_override_map({"IdentityN": backward}):
            passed = basic.identity_n([*outputs, *inputs, *variables])
        return nest.pack_sequence_as(result, passed[: len(outputs)])

    return decorated


class _Reads:
    """Watches a function of `inputs`, to tell which trainable variables it uses directly."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = set(inputs)
        self._sources: dict[Tensor, Sequence[Tensor]] = {}

    def observe(self, op: Operation) -> None:
        self._sources.update(dict.fromkeys(op.outputs, op.inputs))

    def variables_behind(self, outputs: Sequence[Tensor]) -> list[Variable]:
        reached = ir.postorder(outputs, lambda x: self._sources.get(x, ()))
        used = (x.variable for x in reached if x.variable is not None and x not in self._inputs)
        return sorted({variable for variable in used if variable.trainable}, key=lambda v: v.number)
