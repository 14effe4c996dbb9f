"""Moves the work of costly branches into `ir.cond`, so that only the side that is taken runs.

Lowering computes both sides and selects between their results. That is right as it stands, and
for small branches it is also quickest, since it fuses with what surrounds it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from graphjit import ir
from graphjit.graph.tensor import Branch, implies
from graphjit.ir import primitives as prim
from graphjit.session.engine import work_of

_WORTH_A_BRANCH = 2000  # work saved, beyond that of copying the results out of the branch


@dataclass(frozen=True)
class Choice:
    """What a `select` between the results of two branches chooses by."""

    predicate: ir.Node
    side: Branch  # either one

    def branch(self, sense: bool) -> Branch:
        return replace(self.side, sense=sense)


def outline_branches(
    program: ir.Program,
    choices: dict[ir.Node, Choice],
    branches: Mapping[str, Branch | None],
    scope: Branch | None,
) -> ir.Program:
    """`branches` gives the branch of each op, by name, and `scope` that of the whole program."""
    return _Outliner(choices, branches).outline(program, scope) if choices else program


@dataclass(frozen=True)
class _Group:
    """Selects that one `ir.cond` replaces."""

    choice: Choice
    selects: list[ir.Node]
    sides: dict[bool, list[ir.Node]]  # the nodes of each branch, in order
    operands: list[ir.Node]


class _Outliner:
    def __init__(self, choices: dict[ir.Node, Choice], branches: Mapping[str, Branch | None]):
        self._choices, self._branches = choices, branches

    def outline(self, program: ir.Program, scope: Branch | None) -> ir.Program:
        """`program` runs only when `scope` is taken."""
        groups = {x: group for group in self._groups(program, scope) for x in group.selects}

        def needs(node: ir.Node) -> Sequence[ir.Node]:
            group = groups.get(node)
            return node.inputs if group is None else [group.choice.predicate, *group.operands]

        new: dict[ir.Node, ir.Node] = {}
        roots = [*program.checks, *program.outputs, *program.updates.values()]
        for node in ir.postorder(roots, needs):
            if node not in groups:
                new[node] = node.with_inputs([new[x] for x in node.inputs])
            elif node not in new:
                group = groups[node]
                sides = self._side(group, True), self._side(group, False)
                predicate, *operands = (new[x] for x in needs(node))
                with ir.originating_from(node.origin):
                    results = ir.cond(predicate, *sides, operands)[1]
                new.update(zip(group.selects, results, strict=True))
        return program.mapped(new.__getitem__)

    def _groups(self, program: ir.Program, scope: Branch | None) -> list[_Group]:
        """Selects behind equally many others cannot depend on each other, so they can be joined."""
        depths: dict[ir.Node, int] = {}
        joined: dict[tuple[ir.Node, int], list[ir.Node]] = {}
        for node in program.nodes():
            depths[node] = max((depths[x] for x in node.inputs), default=0)
            if node in self._choices and implies(scope, self._owner(node)):
                depths[node] += 1
                joined.setdefault((self._choices[node].predicate, depths[node]), []).append(node)
        groups = map(self._group, joined.values())
        return [group for group in groups if _saving(group) > _WORTH_A_BRANCH]

    def _group(self, selects: list[ir.Node]) -> _Group:
        choice = self._choices[selects[0]]
        sides: dict[bool, list[ir.Node]] = {}
        operands: dict[ir.Node, None] = {}
        for sense in (True, False):
            condition = choice.side.predicate, sense

            def is_inside(node: ir.Node, condition: object = condition) -> bool:
                if not node.inputs:
                    return node.primitive is not prim.parameter
                if node.primitive is prim.result:  # a loop in a branch not taken makes no trips
                    return False
                owner = self._owner(node)
                return owner is not None and condition in owner.conditions

            reached = ir.postorder(_results(selects, sense), lambda x: x.inputs * is_inside(x))
            sides[sense] = [node for node in reached if is_inside(node)]
            operands.update(dict.fromkeys(node for node in reached if not is_inside(node)))
        return _Group(choice, selects, sides, list(operands))

    def _side(self, group: _Group, sense: bool) -> ir.Program:
        new = {x: ir.parameter("operand", x.shape, x.dtype) for x in group.operands}
        inputs = tuple(new.values())
        for node in group.sides[sense]:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
            if (choice := self._choices.get(node)) and choice.predicate in new:
                self._choices[new[node]] = replace(choice, predicate=new[choice.predicate])
        program = ir.Program(inputs, tuple(new[x] for x in _results(group.selects, sense)))
        return self.outline(program, group.choice.branch(sense))

    def _owner(self, node: ir.Node) -> Branch | None:
        choice = self._choices.get(node)
        return choice.side.parent if choice else self._branches.get(node.origin)


def _results(selects: Sequence[ir.Node], sense: bool) -> list[ir.Node]:
    return [select.inputs[1 if sense else 2] for select in selects]


def _saving(group: _Group) -> int:
    work = sum(work_of(node) for nodes in group.sides.values() for node in nodes)
    return work - 4 * sum(ir.first_value(select.size) for select in group.selects)
