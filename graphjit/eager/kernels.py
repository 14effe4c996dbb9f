"""Prepares one op to run at once, on inputs of certain dtypes and shapes.

The op is built in a graph of its own and lowered as in any other, so it has the same checks and
the same meaning. A small one then runs in NumPy, and a large one goes through the compiler.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.eager.replay import Replay, replay_of
from graphjit.errors import InvalidArgumentError
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph
from graphjit.graph.tensor import Operation, created_at, users_line
from graphjit.graph.values import Valued, kind_of
from graphjit.ir import primitives as prim
from graphjit.ops.basic import Placeholder, placeholder
from graphjit.ops.context import Context, HostContext, Statics, ValueNeeded
from graphjit.ops.definition import OpDef, apply, constant_of
from graphjit.ops.random.streams import first_state
from graphjit.ops.state import VariableV2
from graphjit.session import numerics
from graphjit.session.caches import Lru
from graphjit.session.engine import is_interpreted
from graphjit.session.patterns import contents
from graphjit.session.session import session_on_host

State = dict[str, Any]  # what an op keeps from one call to the next, by name

_SMALL = (math.inf, 1_000_000)  # the most work that NumPy does about as fast as compiled code
_LARGEST_PRODUCT = 2**18  # beyond it BLAS starts threads, which go on spinning beside ours
_VIEWING = ("real", "imag", "bitcast")  # the functions for which NumPy makes no copy
_ROUND = frozenset(n / 2 for n in range(-16, 17))  # the values that may get kernels of their own

_sessions: Lru[Hashable, _Compiled] = Lru(256)
_state_lock = threading.RLock()


@dataclass(frozen=True, slots=True)
class Kernel:
    """`run(*arrays)` gives the outputs, and then what `write(inputs, *arrays)` takes."""

    run: Callable[..., Sequence[ir.Array]]
    outputs: Sequence[tuple[DType, str | None]]  # with their kinds, if those are known
    write: Callable[..., None] | None = None  # for an op that changes a variable
    keeps_state: bool = False  # `run` first takes the op's State and its attrs
    shares: bool = False  # an output may be a view of an input


@dataclass(frozen=True, slots=True)
class Question:
    """Which kernel serves depends on the values of these inputs."""

    positions: Sequence[int]
    optional: bool  # an op can do better for a round number, as a power can for 2

    def answer(self, inputs: Sequence[Valued]) -> tuple[Any, ...]:
        arrays = [inputs[position].array for position in self.positions]
        if self.optional and arrays[0].item() not in _ROUND:
            return ()
        return tuple(map(contents, arrays))


class _Context(Context):
    """Asks for a single float that the op would like to know, unless that was asked before."""

    unasked: set[ir.Node]

    def known(self, node: ir.Node) -> ir.Array | None:
        if node in self.unasked:
            raise _ValueWelcome(node)
        return super().known(node)


class _ValueWelcome(ValueNeeded):
    """The op can do without the value, but may do better with it."""


def prepare(
    definition: OpDef,
    inputs: Sequence[Valued],
    attrs: Mapping[str, Any],
    told: Mapping[int, bool],
) -> Kernel | Question:
    """`told` has the inputs that were asked about, and whether the kernel may use their values."""
    op = _build(definition, inputs, attrs, lambda _, x: placeholder(x.dtype, [None] * x.array.ndim))
    dtypes = [y.dtype.base_dtype for y in op.outputs]
    if definition.host is not None:
        return Kernel(_host(op), [(dtype, None) for dtype in dtypes], None, True, True)
    parameters = [ir.parameter("input", x.array.shape, x.array.dtype) for x in inputs]
    nodes = [
        ir.constant(x.array.copy()) if told.get(position) else parameters[position]
        for position, x in enumerate(inputs)
    ]
    statics = Statics()
    ctx = _Context(op, statics)
    ctx.unasked = {
        x for n, x in enumerate(nodes) if n not in told and x.size == 1 and x.dtype.kind == "f"
    }
    try:
        assert definition.lower is not None
        outputs = definition.listed(definition.lower(ctx, *nodes, **attrs))
    except ValueNeeded as need:
        reached = set(ir.postorder([need.node], lambda node: node.inputs))
        positions = [position for position, x in enumerate(nodes) if x in reached]
        return Question(positions, isinstance(need, _ValueWelcome))
    except (ir.ShapeError, ZeroDivisionError) as error:
        raise op.error(f"{error}.") from None
    if numerics.is_enabled():
        numerics.check_lowered(ctx, nodes, outputs)
    write, written = _writer(ctx, nodes)
    if write and op.outputs[0].dtype._is_ref_dtype:  # its result is the variable itself
        dtypes, outputs = [], []
    states = ctx.states.values()
    program = ir.Program(
        inputs=(*parameters, *(state.old for state in states)),
        outputs=(*outputs, *written, *(state.new for state in states)),
        checks=tuple(ctx.checks),
    )
    pairs = zip(dtypes, outputs, strict=True)
    kinds = [(dtype, kind_of(dtype.name, node.shape)) for dtype, node in pairs]
    if not definition.references and not _suits_numpy(program):
        compiled = _compiled(definition, inputs, attrs, told)
        run = compiled.with_state(ctx) if states else compiled.run
        return Kernel(run, kinds, None, bool(states))
    run = replay_of(program, statics)
    run = _with_state(run, ctx) if states else run
    return Kernel(run, kinds, write, bool(states), any(map(_may_share, outputs)))


def _writer(
    ctx: Context, nodes: Sequence[ir.Node]
) -> tuple[Callable[..., None] | None, Sequence[ir.Node]]:
    """The function that changes the op's variable, if it has one, and the values that it takes."""
    if not ctx.writes:
        return None, ()
    ((position, value),) = ctx.writes.items()
    if value.primitive is not prim.scatter or value.inputs[0] is not nodes[position]:
        return lambda inputs, array: inputs[position].write(array), [value]

    def scatter(inputs: Sequence[Any], updates: ir.Array, *indices: ir.Array) -> None:
        inputs[position].scatter(value.params["function"], updates, indices)

    return scatter, value.inputs[1:]


