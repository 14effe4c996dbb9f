"""Finds the check that failed in a compiled run, which tells only that one did.

No state has changed, so the interpreter meets the same fault, and can name it. Native code takes a
long loop up to the trip that fails.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.runtime.calling import Feed, Signature, Step
from graphjit.runtime.loader import load_extra
from graphjit.runtime.resources import Resources

if TYPE_CHECKING:
    from graphjit.runtime.compiled import Compiled

_SECONDS_INTERPRETED = 0.2  # of a loop, after which it is worth compiling


class CheckFailed(Exception):
    """From a step that was bound not to say which."""


def raise_failure(
    executable: Compiled,
    inputs: Sequence[ir.Array],
    state: Sequence[ir.Array],
    sizes: ir.Sizes,
    shared: Resources,
) -> NoReturn:
    @cache
    def first_met(body: ir.Program) -> float:
        return perf_counter()

    @cache
    def limited_step(body: ir.Program) -> Step:
        from graphjit.runtime.executable import Executable  # which imports this module

        program = _limited(_with_sizes(body, sizes))
        feeds = tuple(Feed(n, np.array) for n in range(len(program.inputs)))
        signature = Signature(feeds, tuple(range(len(program.outputs))))
        resources = Resources(shared.threads, shared.poll)  # these steps are not the user's runs
        return Executable(program).bind({}, [], signature, resources, explains=False)

    def skip_ahead(body: ir.Program, values: list[Any], operands: Sequence[Any]) -> list[Any]:
        shared.poll()
        if perf_counter() < first_met(body) + _SECONDS_INTERPRETED:
            return values
        return _before_failure(limited_step(body), values, operands)

    # Collectives wait for the checks, so none has run, and none may now.
    checks = tuple(x for x in executable.program.checks if x.primitive is not prim.collective)
    checking = replace(executable.program, outputs=(), checks=checks, updates={})

    def replay() -> None:
        ir.interpret(checking, inputs, state, sizes, skip_ahead)

    replay()
    # Kernels take a denormal for 0, so the logarithm of one, say, fails only in their mode.
    _without_denormals(replay)
    names = sorted({check.origin for check in checks})
    raise ArithmeticError(f"a check failed by a rounding error, in one of {names}")


def _before_failure(step: Step, state: list[Any], operands: Sequence[Any]) -> list[Any]:
    """A loop's state before the trip that fails, or else at its end, by bisection."""
    trips, has_failed = 1, False
    while trips and state[0]:
        feeds = [*state, np.int64(trips), *operands]
        try:
            state = [np.asarray(x) for x in step(dict(enumerate(map(_laid_out, feeds))))]
        except CheckFailed:
            has_failed = True
        trips = trips // 2 if has_failed else trips * 2
    return state


def _laid_out(value: Any) -> ir.Array:
    return np.asarray(value, order="C")


def _limited(body: ir.Program) -> ir.Program:
    """Gives the loop's state after some trips, from its state, their number and its operands."""
    go = body.state[0]
    within, left = ir.parameter("within", (), go.dtype), ir.parameter("left", (), np.int64)
    goes_on = ir.apply("and", body.updates.get(go, go), ir.apply("less", 1, left))
    updates = {**body.updates, within: goes_on, left: ir.apply("subtract", left, 1)}
    counted = replace(body, state=(within, *body.state, left), updates=updates)
    first, operands = (
        [ir.parameter("given", x.shape, x.dtype) for x in parameters]
        for parameters in ((*body.state, left), body.inputs)
    )
    loop, last = ir.loop(counted, [first[0], *first], operands)
    return ir.Program((*first, *operands), tuple(last[1:-1]), (loop,) if body.checks else ())


def _with_sizes(program: ir.Program, sizes: ir.Sizes) -> ir.Program:
    """Compiling for symbols would take their sizes from the first run, not from this one."""
    new: dict[ir.Node, ir.Node] = {}
    for node in dict.fromkeys([*program.inputs, *program.state, *program.nodes()]):
        params = {name: ir.resolve(value, sizes) for name, value in node.params.items()}
        if "branches" in params:
            params["branches"] = tuple(_with_sizes(x, sizes) for x in params["branches"])
        inputs = tuple(new[x] for x in node.inputs)
        new[node] = replace(node, inputs=inputs, params=params, shape=ir.resolve(node.shape, sizes))
    parts = program.inputs, program.outputs, program.checks, program.state
    inputs, outputs, checks, state = (tuple(new[x] for x in part) for part in parts)
    updates = {new[old]: new[value] for old, value in program.updates.items()}
    return ir.Program(inputs, outputs, checks, state, updates)


def _without_denormals(function: Callable[[], object]) -> None:
    address = load_extra("call_without_denormals", "instruments")
    ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(address)(function)
