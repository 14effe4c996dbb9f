"""Builds the nodes that compute. Each builder checks that its operands fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from graphjit.ir import primitives as prim
from graphjit.ir.exchanges import Prepare
from graphjit.ir.extents import Extent, Symbolic, equal, equal_shapes, first_value, show_shape
from graphjit.ir.functions import FUNCTIONS
from graphjit.ir.node import Node, Program, ShapeError
from graphjit.ir.views import broadcast_shapes, broadcast_to


def parameter(name: str, shape: Iterable[Extent], dtype: Any) -> Node:
    return prim.parameter(shape, dtype, name=name)


def constant(value: Any, dtype: Any = None) -> Node:
    """An array (shared, not copied: nobody may write to it), a number or an extent."""
    if isinstance(value, Symbolic):
        return cast(prim.extent((), np.int64, value=value), dtype or np.int64)
    value = np.asarray(value, dtype)
    return prim.constant(value.shape, value.dtype, value=value)


def full(shape: Iterable[Extent], value: Any, dtype: Any) -> Node:
    return broadcast_to(constant(value, dtype), shape)


def iota(length: Extent, dtype: Any = np.int32) -> Node:
    """0, 1, ... as integers."""
    return prim.iota((length,), dtype)


def apply(function: str, *operands: Any) -> Node:
    """A scalar function over broadcast operands. Numbers take the dtype of the last node."""
    values = operands[1:] if function == "select" else operands
    dtype = [x.dtype for x in values if isinstance(x, Node)][-1]
    nodes = [x if isinstance(x, Node) else constant(x, dtype) for x in operands]
    if function != "philox" and any(x.dtype != dtype for x in nodes[-len(values) :]):
        raise TypeError(f"{function} takes operands of one dtype, not {nodes}")
    shape = broadcast_shapes(*(x.shape for x in nodes))
    rule = FUNCTIONS[function].result
    inputs = (broadcast_to(x, shape) for x in nodes)
    return prim.elementwise(shape, rule(dtype) if rule else dtype, *inputs, function=function)


def applies(node: Node, function: str) -> bool:
    return node.primitive is prim.elementwise and node.params["function"] == function


def cast(x: Node, dtype: Any) -> Node:
    return x if x.dtype == dtype else prim.elementwise(x.shape, dtype, x, function="cast")


def bitcast(x: Node, dtype: Any) -> Node:
    """The same bits as another dtype of the same width."""
    return x if x.dtype == dtype else prim.elementwise(x.shape, dtype, x, function="bitcast")


def reduce(function: str, x: Node, axes: Iterable[int]) -> Node:
    """Folds `axes` away with add, multiply, maximum, minimum, and or or."""
    axes = tuple(sorted(set(axes)))
    shape = (extent for axis, extent in enumerate(x.shape) if axis not in axes)
    return prim.reduce(shape, x.dtype, x, function=function, axes=axes) if axes else x


def scan(function: str, x: Node, axis: int) -> Node:
    return prim.scan(x.shape, x.dtype, x, function=function, axis=axis)


def contract(
    a: Node,
    left: Sequence[Hashable],
    b: Node,
    right: Sequence[Hashable],
    output: Sequence[Hashable],
) -> Node:
    """An einsum, such as `contract(a, "mk", b, "kn", "mn")`. No operand repeats a label."""
    extents: dict[Hashable, Extent] = {}
    for label, extent in zip([*left, *right], a.shape + b.shape, strict=True):
        if not equal(extents.setdefault(label, extent), extent):
            raise ShapeError(
                f"cannot multiply {show_shape(a.shape)} by {show_shape(b.shape)}: "
                f"{first_value(extents[label])} != {first_value(extent)}"
            )
    number = {label: n for n, label in enumerate(dict.fromkeys([*output, *extents]))}.__getitem__
    labels = {"left": left, "right": right, "output": output}
    numbered = {side: tuple(map(number, names)) for side, names in labels.items()}
    return prim.contract((extents[label] for label in output), a.dtype, a, b, **numbered)


def gather(x: Node, *indices: Node) -> Node:
    """`x[indices]` on the leading axes, with broadcast indices. Out of range reads zeros."""
    shape = broadcast_shapes(*(index.shape for index in indices))
    indices = tuple(broadcast_to(index, shape) for index in indices)
    return prim.gather(shape + x.shape[len(indices) :], x.dtype, x, *indices)


def scatter(function: str | None, x: Node, updates: Node, *indices: Node) -> Node:
    """`x` with `updates` folded into `x[indices]`, or replacing it. Out of range is skipped."""
    shape = broadcast_shapes(*(index.shape for index in indices))
    indices = tuple(broadcast_to(index, shape) for index in indices)
    updates = broadcast_to(updates, shape + x.shape[len(indices) :])
    return prim.scatter(x.shape, x.dtype, x, updates, *indices, function=function)


def check(ok: Node, error: Callable[..., Exception], *details: Node) -> Node:
    """For `Program.checks`: raises `error(ok, *details)`, given arrays, unless all of `ok` holds.

    Compiled code only notices the failure. The interpreter then runs the program again to raise
    it, so `details` cost nothing in a good run.
    """
    return prim.check((), np.bool_, ok, *details, error=error)


def collective(
    prepare: Prepare, pieces: Sequence[Node], cuts: Sequence[int] = ()
) -> tuple[Node, list[Node]]:
    """Exchanges `pieces`, of one dtype, with other processes. Gives the exchange and its results.

    It belongs in `Program.checks`, after the real ones, and never inside a branch or a loop.
    Collectives then run in that order, and only once every check has passed.
    `cuts` divide the pieces into parts, each of which travels while the next is computed.
    """
    parts = tuple(starmap(range, pairwise([0, *cuts, len(pieces)])))
    node = prim.collective((), np.bool_, *pieces, prepare=prepare, parts=parts)
    return node, [prim.result(x.shape, x.dtype, node, index=n) for n, x in enumerate(pieces)]


def cond(
    predicate: Node, if_true: Program, if_false: Program, operands: Sequence[Node]
) -> tuple[Node, list[Node]]:
    """Runs one of two stateless programs on `operands`. Gives the branch and its results.

    A branch whose programs have checks belongs in the enclosing program's checks.
    """
    for a, b in zip(if_true.outputs, if_false.outputs, strict=True):
        if not equal_shapes(a.shape, b.shape):
            raise ShapeError(f"the branches give {show_shape(a.shape)} and {show_shape(b.shape)}")
    branch = prim.cond((), np.bool_, predicate, *operands, branches=(if_true, if_false))
    outputs = enumerate(if_true.outputs)
    return branch, [prim.result(x.shape, x.dtype, branch, index=index) for index, x in outputs]


def loop(body: Program, first: Sequence[Node], operands: Sequence[Node]) -> tuple[Node, list[Node]]:
    """Runs `body` on `operands` while `body.state[0]` is true. Gives the loop and its last state.

    The body has no outputs. A loop whose body has checks belongs in the enclosing checks.
    """
    for old, new in [*zip(body.state, first, strict=True), *body.updates.items()]:
        if not equal_shapes(old.shape, new.shape):
            raise ShapeError(f"a loop turns {show_shape(old.shape)} into {show_shape(new.shape)}")
    node = prim.loop((), np.bool_, *first, *operands, branches=(body,))
    return node, [prim.result(x.shape, x.dtype, node, index=n) for n, x in enumerate(body.state)]