def _suits_numpy(program: ir.Program) -> bool:
    def is_heavy(node: ir.Node) -> bool:
        if node.primitive is not prim.contract:
            return node.primitive is prim.loop
        volume: Any = node.size * node.inputs[0].size * node.inputs[1].size
        return bool(volume > _LARGEST_PRODUCT**2)  # each axis is in two of the three

    return is_interpreted(program, (0, 0) if any(map(is_heavy, program.nodes())) else _SMALL)


def _may_share(node: ir.Node) -> bool:
    """Whether NumPy may give a view of an input for `node`."""
    while node.primitive in (prim.view, prim.reshape) or node.params.get("function") in _VIEWING:
        node = node.inputs[0]
    return node.primitive in (prim.parameter, prim.result)


def _build(
    definition: OpDef,
    inputs: Sequence[Valued],
    attrs: Mapping[str, Any],
    stand_in: Callable[[int, Valued], Any],
) -> Operation:
    """The op, in a new graph. What would not build is what eager TensorFlow would not run."""
    with Graph().as_default():
        tensors = [
            VariableV2(dtype=x.dtype, shape=x.sizes)
            if position in definition.references
            else stand_in(position, x)
            for position, x in enumerate(inputs)
        ]
        try:
            op = apply(definition, tensors, attrs)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(
                None, None, f"{error}\n  {created_at(*users_line())}"
            ) from None
    op.line = 0
    return op


def _host(op: Operation) -> Callable[..., Sequence[ir.Array]]:
    checks = numerics.is_enabled()

    def run(state: State, attrs: Mapping[str, Any], *arrays: ir.Array) -> Sequence[ir.Array]:
        ctx = HostContext(op)
        ctx.state = state
        host = partial(op.definition.host, **attrs)
        try:
            results = op.definition.listed(
                (numerics.checking(op, host) if checks else host)(ctx, *arrays)
            )
        except ir.ShapeError as error:
            raise op.error(str(error)) from None
        return [np.asarray(x, y.dtype.numpy) for x, y in zip(results, op.outputs, strict=True)]

    return run


def _begun(state: State, attrs: Mapping[str, Any], ctx: Context) -> list[ir.Array]:
    """The values that the op has kept. All seeds share a kernel, so the attrs start a stream."""
    if not state and "seed2" in attrs:
        state.update(first_state(attrs["seed"], attrs["seed2"]))
    for name in ctx.states.keys() - state.keys():
        state[name] = ctx.states[name].initial()
    return [np.asarray(state[name]) for name in ctx.states]


def _with_state(replay: Replay, ctx: Context) -> Callable[..., Sequence[ir.Array]]:
    def run(state: State, attrs: Mapping[str, Any], *arrays: ir.Array) -> Sequence[ir.Array]:
        with _state_lock:
            results = replay(*arrays, *_begun(state, attrs, ctx))
            state.update(zip(ctx.states, results[-len(ctx.states) :], strict=True))
        return results[: -len(ctx.states)]

    return run


class _Compiled:
    """A session for one op. The first axes are left open, so that all batch sizes share it."""

    def __init__(self, op: Operation) -> None:
        self._op, self._session = op, session_on_host(op.graph)
        self._fetches: list[Any] = [*op.outputs] or [op]
        self._fed = [(n, x) for n, x in enumerate(op.inputs) if x.op.definition is Placeholder]

    def run(self, *arrays: ir.Array) -> Sequence[ir.Array]:
        results = self._session.run(self._fetches, {x: arrays[n] for n, x in self._fed})
        return [np.asarray(result) for result in results[: len(self._op.outputs)]]

    def with_state(self, ctx: Context) -> Callable[..., Sequence[ir.Array]]:
        """`run`, with the op's state moved into the session before, and out of it after."""
        store, keys = self._session._shared.store, [(self._op, name) for name in ctx.states]

        def replay(*arrays: ir.Array) -> Sequence[ir.Array]:
            store.commit(dict(zip(keys, arrays[-len(keys) :], strict=True)))
            return [*self.run(*arrays), *(store.arrays[key].copy() for key in keys)]

        return _with_state(replay, ctx)


def _compiled(
    definition: OpDef, inputs: Sequence[Valued], attrs: Mapping[str, Any], told: Mapping[int, bool]
) -> _Compiled:
    # A session finds out by itself which integers set shapes. Only round floats need be built in.
    fixed = {n: x.array.copy() for n, x in enumerate(inputs) if told.get(n) and x.dtype.is_floating}

    def stand_in(position: int, x: Valued) -> Any:
        if position in fixed:
            return constant_of(fixed[position], x.dtype)
        return placeholder(x.dtype, (None, *x.array.shape[1:])[: x.array.ndim])

    shapes = [(x.dtype.name, x.array.ndim, x.array.shape[1:]) for x in inputs]
    key = (definition, frozen(attrs), *shapes, *((n, contents(x)) for n, x in fixed.items()))
    with _state_lock:
        found = _sessions.find(key)
        return found or _sessions.keep(key, _Compiled(_build(definition, inputs, attrs, stand_in)))


def frozen(value: Any) -> Any:
    """Attrs as part of a key, without the seeds."""
    if isinstance(value, dict):
        return tuple((k, frozen(v)) for k, v in value.items() if k not in ("seed", "seed2"))
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, contents(value)
    return value if isinstance(value, Hashable) else id(value)
