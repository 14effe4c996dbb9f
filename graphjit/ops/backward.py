"""The backward walk: reverse-mode differentiation, by calling each op's gradient in turn."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

from graphjit import ir
from graphjit.graph.graph import get_default_graph
from graphjit.graph.nest import as_list
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Branch, Operand, Operation, Tensor, nested_in
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.control import Merge, inside, merge_gradients
from graphjit.ops.definition import DEFINITIONS, OpDef, convert_to_tensor
from graphjit.ops.slices import IndexedSlices, convert_to_tensor_or_indexed_slices

Gradient: TypeAlias = Tensor | IndexedSlices
REGISTERED: dict[str, Callable[..., Any]] = {}  # by `RegisterGradient`


def is_differentiable(x: Operand) -> bool:
    return x.dtype.is_floating or x.dtype.is_complex


def backpropagate(
    seeds: Sequence[tuple[Tensor, Gradient]], sources: Sequence[Tensor], stops: Container[Tensor]
) -> list[Gradient | None]:
    """The gradient at each source, given those at some tensors. None flows on from a stop."""
    home = get_default_graph().scopes.branch
    sums = _Sums(home)
    for y, grad in seeds:
        sums.add(y, grad, home)
    ops, influenced = _between([y for y, _ in seeds], sources, stops)
    for op in reversed(ops):
        grads = [None if y in stops else sums.total(y) for y in op.outputs]
        if all(grad is None for grad in grads):
            continue
        branch = nested_in(home, op.branch)
        with op.graph.scopes.set(prefix=op.graph.scope_for(op.name + "_grad"), branch=branch):
            for x, grad in zip(op.inputs, input_gradients(op, grads, influenced), strict=False):
                if grad is not None and x in influenced:
                    sums.add(x, _checked(grad, x, op), branch)
    return [sums.total(x) for x in sources]


def _between(
    ys: Sequence[Tensor], sources: Sequence[Tensor], stops: Container[Tensor]
) -> tuple[list[Operation], set[Tensor]]:
    """The ops on a path from a source to a y, in order, and the tensors on those paths."""
    oldest = min((x.op.number for x in sources), default=0)

    def producers(op: Operation) -> list[Operation]:
        usable = (x for x in op.inputs if x not in stops and is_differentiable(x))
        return [x.op for x in usable if x.op.number > oldest]

    influenced = set(filter(is_differentiable, sources))
    ops = []
    for op in sorted(ir.postorder([y.op for y in ys], producers), key=lambda op: op.number):
        if not influenced.isdisjoint(op.inputs):
            ops.append(op)
            influenced.update(filter(is_differentiable, op.outputs))
    return ops, influenced


class _Sums:
    """The terms of each tensor's gradient, by the branch in which each counts."""

    def __init__(self, home: Branch | None) -> None:
        self._home = home  # the branch in which the gradient was asked for
        self._terms: dict[Tensor, dict[Branch | None, list[Gradient]]] = {}

    def add(self, x: Tensor, grad: Gradient, branch: Branch | None) -> None:
        branch = nested_in(nested_in(self._home, x.op.branch), branch)
        self._terms.setdefault(x, {}).setdefault(branch, []).append(grad)

    def total(self, x: Tensor) -> Gradient | None:
        terms = self._terms.get(x)
        if terms is None:
            return None
        target = nested_in(self._home, x.op.branch)
        while inner := [branch for branch in terms if branch and branch != target]:
            branch = max(inner, key=lambda branch: len(branch.conditions))
            other = Branch(branch.predicate, not branch.sense, branch.parent)
            sides = {
                side.sense: _add(terms.pop(side), side) for side in (branch, other) if side in terms
            }
            self.add(x, merge_gradients(branch, sides, x), branch.parent)
        terms[target] = [_add(terms[target], target)]
        return terms[target][0]


def _add(grads: Sequence[Gradient], branch: Branch | None) -> Gradient:
    if len(grads) == 1:
        return grads[0]
    with inside(branch):
        return add_gradients(grads)


def add_gradients(grads: Sequence[Gradient]) -> Gradient:
    """The sum, which is sparse if all the terms are."""
    slices = [grad for grad in grads if isinstance(grad, IndexedSlices)]
    if len(slices) < len(grads):
        return math.add_n([convert_to_tensor(grad) for grad in grads])
    indices = [math.cast(grad.indices, slices[0].indices.dtype) for grad in slices]
    values = array.concat([grad.values for grad in slices], 0)
    return IndexedSlices(values, array.concat(indices, 0), slices[0].dense_shape)


def _gradient_function(op: Operation) -> tuple[Callable[..., Any], OpDef | None]:
    """The gradient of `op`, and the definition that it is from unless a user gave it."""
    choice = op.gradient_override or op.type
    if callable(choice):
        return choice, None
    if choice in REGISTERED:
        return REGISTERED[choice], None
    definition = op.definition if choice == op.type else DEFINITIONS.get(choice)
    if definition is None or definition.gradient is None:
        raise LookupError(f"No gradient defined for operation '{op.name}' (op type: {choice})")
    return definition.gradient, definition


def input_gradients(
    op: Operation, grads: Sequence[Gradient | None], wanted: Container[Tensor] | None = None
) -> Sequence[Any]:
    function, definition = _gradient_function(op)
    given: list[Gradient | None] = []
    for y, grad in zip(op.outputs, grads, strict=True):
        if grad is None and is_differentiable(y) and not (definition and definition.takes_none):
            grad = array.zeros_like(y)
        elif isinstance(grad, IndexedSlices) and not (definition and definition.takes_slices):
            grad = convert_to_tensor(grad)
        given.append(grad)
    if definition and definition.takes_wanted:
        results = function(op, *given, wanted=set(op.inputs) if wanted is None else wanted)
    else:
        results = function(op, *given)
    return as_list(results)


def _checked(grad: Any, x: Tensor, op: Operation) -> Gradient:
    checked = convert_to_tensor_or_indexed_slices(grad)
    try:
        if checked.dtype.base_dtype is not x.dtype.base_dtype:
            raise ValueError(f"its type is {checked.dtype.name}")
        # The gradient of a Merge is shared by two inputs, whose shapes may differ.
        if op.definition is not Merge and isinstance(checked, Tensor) and checked.sizes != x.sizes:
            sizes = merge_sizes(checked.sizes, x.sizes)
            checked = identity(checked) if checked.op.branch != x.graph.scopes.branch else checked
            checked.sizes = sizes
    except ValueError as error:
        raise ValueError(f"The gradient of '{op.name}' does not fit {x!r}: {error}") from None
    return checked
