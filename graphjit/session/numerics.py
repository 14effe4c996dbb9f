"""GRAPHJIT_CHECK_NUMERICS: fails a run at the first op that makes a NaN or an infinity.

An op is to blame if its results are worse than its inputs, so a mask of `-inf` may pass through
it. The checks are ordinary ones: they are compiled, and they run before any variable is written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Operation
from graphjit.ir import primitives as prim
from graphjit.ir.functions import is_float
from graphjit.ops.context import Context
from graphjit.switches import is_on

VARIABLE = "GRAPHJIT_CHECK_NUMERICS"
FINITE, INFINITE, NAN = range(3)  # from best to worst


def is_enabled() -> bool:
    return is_on(VARIABLE)


def check_lowered(ctx: Context, inputs: Sequence[Any], outputs: Iterable[Any]) -> None:
    """Adds the check of one op to its context."""
    given = _inexact(inputs)
    copied = set(map(_underlying, given))
    made = [y for y in _inexact([*outputs, *ctx.writes.values()]) if _underlying(y) not in copied]
    if inputs and made:
        ok = ir.apply("less_equal", grade := _grade(made), _grade(given))
        ctx.check(ok, lambda _, grade, *arrays: _describe(grade, arrays), grade, *given)


def checking(op: Operation, host: Callable[..., Any]) -> Callable[..., Any]:
    """The function of a host op, with the same check."""

    def checked(context: Any, *arrays: ir.Array) -> Any:
        results = host(context, *arrays)
        given = _inexact(arrays)
        grade = _grade_of_arrays(_inexact(map(np.asarray, op.definition.listed(results))))
        if grade > _grade_of_arrays(given):
            raise op.error(_describe(grade, given))
        return results

    return checked if op.inputs else host


def _inexact(values: Iterable[Any]) -> list[Any]:
    typed = (x for x in values if isinstance(x, ir.Node | np.ndarray))
    return [x for x in typed if is_float(x.dtype) or x.dtype.kind == "c"]


def _underlying(node: ir.Node) -> ir.Node:
    while node.primitive in (prim.view, prim.reshape):
        node = node.inputs[0]
    return node


def _grade(nodes: Iterable[ir.Node]) -> ir.Node:
    """FINITE, INFINITE or NAN: the worst among all their elements."""
    grades = [ir.constant(FINITE, np.int32)]
    for node in nodes:
        parts = (ir.apply(f, node) for f in ("real", "imag")) if node.dtype.kind == "c" else [node]
        for x in parts:
            largest = ir.reduce("maximum", ir.apply("abs", x), tuple(range(x.rank)))  # NaN wins
            is_finite = ir.apply("less", largest, ir.constant(np.inf, x.dtype))
            is_number = ir.apply("equal", largest, largest)
            faults = (ir.cast(ir.apply("not", test), np.int32) for test in (is_finite, is_number))
            grades.append(ir.apply("add", *faults))
    return reduce(partial(ir.apply, "maximum"), grades)


def _grade_of_arrays(arrays: Sequence[ir.Array]) -> int:
    if any(np.isnan(array).any() for array in arrays):
        return NAN
    return INFINITE if any(np.isinf(array).any() for array in arrays) else FINITE


def _describe(grade: Any, inputs: Sequence[ir.Array]) -> str:
    source = "inputs that hold an infinity" if _grade_of_arrays(inputs) else "finite inputs"
    lines = [f"made {'a NaN' if grade == NAN else 'an infinity'} from {source}."]
    for array in inputs:
        if array.size:
            low, high = (f"{x.item():.6g}" for x in (array.min(), array.max()))
            values = f"is {low}" if low == high else f"ranges from {low} to {high}"
            lines.append(f"  Its input of shape {list(array.shape)} {values}.")
    return "\n".join(lines)
