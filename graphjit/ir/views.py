"""Builds the nodes that only move elements. Axes are counted from 0, never from the end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate

from graphjit.ir import primitives as prim
from graphjit.ir.extents import Extent, Shape, equal, equal_shapes, show_shape, size_of
from graphjit.ir.node import Node, ShapeError
from graphjit.ir.primitives import Moves


def view(x: Node, shape: Iterable[Extent], moves: Moves, start: Shape | None = None) -> Node:
    """Element `i` is `x[start + sum(i[axis] * moves[axis])]`, which must lie inside `x`."""
    shape, start = tuple(shape), start or (0,) * x.rank
    if shape == x.shape and start == (0,) * x.rank and moves == _straight(range(x.rank)):
        return x
    return prim.view(shape, x.dtype, x, start=start, moves=moves)


def spread(x: Node, shape: Iterable[Extent], moves: Moves, start: Shape | None = None) -> Node:
    """The adjoint of `view`: zeros of `shape`, plus each element where that view reads it."""
    shape = tuple(shape)
    return prim.spread(shape, x.dtype, x, start=start or (0,) * len(shape), moves=moves)


def transpose(x: Node, permutation: Sequence[int]) -> Node:
    if sorted(permutation) != list(range(x.rank)):
        raise ShapeError(
            f"{list(permutation)} is not an order of the axes of {show_shape(x.shape)}"
        )
    return view(x, (x.shape[axis] for axis in permutation), _straight(permutation))


def strided(x: Node, start: Shape, shape: Shape, steps: Shape | None = None) -> Node:
    """`shape[axis]` elements from `start[axis]` on, `steps[axis]` apart."""
    moves = tuple(((axis, step),) for axis, step in enumerate(steps or (1,) * x.rank))
    return view(x, shape, moves, tuple(start))


def narrow(x: Node, axis: int, start: Extent, length: Extent, step: Extent = 1) -> Node:
    """`strided` along one axis."""
    return strided(
        x,
        replace((0,) * x.rank, axis, start),
        replace(x.shape, axis, length),
        replace((1,) * x.rank, axis, step),
    )


def reverse(x: Node, axes: Iterable[int]) -> Node:
    for axis in axes:
        x = narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def expand(x: Node, shape: Shape, axes: Iterable[int]) -> Node:
    """Repeats `x` along the new `axes` of `shape`: undoes the shape change of a reduction."""
    new, old = set(axes), iter(_straight(range(x.rank)))
    return view(x, shape, tuple(() if axis in new else next(old) for axis in range(len(shape))))


def broadcast_to(x: Node, shape: Iterable[Extent]) -> Node:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    added = len(shape) - x.rank
    if added < 0 or not equal_shapes(broadcast_shapes(x.shape, shape), shape):
        raise ShapeError(f"cannot broadcast {show_shape(x.shape)} to {show_shape(shape)}")
    moves = tuple(
        ((axis, 1),) if extent != 1 and equal(extent, shape[added + axis]) else ()
        for axis, extent in enumerate(x.shape)
    )
    return view(x, shape, ((),) * added + moves)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule. It looks at the value of a symbolic extent only where it must."""
    if shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    common: list[Extent] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(common) - len(shape)):
            if extent == 1:
                continue
            if common[axis] == 1:
                common[axis] = extent
            elif equal(extent, common[axis]):
                common[axis] = extent if isinstance(extent, int) else common[axis]
            elif equal(common[axis], 1):
                common[axis] = extent
            elif not equal(extent, 1):
                raise ShapeError(f"incompatible shapes: {' vs. '.join(map(show_shape, shapes))}")
    return tuple(common)


def reshape(x: Node, shape: Iterable[Extent]) -> Node:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    if not equal(size_of(shape), x.size):
        raise ShapeError(f"cannot reshape {show_shape(x.shape)} to {show_shape(shape)}")
    return prim.reshape(shape, x.dtype, x)


def pad(x: Node, before: Shape, after: Shape, fill: Node) -> Node:
    """Surrounds `x` with the scalar `fill`. No amount is negative."""
    shape = tuple(low + n + high for low, n, high in zip(before, x.shape, after, strict=True))
    return x if shape == x.shape else prim.pad(shape, x.dtype, x, fill, before=tuple(before))


def concat(pieces: Sequence[Node], axis: int) -> Node:
    first = pieces[0]
    for piece in pieces[1:]:
        others = replace(piece.shape, axis, 0), replace(first.shape, axis, 0)
        if piece.rank != first.rank or not equal_shapes(*others):
            shapes = f"{show_shape(first.shape)} and {show_shape(piece.shape)}"
            raise ShapeError(f"cannot join {shapes} along axis {axis}")
    if len(pieces) == 1:
        return first
    *starts, length = 0, *accumulate(piece.shape[axis] for piece in pieces)
    shape = replace(first.shape, axis, length)
    return prim.concat(shape, first.dtype, *pieces, axis=axis, starts=tuple(starts))


def stack(pieces: Sequence[Node], axis: int = 0) -> Node:
    return concat([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in pieces], axis)


def replace(shape: Shape, axis: int, extent: Extent) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _straight(axes: Iterable[int]) -> Moves:
    return tuple(((axis, 1),) for axis in axes)
