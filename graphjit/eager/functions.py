"""`tf.function`: traces a Python function into a graph, once for each signature."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from graphjit.eager import conversion
from graphjit.eager.order import ProgramOrder
from graphjit.eager.signatures import TensorSpec, is_tensor_like, key_of, map_leaves, packer
from graphjit.eager.traces import Subgraph, TraceGraph
from graphjit.errors import InaccessibleTensorError
from graphjit.graph import nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.basic import group, identity, placeholder, with_dependencies
from graphjit.ops.definition import convert_to_tensor

__all__ = ["function"]

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
) -> Any:
    """Compiles `func`. The last four options change no result: all functions are compiled."""
    if input_signature is not None and not (
        isinstance(input_signature, list | tuple)
        and all(isinstance(spec, TensorSpec) for spec in nest.flatten(input_signature))
    ):
        raise TypeError(f"`input_signature` must be a list of TensorSpecs: {input_signature!r}")
    decorate = functools.partial(Function, input_signature=input_signature, autograph=autograph)
    return decorate if func is None else decorate(func)


class Function:
    """Eagerly, a call runs a trace. In a graph or in another trace, it adds its ops there."""

    run_eagerly = False  # as plain Python, for debugging

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function needs a callable, not {python_function!r}")
        functools.update_wrapper(self, python_function, updated=())
        self.python_function, self._autograph = python_function, autograph
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._traces: dict[Hashable, ConcreteFunction] = {}
        self._methods: dict[int, Function] = {}  # by the id of the instance
        self._count = 0
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        graph: Any = get_default_graph()
        if kwargs or len(args) != self._arity:
            args, kwargs = self._in_full(args, kwargs)
        if self.input_signature is not None:
            args = self._fitted(args, TensorSpec.convert)
        if not graph.eager:
            return self._in_line(args, kwargs)
        if Function.run_eagerly:
            return self._target()(*args, **kwargs)
        tensors: list[Any] = []
        key = self._key(args, kwargs, tensors)
        trace = self._traces.get(key) or self._trace_for(key, (args, kwargs), tensors)
        return trace.pack(iter(trace.body.call(graph, tensors)))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        method = self._methods.get(id(instance))
        if method is None:
            method = self._methods[id(instance)] = _Method(self, instance)
        return types.MethodType(method, instance)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, where a TensorSpec may stand for a tensor."""
        if not get_default_graph().eager:
            raise NotImplementedError("get_concrete_function needs eager mode")
        if self.input_signature is not None and not (args or kwargs):
            args = self.input_signature
        args, kwargs = self._in_full(args, kwargs)
        if self.input_signature is not None:
            args = self._fitted(args, lambda spec, value: spec)
        key = self._key(args, kwargs, [])
        return self._traces.get(key) or self._trace_for(key, (args, kwargs), None)

    def experimental_get_tracing_count(self) -> int:
        return self._count

    def _target(self) -> Callable[..., Any]:
        return self.python_function

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        """A decorator may take other arguments than what it wraps, unless specs describe both."""
        try:
            return inspect.signature(self._target(), follow_wrapped=bool(self.input_signature))
        except ValueError:  # some builtins have none
            return inspect.signature(lambda *args, **kwargs: None)

    @functools.cached_property
    def _arity(self) -> int | None:
        """How many positional arguments a call has if it leaves out none."""
        parameters = self._signature.parameters.values()
        if any(x.kind is x.KEYWORD_ONLY for x in parameters):
            return None
        return sum(x.kind <= x.POSITIONAL_OR_KEYWORD for x in parameters)

    def _in_full(self, args: Any, kwargs: Any) -> Arguments:
        """The one spelling of a call: with the defaults, and by position wherever possible."""
        if not kwargs and self._arity is not None and len(args) >= self._arity:
            return args, kwargs
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _fitted(self, args: Any, fit: Callable[[TensorSpec, Any], Any]) -> tuple[Any, ...]:
        """The arguments, of which the first have been through `fit` with their specs."""
        specs: Any = self.input_signature
        if len(args) < len(specs):
            raise TypeError(
                f"The input_signature has {len(specs)} items, for {len(args)} arguments"
            )
        return (*_fit(specs, args[: len(specs)], fit), *args[len(specs) :])

    def _key(self, args: Any, kwargs: Any, tensors: list[Any]) -> Hashable:
        """What the trace for a call depends on. The call's tensors join `tensors`."""
        key = tuple([key_of(argument, tensors) for argument in args])
        if self.input_signature is not None:
            key = key[len(self.input_signature) :]
        return (key, key_of(kwargs, tensors)) if kwargs else key

    def _call_python(self, args: Any, kwargs: Any, order: ProgramOrder | None) -> Any:
        """Runs the function in the default graph, and makes tensors of its results."""
        scopes, target = get_default_graph().scopes, self._target()
        with scopes.set(observers=(order, *scopes.observers) if order else scopes.observers):
            call = conversion.call if self._autograph else conversion.call_as_it_is
            return map_leaves(_as_result, call(target, args, kwargs))

    def _in_line(self, args: Any, kwargs: Any) -> Any:
        graph = get_default_graph()
        args, kwargs = map_leaves(
            lambda x: convert_to_tensor(x) if is_tensor_like(x) else x, (args, kwargs)
        )
        if any(isinstance(observer, ProgramOrder) for observer in graph.scopes.observers):
            return self._call_python(args, kwargs, None)
        results = self._call_python(args, kwargs, order := ProgramOrder(graph.scopes.loop))
        done = group(order.effects)
        if results is None:
            return done
        return map_leaves(lambda y: None if y is None else with_dependencies([done], y), results)

    def _trace_for(self, key: Hashable, arguments: Arguments, values: Any) -> ConcreteFunction:
        if self.input_signature is not None:
            args, kwargs = arguments
            arguments = (*self.input_signature, *args[len(self.input_signature) :]), kwargs
        with self._lock:
            if key not in self._traces:
                trace = ConcreteFunction(self, arguments, values)
                if trace.graph.made_variables and not self._traces:
                    trace = ConcreteFunction(self, arguments, values)  # as later calls go
                if trace.graph.made_variables:
                    raise ValueError(
                        "A tf.function may make variables only in its first call. Make them "
                        "outside it, or keep them, as in `if self.v is None: self.v = ...`"
                    )
                self._traces[key] = trace
            return self._traces[key]


