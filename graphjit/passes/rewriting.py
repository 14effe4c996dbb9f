"""Applies rewrite rules to a program, merging equal nodes as it goes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeAlias

from graphjit.ir import Node, Program, originating_from, postorder
from graphjit.ir import primitives as prim
from graphjit.ir.node import Primitive

# States one fact about a node whose inputs are rewritten already. None where it does not apply.
Rule: TypeAlias = Callable[[Node], "Node | None"]

COMMUTATIVE = ("add", "multiply", "equal", "not_equal", "and", "or", "xor")
LARGEST_COMPARED_CONSTANT = 256  # in bytes; larger ones are equal only if they share memory


class Rules:
    """A pass: rules by the primitive that they apply to. They run until none applies."""

    def __init__(self) -> None:
        self._rules: dict[Primitive, list[Rule]] = defaultdict(list)

    def on(self, *primitives: Primitive) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for primitive in primitives:
                self._rules[primitive].append(rule)
            return rule

        return register

    def __call__(self, program: Program) -> Program:
        rewritten: dict[Node, Node] = {}
        known: dict[Hashable, Node] = {}  # `rewritten` keeps the arrays in these keys alive

        def settle(root: Node) -> Node:
            # This recurses only through what a rule returns, not through the program.
            for old in postorder([root], lambda node: () if node in rewritten else node.inputs):
                if old in rewritten:
                    continue
                node = old.with_inputs([rewritten[x] for x in old.inputs])
                key = _identity(node)
                if key not in known:
                    better = self._improved(node)
                    known[key] = inside_branches(self, node) if better is None else settle(better)
                    rewritten[known[key]] = known[key]
                rewritten[old] = known[key]
            return rewritten[root]

        settled = program.mapped(settle)
        checks = (x for x in dict.fromkeys(settled.checks) if x.primitive is not prim.constant)
        updates = {old: new for old, new in settled.updates.items() if new is not old}
        return replace(settled, checks=tuple(checks), updates=updates)

    def _improved(self, node: Node) -> Node | None:
        if rules := self._rules.get(node.primitive):
            with originating_from(node.origin):
                for rule in rules:
                    if (better := rule(node)) is not None and better is not node:
                        return better
        return None


def inside_branches(rewrite: Callable[[Program], Program], node: Node) -> Node:
    old = node.params.get("branches", ())
    new = tuple(map(rewrite, old))
    return node if new == old else replace(node, params={"branches": new})


def substitute(program: Program, nodes: list[Node], rule: Rule) -> Program:
    """Replaces each of `nodes` once, by what `rule` makes of it as it stands in the program."""
    better: dict[Node, Node] = {}
    for node in nodes:
        with originating_from(node.origin):
            if replacement := rule(node):
                better[node] = replacement
    if not better:
        return program
    rebuilt: dict[Node, Node] = {}
    for node in postorder(nodes, lambda node: better.get(node, node).inputs):
        chosen = better.get(node, node)
        rebuilt[node] = chosen.with_inputs([rebuilt[x] for x in chosen.inputs])
    return program.mapped(rebuilt.__getitem__)


def count_readers(program: Program) -> Counter[Node]:
    readers = Counter(x for node in program.nodes() for x in set(node.inputs))
    readers.update([*program.outputs, *program.updates.values()])
    return readers


def _identity(node: Node) -> Hashable:
    """Equal for nodes that must have the same value."""
    if node.primitive is prim.parameter:
        return node
    params: Any = tuple(node.params.values())
    if node.primitive is prim.constant:
        value = node.params["value"]
        small = value.nbytes <= LARGEST_COMPARED_CONSTANT
        params = value.tobytes() if small else (value.ctypes.data, value.strides)
    if node.primitive is prim.check:  # whichever fails, the interpreter finds the first
        return node.primitive, node.inputs[0]
    commutes = node.primitive is prim.elementwise and node.params["function"] in COMMUTATIVE
    inputs = frozenset(node.inputs) if commutes else node.inputs
    return node.primitive, inputs, params, node.dtype, node.shape
