"""What is known of a small tensor's value while the graph is being built.

No op has a rule for this. Each is lowered on what is known of its inputs, with a symbol for every
unknown integer, and the elements that come out as plain numbers are known.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import OpError
from graphjit.graph.shapes import Size, Sizes, element_count
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.graph.values import EagerTensor
from graphjit.ops.context import Context, Statics, ValueNeeded
from graphjit.ops.definition import Const

__all__ = ["get_static_value"]

_LARGEST = 1024  # elements in a value worth working out
_LARGEST_PARTIAL = 32  # elements in a value worth knowing in part


def static_value(tensor: Tensor) -> ir.Array | None:
    """The value, if all of it is known. For shape rules."""
    value = _knowledge(tensor)
    return None if value is None or value.dtype != tensor.dtype.numpy else value


def partial_value(tensor: Tensor) -> tuple[Size, ...] | None:
    """The elements of an integer tensor, each None if unknown; None if even their number is."""
    value = _knowledge(tensor)
    if value is not None:
        return tuple(value.ravel().tolist())
    count = element_count(tensor.sizes)
    return None if count is None else (None,) * count


def shape_from_value(tensor: Tensor, **attrs: Any) -> Sizes:
    """The shape rule of an op whose first input holds the shape of its output."""
    if tensor.rank not in (None, 1):
        raise ValueError(f"a shape must be a vector, not of rank {tensor.rank}")
    return partial_value(tensor)


def constant_value(value: Any) -> Any:
    """The value if it is known, else None. The graph may then rely on it, so it cannot be fed."""
    if isinstance(value, EagerTensor):
        return value.numpy()
    if not isinstance(value, Tensor):
        return None if isinstance(value, Operand) else value
    known = static_value(value)
    if known is None:
        return None
    value.graph.prevent_feeding(value)
    return known


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The value of `tensor` if it is known without running; with `partial`, holes are None."""
    value = constant_value(tensor)
    return _knowledge(tensor) if value is None and partial and isinstance(tensor, Tensor) else value


def _knowledge(root: Tensor) -> ir.Array | None:
    """The value; an array of objects with None for the holes; or None."""
    if isinstance(root, EagerTensor):
        return root.array
    if root.op.definition is Const:
        value: ir.Array = root.op.attrs["value"]
        return value
    known = root.graph.memo("static values")

    def pending(tensors: Iterable[Tensor]) -> list[Operation]:
        return [x.op for x in tensors if x not in known and _can_be_static(x)]

    for op in ir.postorder(pending([root]), lambda op: pending(op.inputs)):
        known.update(zip(op.outputs, _evaluate(op), strict=True))
    return known.get(root)


def _can_be_static(tensor: Tensor) -> bool:
    definition, count = tensor.op.definition, element_count(tensor.sizes)
    return (
        definition is not Const
        and definition.lower is not None
        and not (definition.stateful or definition.references)
        and count is not None
        and count <= _LARGEST
    )


def _evaluate(op: Operation) -> list[ir.Array | None]:
    unknown: list[ir.Array | None] = [None] * len(op.outputs)
    values = [_knowledge(x) for x in op.inputs]
    if any(x.sizes is None for x in op.inputs):
        return unknown
    if any(value is None for value in values) and not op.outputs[0].dtype.is_integer:
        return unknown
    guards, ctx = ir.Guards(), Context(op, Statics())
    ctx.is_run = False
    nodes = [_stand_in(x, value, guards) for x, value in zip(op.inputs, values, strict=True)]
    try:
        results = op.definition.listed(op.definition.lower(ctx, *nodes, **op.attrs))
        known = [ctx.known(node) for node in results]
        for check in ctx.checks:
            ctx.known(check)
    except (ValueNeeded, OpError, ValueError, ArithmeticError):
        return unknown  # a run will report it, if one needs the op
    if guards.conditions or ctx.states:  # the outcome hangs on the symbols' made-up values
        return unknown
    return [None if value is None else _with_holes(value) for value in known]


def _stand_in(tensor: Tensor, value: ir.Array | None, guards: ir.Guards) -> ir.Node:
    dtype, count = tensor.dtype.numpy, element_count(tensor.sizes)
    if value is not None and value.dtype == dtype:
        return ir.constant(value)
    shape = [guards.symbol(2) if size is None else size for size in tensor.sizes or ()]
    if not (tensor.dtype.is_integer and count and count <= _LARGEST_PARTIAL):
        return ir.parameter(tensor.name, shape, dtype)
    items = [None] * count if value is None else value.flat
    elements = [ir.constant(guards.symbol(2) if item is None else item, dtype) for item in items]
    return ir.reshape(ir.stack(elements), shape)


def _with_holes(value: ir.Array) -> ir.Array:
    if value.dtype != object:
        return value
    items = [None if isinstance(item, ir.Symbolic) else item for item in value.flat]
    return np.array(items, object).reshape(value.shape)