class _Method(Function):
    """A function for one instance, with traces of its own. It does not keep the instance alive."""

    def __init__(self, owner: Function, instance: Any) -> None:
        super().__init__(owner.python_function, owner.input_signature, owner._autograph)
        try:
            self._instance: Any = weakref.ref(instance)
            weakref.finalize(instance, owner._methods.pop, id(instance), None)
        except TypeError:
            self._instance = lambda: instance

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        return Function.__call__(self, *args, **kwargs)

    def _target(self) -> Callable[..., Any]:
        return types.MethodType(self.python_function, self._instance())


class ConcreteFunction:
    """One trace of a function."""

    def __init__(self, source: Function, arguments: Arguments, values: Any) -> None:
        """`values` are the tensors of the call that needs it, for new variables to start from."""
        outer: Any = get_default_graph()
        self.graph = graph = TraceGraph(outer)
        self.inputs: list[Tensor] = []
        self._source, order = source, ProgramOrder()
        source._count += 1
        with graph.as_default():
            self._arguments = map_leaves(self._placeholder_for, arguments)
            if values is not None:
                graph.arguments = {x: v.array for x, v in zip(self.inputs, values, strict=True)}
            args, kwargs = map_leaves(lambda x: x, self._arguments)  # a copy, for it to change
            results = source._call_python(args, kwargs, order)
            self.outputs: list[Tensor] = []
            self.structured_outputs = map_leaves(self._output_for, results)
        graph.arguments = {}
        captures = [*graph.variables.items(), *graph.memo("captures").items()]
        self.body = Subgraph(graph, self.inputs, self.outputs, order.effects, captures)
        self.pack = packer(self.structured_outputs)

    def _placeholder_for(self, value: Any) -> Any:
        if not isinstance(value, TensorSpec) and not is_tensor_like(value):
            return value
        name = value.name if isinstance(value, TensorSpec) else None
        self.inputs.append(placeholder(value.dtype, value.shape, name))
        return self.inputs[-1]

    def _output_for(self, y: Tensor | None) -> Tensor | None:
        if y is None:
            return None
        if y.graph is not self.graph:
            raise TypeError(f"{y!r} belongs to another graph, so this function cannot return it")
        if y.op.loop is not None or y.op.branch is not None:
            raise InaccessibleTensorError(
                f"{y!r} was made inside an `if` or a loop on a tensor, and cannot leave it in a "
                "Python container. Assign it to a name, or collect it in a tf.TensorArray"
            )
        self.outputs.append(identity(y))
        return self.outputs[-1]

    @property
    def structured_input_signature(self) -> Any:
        return nest.map_structure(_spec_for, self._arguments)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes tensors that fit those of the trace. Its Python arguments may be left out."""
        signature, (specs, named_specs) = self._source._signature, self.structured_input_signature
        traced = signature.bind(*specs, **named_specs).arguments
        given = signature.bind_partial(*args, **kwargs).arguments
        fitted = {
            name: _fit(traced.get(name, parameter.default), given[name], TensorSpec.convert)
            for name, parameter in signature.parameters.items()
            if name in given
        }
        # The placeholders are paired with their values by name, since keywords come in any order.
        values: dict[Tensor, Any] = {}
        for name, old in signature.bind(
            *self._arguments[0], **self._arguments[1]
        ).arguments.items():
            if name not in fitted and any(map(is_tensor_like, nest.flatten(old))):
                raise TypeError(f"The concrete function needs its argument `{name}`")
            pairs = zip(nest.flatten(old), nest.flatten(fitted.get(name, old)), strict=True)
            values.update((x, value) for x, value in pairs if isinstance(x, Tensor))
        graph: Any = get_default_graph()
        if graph.eager:
            return self.pack(iter(self.body.call(graph, [values[x] for x in self.inputs])))
        arguments = map_leaves(lambda x: values[x] if isinstance(x, Tensor) else x, self._arguments)
        return self._source._in_line(*arguments)


def _fit(expected: Any, value: Any, fit: Callable[[TensorSpec, Any], Any]) -> Any:
    """`value` with `fit` applied wherever `expected` has a spec. The rest must be the same."""
    if isinstance(expected, TensorSpec):
        return fit(expected, value)
    if not nest.is_nested(expected):
        if key_of(expected, []) != key_of(value, []):
            raise TypeError(f"The function was traced with {expected!r}, and given {value!r}")
        return value
    keyed = isinstance(expected, Mapping)
    same = nest.is_nested(value) and keyed == isinstance(value, Mapping)
    if not same or len(value) != len(expected) or (keyed and set(value) != set(expected)):
        raise TypeError(f"The argument {value!r} does not have the structure of {expected!r}")
    places = expected if keyed else range(len(expected))
    return nest.rebuild(expected, [_fit(expected[at], value[at], fit) for at in places])


def _spec_for(value: Any) -> Any:
    return TensorSpec.from_tensor(value) if isinstance(value, Tensor) else value


def _as_result(value: Any) -> Tensor | None:
    if value is None or isinstance(value, Operation):
        return None
    try:
        return convert_to_tensor(value)
    except (TypeError, ValueError):
        raise TypeError(f"A tf.function returns tensors, and {value!r} is not one") from None
