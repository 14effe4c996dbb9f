"""Rewrites of contractions that have one reader, such as those of an unrolled loop."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import reduce

from graphjit import ir
from graphjit.ir import Node, Program, postorder
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.passes.contraction import LARGEST_PARTIAL_PRODUCT
from graphjit.passes.rewriting import count_readers, inside_branches, substitute

FEWEST_LARGE_TERMS, FEWEST_SMALL_TERMS = 3, 8  # that repay the stacking


def reshape_products(program: Program) -> Program:
    readers, nodes = count_readers(program), program.nodes()
    partial_sums = {x for node in nodes for x in _own_terms(node, readers)}

    def improved(node: Node) -> Node | None:
        if (changed := inside_branches(reshape_products, node)) is not node:
            return changed
        if node.primitive is prim.view and readers[node.inputs[0]] == 1:
            return _compute_only_the_slice(node)
        return _join_summed_products(node, readers) if node not in partial_sums else None

    return substitute(program, nodes, improved)


def _compute_only_the_slice(view: Node) -> Node | None:
    product = view.inputs[0]
    straight = all(move in ((), ((axis, 1),)) for axis, move in enumerate(view.params["moves"]))
    stays = all(move or n == 1 for n, move in zip(view.shape, view.params["moves"], strict=True))
    if not (
        product.primitive is prim.contract and view.rank == product.rank and straight and stays
    ):
        return None
    operands = []
    for x, labels in zip(
        product.inputs, (product.params["left"], product.params["right"]), strict=True
    ):
        for axis, label in enumerate(labels):
            if label < view.rank:
                x = ir.narrow(x, axis, view.params["start"][label], view.shape[label])
        operands.append(x)
    return prim.contract(view.shape, view.dtype, *operands, **product.params)


def _own_terms(node: Node, readers: Counter[Node]) -> list[Node]:
    """The operands of a sum that nothing else reads."""
    if not ir.applies(node, "add") or node.inputs[0] is node.inputs[1]:
        return []
    return [x for x in node.inputs if readers[x] == 1]


def _join_summed_products(total: Node, readers: Counter[Node]) -> Node | None:
    """A sum of like products is one product over stacked operands, and writes its result once.

    So is a sum of like reductions, which finds the stack made already if it is a bias's gradient.
    """
    if not ir.applies(total, "add"):
        return None
    own = postorder([total], lambda node: _own_terms(node, readers))
    sums = {node: None for node in own if ir.applies(node, "add")}
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for position, term in enumerate(x for node in sums for x in node.inputs if x not in sums):
        adds = term.primitive is prim.reduce and term.params["function"] == "add"
        joinable = readers[term] == 1 and (adds or term.primitive is prim.contract)
        kind = (*term.params.values(), *(x.shape for x in term.inputs)) if joinable else position
        groups[kind].append(term)
    large = typical(total.size) > LARGEST_PARTIAL_PRODUCT
    fewest = FEWEST_LARGE_TERMS if large else FEWEST_SMALL_TERMS
    if all(len(group) < fewest for group in groups.values()):
        return None
    terms = [x for xs in groups.values() for x in ([_joined(xs)] if len(xs) >= fewest else xs)]
    return reduce(lambda a, b: ir.apply("add", a, b), terms)


def _joined(terms: list[Node]) -> Node:
    params = terms[0].params
    # The new axis goes second, so that the rows of the batch stay rows.
    operands = zip(*(term.inputs for term in terms), strict=True)
    stacks = [ir.stack(pieces, 1) for pieces in operands]
    with ir.originating_from(terms[0].origin):
        if terms[0].primitive is prim.reduce:
            return ir.reduce("add", stacks[0], [1, *(n + (n > 0) for n in params["axes"])])
        left, right = ((params[side][0], "term", *params[side][1:]) for side in ("left", "right"))
        return ir.contract(stacks[0], left, stacks[1], right, params["output"])
