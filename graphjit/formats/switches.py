"""Turns the Switch and Merge nodes of an imported graph into branches.

A Switch becomes no op: it marks its data as being in a branch, and so is every op that reads it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphjit.formats.loops import WHILE
from graphjit.formats.nodes import LOOP, Refusal
from graphjit.graph import dtypes
from graphjit.graph.tensor import Branch, Operation, Tensor, implies, nested_in
from graphjit.ops import math
from graphjit.ops.basic import Identity, identity
from graphjit.ops.control import Merge, Predicate, inside

_PIVOT = re.compile(r"(^|/)switch_[tf](_\d+)?$")


@dataclass(frozen=True)
class Edge:
    """A tensor, or None for a control edge, with what its reader inherits."""

    tensor: Any
    branch: Branch | None
    controls: tuple[Operation, ...] = ()


def awaited(aliases: Sequence[Edge]) -> Edge:
    """The control edge from a node that became no op: a pivot, or a Switch with its two sides."""
    edge = aliases[0]
    if len(aliases) == 1 or edge.branch is None:
        return Edge(None, edge.branch, edge.controls)
    return Edge(None, edge.branch.parent, (edge.tensor.op, *edge.controls))


class Branches:
    def __init__(self) -> None:
        self._predicates: dict[tuple[Tensor, Branch | None], Tensor] = {}

    def aliases(self, node: Any, inputs: Sequence[Edge], controls: Sequence[Edge]) -> list[Edge]:
        """The outputs of `node`, if it is a cond's Switch, or the pivot that constants await."""
        if node.op == "Identity" and len(inputs) == 1 and _PIVOT.search(node.name):
            is_switched = inputs[0].branch != inputs[0].tensor.op.branch
            context = self.context(node, inputs, controls, None)
            return [Edge(inputs[0].tensor, *context)] if is_switched else []
        if node.op not in ("Switch", "RefSwitch") or len(inputs) != 2:
            return []
        data, choice = inputs
        source = choice.tensor
        if source.op.type == "LoopCond" or source.dtype.base_dtype is not dtypes.bool:
            return []
        outer, waits = self.context(node, inputs, controls, None)
        if source.op.definition is Identity and source.op.name.endswith("/pred_id"):
            # Some Switches of a cond read this, and some its input.
            source, waits = source.op.inputs[0], (*waits, *source.op.controls)
        predicate = self._predicate(source, choice.branch)
        return [
            Edge(data.tensor, Branch(predicate, sense, outer), waits) for sense in (False, True)
        ]

    def _predicate(self, source: Tensor, branch: Branch | None) -> Tensor:
        if source.op.definition is Predicate:
            return source
        if (source, branch) not in self._predicates:
            with inside(branch):
                self._predicates[source, branch] = Predicate(source, name=f"{source.op.name}/if/")
        return self._predicates[source, branch]

    def context(
        self, node: Any, inputs: Sequence[Edge], controls: Sequence[Edge], branch: Branch | None
    ) -> tuple[Branch | None, tuple[Operation, ...]]:
        """The branch that the op of `node` is in, and the ops that it waits for."""
        if _is_merge(node):
            sides = inputs[0].branch.chain() if inputs and inputs[0].branch else []
            for side in sides:
                alone = Branch(side.predicate, side.sense, None)
                if all(implies(x.branch, alone) for x in inputs):
                    branch = nested_in(branch, alone)
        if _is_merge(node) or node.op == WHILE:  # their inputs may be in branches of their own
            inputs = []
        edges = (*inputs, *controls)
        for edge in edges:
            branch = nested_in(branch, edge.branch) if branch else edge.branch
        return branch, tuple(dict.fromkeys(op for edge in edges for op in edge.controls))

    def merge(self, node: Any, inputs: Sequence[Edge], name: str) -> Operation | None:
        """The op for `node`, if it is a Merge."""
        if node.op in ("Switch", "RefSwitch"):
            raise Refusal(LOOP)
        if not _is_merge(node):
            return None
        if (
            len(inputs) == 2
            and inputs[0].tensor.dtype.base_dtype is inputs[1].tensor.dtype.base_dtype
        ):
            for side in reversed(inputs[0].branch.chain() if inputs[0].branch else []):
                if implies(inputs[1].branch, Branch(side.predicate, not side.sense, None)):
                    results = map(_made_in_branch, inputs if side.sense else inputs[::-1])
                    return Merge.operation(side.predicate, *results, name=name)
        raise Refusal("it does not join the two sides of one cond")


def value_index(merge: Operation, first: Edge) -> Tensor:
    """The second output of TensorFlow's Merge: which of its inputs it gave."""
    predicate = merge.inputs[0]
    is_first_true = implies(first.branch, Branch(predicate, True, None))
    return math.to_int32(math.logical_not(predicate) if is_first_true else predicate)


def _is_merge(node: Any) -> bool:
    return node.op in ("Merge", "RefMerge")


def _made_in_branch(edge: Edge) -> Tensor:
    tensor: Tensor = edge.tensor
    if tensor.op.branch == edge.branch:
        return tensor
    with inside(edge.branch), tensor.graph.control_dependencies(edge.controls):
        return identity(tensor)
