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
from graphjit.passes.rewriting import count_readers, substitute

FEWEST_JOINED = 3


def reshape_products(program: Program) -> Program:
    readers, nodes = count_readers(program), program.nodes()
    partial_sums = {x for node in nodes if _is_sum(node) for x in _own_terms(node, readers)}

    def improved(node: Node) -> Node | None:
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


def _is_sum(node: Node) -> bool:
    return node.primitive is prim.elementwise and node.params["function"] == "add"


def _own_terms(node: Node, readers: Counter[Node]) -> list[Node]:
    """The operands of a sum that nothing else reads."""
    if not _is_sum(node) or node.inputs[0] is node.inputs[1]:
        return []
    return [x for x in node.inputs if readers[x] == 1]


def _join_summed_products(total: Node, readers: Counter[Node]) -> Node | None:
    """A sum of like products is one product over stacked operands, and writes its result once."""
    if not _is_sum(total) or typical(total.size) <= LARGEST_PARTIAL_PRODUCT // 4:
        return None
    own = postorder([total], lambda node: _own_terms(node, readers))
    sums = {node: None for node in own if _is_sum(node)}
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for position, term in enumerate(x for node in sums for x in node.inputs if x not in sums):
        joinable = term.primitive is prim.contract and readers[term] == 1
        kind = (*term.params.values(), *(x.shape for x in term.inputs)) if joinable else position
        groups[kind].append(term)
    if all(len(group) < FEWEST_JOINED for group in groups.values()):
        return None
    terms = [
        x for xs in groups.values() for x in ([_joined(xs)] if len(xs) >= FEWEST_JOINED else xs)
    ]
    return reduce(lambda a, b: ir.apply("add", a, b), terms)


def _joined(products: list[Node]) -> Node:
    params = products[0].params
    # The new axis goes second, so that the rows of the batch stay rows.
    left, right = ((*params[side][:1], "term", *params[side][1:]) for side in ("left", "right"))
    stacks = zip(*(product.inputs for product in products), strict=True)
    a, b = (ir.stack(pieces, min(1, pieces[0].rank)) for pieces in stacks)
    with ir.originating_from(products[0].origin):
        return ir.contract(a, left, b, right, params["output"])
