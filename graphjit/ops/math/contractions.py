"""Sums of products over labelled axes."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from graphjit import ir
from graphjit.graph.dtypes import NUMBERS
from graphjit.graph.shapes import Size, Sizes, broadcast_sizes, merge_size
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.primitives import Moves
from graphjit.ops.axes import spliced, without
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.math.tables import conjugated

__all__ = ["einsum"]

# A letter; or, for an axis under "...", its place from the last such axis, which is -1.
Label: TypeAlias = str | int
_SUBSCRIPT = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_TYPICAL_SIZE = 64  # stands for an unknown size when the order of the products is chosen


def _subscripts(equation: str) -> list[str]:
    """One for each operand, then the output's."""
    return equation.replace("->", ",").split(",")


def _labels(subscript: str, rank: int) -> list[Label]:
    before, ellipsis, after = subscript.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ir.ShapeError(f"the subscript '{subscript}' does not fit rank {rank}")
    return [*before, *range(-hidden, 0), *after]


def _output_labels(subscript: str, known: Sequence[Label]) -> list[Label]:
    hidden = sum(isinstance(label, int) for label in known)
    if hidden and "..." not in subscript:
        raise ir.ShapeError(f"the output '{subscript}' needs a '...', as the operands have")
    return _labels(subscript, len(subscript.replace("...", "")) + hidden)


def einsum_shape(*operands: Tensor, equation: str) -> Sizes:
    *subscripts, output = _subscripts(equation)
    sizes: dict[Label, Size] = {}
    for x, subscript in zip(operands, subscripts, strict=True):
        if x.sizes is None:
            if "..." in subscript:
                return None if "..." in output else (None,) * len(output)
            continue
        for label, size in zip(_labels(subscript, len(x.sizes)), x.sizes, strict=True):
            if isinstance(label, str):
                sizes[label] = merge_size(sizes.get(label), size)
            else:
                (sizes[label],) = broadcast_sizes((sizes.get(label, 1),), (size,)) or ()
    return tuple(map(sizes.get, _output_labels(output, list(sizes))))


class _Axes:
    """The extent of every label in one product."""

    def __init__(self, operands: Sequence[ir.Node], subscripts: Sequence[str]) -> None:
        self.extents: dict[Label, ir.Extent] = {}
        for x, subscript in zip(operands, subscripts, strict=False):
            for label, extent in zip(_labels(subscript, x.rank), x.shape, strict=True):
                known = self.extents.setdefault(label, extent)
                if isinstance(label, int):
                    (self.extents[label],) = ir.broadcast_shapes((known,), (extent,))
                elif not ir.equal(known, extent):
                    shapes = " by ".join(ir.show_shape(each.shape) for each in operands)
                    clash = f"{ir.first_value(known)} != {ir.first_value(extent)}"
                    raise ir.ShapeError(f"cannot multiply {shapes}: {clash}")

    def shape(self, labels: Sequence[Label]) -> ir.Shape:
        return tuple(self.extents[label] for label in labels)

    def of(self, shape: ir.Shape, subscript: str) -> tuple[list[Label], Moves]:
        """The view with an axis for each label: a diagonal if it repeats, none if it broadcasts."""
        moves: dict[Label, tuple[tuple[int, ir.Extent], ...]] = {}
        for axis, label in enumerate(_labels(subscript, len(shape))):
            if ir.equal(shape[axis], self.extents[label]):
                moves[label] = (*moves.get(label, ()), (axis, 1))
        return list(moves), tuple(moves.values())

    def product(
        self, operands: Sequence[ir.Node], subscripts: Sequence[str], output: list[Label]
    ) -> ir.Node:
        """The sum of products, repeated along any label of `output` that no operand has."""
        views = [self.of(x.shape, text) for x, text in zip(operands, subscripts, strict=False)]
        uses = [*output, *(label for labels, _ in views for label in labels)]
        factors: list[Any] = []
        for x, (labels, moves) in zip(operands, views, strict=True):
            alone = [axis for axis, label in enumerate(labels) if uses.count(label) == 1]
            factors += [ir.reduce("add", ir.view(x, self.shape(labels), moves), alone)]
            factors += [without(labels, alone)]
        present = [label for label in output if uses.count(label) > 1]
        if len(operands) == 1:
            result = ir.transpose(factors[0], [factors[1].index(label) for label in present])
        else:
            result = ir.contract(factors[0], factors[1], factors[2], factors[3], present)
        missing = [axis for axis, label in enumerate(output) if label not in present]
        return ir.expand(result, self.shape(output), missing)

    def placed(
        self, operands: Sequence[ir.Node], subscripts: Sequence[str], shape: ir.Shape
    ) -> ir.Node:
        """The product as an array of `shape`, which the last subscript describes."""
        labels, moves = self.of(shape, subscripts[-1])
        result = self.product(operands, subscripts, labels)
        if any(len(move) > 1 for move in moves):
            return ir.spread(result, shape, moves)
        return ir.expand(result, shape, without(range(len(shape)), [move[0][0] for move in moves]))


