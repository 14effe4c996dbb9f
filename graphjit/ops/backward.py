"""The backward walk: reverse-mode differentiation, by calling each op's gradient in turn."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

from graphjit import ir
from graphjit.graph.dtypes import INEXACT
from graphjit.graph.shapes import merge_sizes
from graphjit.graph.tensor import Branch, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.control import Merge, inside, leave_branch
from graphjit.ops.definition import DEFINITIONS, convert_to_tensor
from graphjit.ops.slices import IndexedSlices, convert_to_tensor_or_indexed_slices

Gradient: TypeAlias = Tensor | IndexedSlices
REGISTERED: dict[str, Callable[..., Any]] = {}  # by `RegisterGradient`


def is_differentiable(x: Tensor) -> bool:
    return x.dtype.base_dtype in INEXACT


def backpropagate(
    seeds: Iterable[tuple[Tensor, Gradient]], sources: Sequence[Tensor], stops: Collection[Tensor]
) -> list[Gradient | None]:
    """The gradient at each source, given those at some tensors. None flows on from a stop."""
    seeds = list(seeds)
    sums = _Sums(sources[0].graph.scopes.branch if sources else None)
    for y, grad in seeds:
        sums.add(y, grad, sums.home)
    ops, influenced = _between([y for y, _ in seeds], sources, stops)
    for op in reversed(ops):
        grads = [None if y in stops else sums.total(y) for y in op.outputs]
        if all(grad is None for grad in grads):
            continue
        branch = sums.branch_of(op)
        with op.graph.name_scope(op.name + "_grad"), inside(branch, op):
            for x, grad in zip(op.inputs, _input_gradients(op, grads), strict=False):
                if grad is not None and x in influenced:
                    # What a Merge sends into a branch is used only there, so it needs no zero.
                    sums.add(
                        x, _checked(grad, x, op), x.op.branch if op.definition is Merge else branch
                    )
    return [sums.total(x) for x in sources]


def _between(
    ys: Sequence[Tensor], sources: Sequence[Tensor], stops: Collection[Tensor]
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
    """The terms of each tensor's gradient, each with the branch that it was made in."""

    def __init__(self, home: Branch | None) -> None:
        self.home = home  # the branch in which the gradient was asked for
        self._taken = {None, *(home.chain() if home else ())}
        self._terms: dict[Tensor, dict[Branch | None, list[Gradient]]] = {}

    def branch_of(self, op: Operation) -> Branch | None:
        """Where the gradient of `op` is built."""
        return self.home if op.branch in self._taken else op.branch

    def add(self, x: Tensor, grad: Gradient, branch: Branch | None) -> None:
        branch = self.home if branch in self._taken else branch
        self._terms.setdefault(x, {}).setdefault(branch, []).append(grad)

    def total(self, x: Tensor) -> Gradient | None:
        if x not in self._terms:
            return None
        terms, target = self._terms[x], self.branch_of(x.op)
        enclosing = self._taken | set(target.chain() if target else ())
        while inner := [branch for branch in terms if branch and branch not in enclosing]:
            branch = max(inner, key=lambda branch: len(branch.chain()))
            with inside(branch, x):
                grad = _add(terms.pop(branch))
            self.add(x, leave_branch(branch, grad, x), branch.parent)
        with inside(target, x):
            grad = _add([grad for grads in terms.values() for grad in grads])
        self._terms[x] = {target: [grad]}
        return grad


def _add(grads: Sequence[Gradient]) -> Gradient:
    if len(grads) == 1:
        return grads[0]
    slices = [grad for grad in grads if isinstance(grad, IndexedSlices)]
    if len(slices) < len(grads):
        return math.add_n([convert_to_tensor(grad) for grad in grads])
    values = array.concat([grad.values for grad in slices], 0)
    indices = array.concat([math.cast(grad.indices, slices[0].indices.dtype) for grad in slices], 0)
    return IndexedSlices(values, indices, slices[0].dense_shape)


def _gradient_function(op: Operation) -> tuple[Callable[..., Any], bool]:
    """The gradient of `op`, and whether it can be given IndexedSlices."""
    choice = op.graph.gradient_overrides.get(op, op.type)
    if callable(choice):
        return choice, False
    if choice in REGISTERED:
        return REGISTERED[choice], False
    definition = op.definition if choice == op.type else DEFINITIONS.get(choice)
    if definition is None or definition.gradient is None:
        raise LookupError(f"No gradient defined for operation '{op.name}' (op type: {choice})")
    return definition.gradient, definition.takes_slices


def _input_gradients(op: Operation, grads: Sequence[Gradient | None]) -> Sequence[Any]:
    function, takes_slices = _gradient_function(op)
    filled = []
    for y, grad in zip(op.outputs, grads, strict=True):
        if grad is None:
            filled.append(array.zeros_like(y) if is_differentiable(y) else None)
        else:
            filled.append(grad if takes_slices else convert_to_tensor(grad))
    results = function(op, *filled)
    return results if isinstance(results, list | tuple) else [results]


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
