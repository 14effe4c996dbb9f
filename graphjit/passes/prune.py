"""Drops the results of branches and loops that nothing reads, and the operands left unused."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from graphjit.ir import Node, Program, postorder
from graphjit.ir import primitives as prim
from graphjit.passes.rewriting import substitute


def prune_results(program: Program) -> Program:
    nodes = program.nodes()
    live = {*program.checks, *program.outputs, *program.updates.values()}
    results: dict[Node, list[Node]] = defaultdict(list)
    better: dict[Node, Node] = {}
    for node in reversed(nodes):
        if node not in live:
            continue
        if node.primitive is prim.result:
            results[node.inputs[0]].append(node)
        elif node.primitive in (prim.cond, prim.loop):
            wanted = sorted({result.params["index"] for result in results[node]})
            prune = _pruned_cond if node.primitive is prim.cond else _pruned_loop
            better[node], kept = prune(node, wanted)
            for result in results[node]:
                better[result] = replace(
                    result, params={"index": kept.index(result.params["index"])}
                )
        live.update(better.get(node, node).inputs)
    return substitute(program, [node for node in nodes if node in live], better.get)


def _pruned_cond(node: Node, wanted: list[int]) -> tuple[Node, list[int]]:
    branches = [
        prune_results(replace(branch, outputs=tuple(branch.outputs[n] for n in wanted)))
        for branch in node.params["branches"]
    ]
    return _with_used_operands(node, branches, node.inputs[:1], node.inputs[1:]), wanted


def _pruned_loop(node: Node, wanted: list[int]) -> tuple[Node, list[int]]:
    (body,) = node.params["branches"]
    roots = [*body.checks, *(body.state[n] for n in (0, *wanted))]
    needed = set(postorder(roots, lambda x: [body.updates[x]] if x in body.updates else x.inputs))
    kept = [n for n, x in enumerate(body.state) if x in needed]
    updates = {old: new for old, new in body.updates.items() if old in needed}
    pruned = prune_results(replace(body, state=tuple(body.state[n] for n in kept), updates=updates))
    first = tuple(node.inputs[n] for n in kept)
    return _with_used_operands(node, [pruned], first, node.inputs[len(body.state) :]), kept


def _with_used_operands(
    node: Node, branches: list[Program], leading: tuple[Node, ...], operands: tuple[Node, ...]
) -> Node:
    used = {x for branch in branches for x in branch.nodes()}
    kept = [n for n in range(len(operands)) if any(each.inputs[n] in used for each in branches)]
    narrowed = tuple(replace(each, inputs=tuple(each.inputs[n] for n in kept)) for each in branches)
    return replace(
        node, inputs=(*leading, *(operands[n] for n in kept)), params={"branches": narrowed}
    )