def lower_einsum(ctx: Context, *operands: ir.Node, equation: str) -> ir.Node:
    subscripts = _subscripts(equation)
    axes = _Axes(operands, subscripts)
    return axes.product(operands, subscripts, _output_labels(subscripts[-1], list(axes.extents)))


def _lower_einsum_like(ctx: Context, *inputs: ir.Node, equation: str) -> ir.Node:
    subscripts = _subscripts(equation)
    return _Axes(inputs, subscripts).placed(inputs[:-1], subscripts, inputs[-1].shape)


def einsum_gradients(operands: Sequence[Tensor], grad: Tensor, equation: str) -> list[Tensor]:
    """The gradient of an operand is the same sum, with it and the output changing places."""
    *subscripts, output = _subscripts(equation)
    factors = [conjugated(x) for x in operands]
    return [
        EinsumLike(
            *spliced(factors, index, grad),
            x,
            equation=f"{','.join(spliced(subscripts, index, output))}->{subscripts[index]}",
        )
        for index, x in enumerate(operands)
    ]


def _like_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return einsum_gradients(op.inputs[:-1], grad, **op.attrs)


Einsum = OpDef(  # of one operand or two
    "Einsum",
    inputs={"*inputs": "T"},
    dtypes={"T": NUMBERS},
    shape=einsum_shape,
    lower=lower_einsum,
    gradient=lambda op, grad: einsum_gradients(op.inputs, grad, **op.attrs),
)
EinsumLike = OpDef(  # sums or repeats whatever it takes to have the shape of `like`
    "EinsumLike",
    inputs={"*inputs": "T", "like": "T"},
    shape=lambda *inputs, equation: inputs[-1].sizes,
    lower=_lower_einsum_like,
    gradient=_like_gradient,
)


@composite("einsum")
def einsum(
    equation: str, *inputs: Any, name: str | None = None, optimize: Any = "greedy"
) -> Tensor:
    """A product in Einstein's notation, such as "ij,jk->ik".

    Three or more operands are multiplied in pairs, the smallest result first, whatever
    `optimize` says.
    """
    subscripts, output = _parse(equation, len(inputs))
    terms = [(convert_to_tensor(x), text) for x, text in zip(inputs, subscripts, strict=True)]
    while len(terms) > 2:
        sizes = _letter_sizes(terms)
        results = {
            pair: _kept(terms, pair, output)
            for pair in itertools.combinations(range(len(terms)), 2)
        }
        pair = min(results, key=lambda pair: math.prod(sizes.get(c, 1) for c in results[pair]))
        product = _multiply([terms[index] for index in pair], results[pair])
        terms = [*without(terms, pair), (product, results[pair])]
    return _multiply(terms, output)


def _parse(equation: str, count: int) -> tuple[list[str], str]:
    left, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = left.split(",")
    if not arrow:
        once = sorted(c for c in left if c.isalpha() and left.count(c) == 1)
        output = ("..." if "..." in left else "") + "".join(once)
    if not all(map(_SUBSCRIPT.fullmatch, [*subscripts, output])):
        raise ValueError(f"{equation!r} is not an einsum equation")
    if len(subscripts) != count:
        raise ValueError(f"{equation!r} needs {len(subscripts)} operands, but got {count}")
    if any(output.count(c) > 1 for c in output if c.isalpha()):
        raise ValueError(f"{equation!r} has a letter twice in its output")
    if unknown := set(output) - set(left) - {"."}:
        raise ValueError(f"{equation!r} has {sorted(unknown)} in its output, but in no operand")
    return subscripts, output


def _multiply(terms: Sequence[tuple[Tensor, str]], output: str) -> Tensor:
    operands, subscripts = zip(*terms, strict=True)
    return Einsum(*operands, equation=f"{','.join(subscripts)}->{output}")


def _kept(terms: Sequence[tuple[Tensor, str]], pair: Sequence[int], output: str) -> str:
    """The subscript of the product of a pair: what the other terms or the output still need."""
    own = "".join(terms[index][1] for index in pair)
    needed = output + "".join(text for _, text in without(terms, pair))
    letters = dict.fromkeys(c for c in own if c.isalpha() and c in needed)
    return ("..." if "..." in own else "") + "".join(letters)


def _letter_sizes(terms: Sequence[tuple[Tensor, str]]) -> dict[Label, int]:
    sizes: dict[Label, int] = {c: _TYPICAL_SIZE for _, text in terms for c in text if c.isalpha()}
    for x, text in terms:
        if x.sizes is not None:
            pairs = zip(_labels(text, len(x.sizes)), x.sizes, strict=True)
            sizes.update({label: size for label, size in pairs if size is not None})
    return sizes
