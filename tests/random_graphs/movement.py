"""Steps that move elements by a fixed rule: views, joins, pads, blocks and diagonals."""

from random_graphs.builder import has_axes, has_elements, has_matrices, step
from random_graphs.values import (
    INDICES,
    INEXACT,
    NUMBERS,
    WIDE_FLOATS,
    Value,
    each,
    is_fixed,
    least,
    product,
    replaced,
    tf,
    total,
)

COMMON = INEXACT + INDICES


def random_slice(g):
    start, stop = g.pick([None, None, 1, 2, -3]), g.pick([None, None, None, -1, 6])
    return slice(start, stop, g.pick([1, 1, 1, 2, -1, -3]))


def sliced(extent, part):
    return each(lambda n: len(range(n)[part]), extent)


@step(weight=3)
def transpose(g, x):
    order = g.rng.permutation(x.rank).tolist()
    moved = tf.transpose(x.tensor, order, conjugate=g.chance(0.3)) if order else x.tensor
    return Value(moved, tuple(x.shape[axis] for axis in order))


@step(needs=has_axes, weight=4)
def subscript(g, x):
    """Taking a row fails in a run whose None dimension is 0."""
    parts, shape = [], []
    for extent in x.shape:
        if g.chance(0.1):
            parts.append(None)
            shape.append(1)
        if extent != 0 and g.chance(0.15):
            parts.append(g.pick([0, -1]) if g.chance(0.6) else g.indices((), extent, "int32"))
        else:
            parts.append(random_slice(g) if g.chance(0.5) else slice(None))
            shape.append(sliced(extent, parts[-1]))
    return Value(x.tensor[tuple(parts)], tuple(shape))


@step(needs=has_axes)
def block(g, x):
    starts = [each(min, extent, g.pick([0, 1, 2])) for extent in x.shape]
    rests = [each(int.__sub__, *pair) for pair in zip(x.shape, starts, strict=True)]
    shape = tuple(each(min, rest, g.pick([1, 3, 9999])) for rest in rests)
    sizes = [-1 if n == rest else g.size(n) for n, rest in zip(shape, rests, strict=True)]
    return Value(tf.slice(x.tensor, g.sizes(starts), sizes), shape)


@step(needs=has_axes)
def reverse(g, x):
    return Value(tf.reverse(x.tensor, tf.constant(g.axes(x), tf.int32)), x.shape)


@step(COMMON, has_axes)
def roll(g, x):
    shift = g.pick([1, -2, 19]) if g.chance(0.6) else g.indices((), 9, "int32")
    return Value(tf.roll(x.tensor, shift, g.either_way(x, g.axis(x))), x.shape)


@step(weight=3)
def reshape(g, x):
    cut = int(g.rng.integers(x.rank + 1))
    before, after = x.shape[:cut], x.shape[cut:]
    if g.chance(0.2):
        return Value(tf.reshape(x.tensor, [-1]), (product(*x.shape),))
    if g.chance(0.2):
        return Value(tf.reshape(x.tensor, tf.reverse(tf.shape(x.tensor), [0])), x.shape[::-1])
    shape = g.pick([(product(*before), *after), (*before, product(*after)), (*after, *before)])
    return Value(tf.reshape(x.tensor, g.sizes(shape)), shape)


@step()
def unit_axis(g, x):
    if 1 in x.shape and g.chance(0.7):
        axis = x.shape.index(1)
        return Value(tf.squeeze(x.tensor, [g.either_way(x, axis)]), replaced(x.shape, axis))
    axis = int(g.rng.integers(x.rank + 1))
    return Value(tf.expand_dims(x.tensor, axis), (*x.shape[:axis], 1, *x.shape[axis:]))


@step(needs=lambda shape: len(shape) < 5)
def broadcast(g, x):
    shape = (g.extent(0.5), *(g.extent() if n == 1 else n for n in x.shape))
    if not x.rank and g.chance(0.5):
        return Value(tf.fill(g.sizes(shape), x.tensor), shape)
    return Value(tf.broadcast_to(x.tensor, g.sizes(shape)), shape)


@step((*COMMON, "bool", "int8", "uint8"), has_axes)
def tile(g, x):
    counts = [g.pick([1, 1, 1, 2, 3, 0]) for _ in x.shape]
    return Value(tf.tile(x.tensor, g.sizes(counts)), tuple(map(product, x.shape, counts)))


@step(NUMBERS, has_axes, weight=3)
def pad(g, x):
    mode = g.pick(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"])
    if least(*x.shape) == 0 or x.rank > 5:
        mode = "CONSTANT"
    limits = [2 if mode == "CONSTANT" else least(n) - (mode == "REFLECT") for n in x.shape]
    amounts = [[min(limit, g.pick([0, 0, 1, 2])) for _ in range(2)] for limit in limits]
    shape = tuple(total(extent, *pair) for extent, pair in zip(x.shape, amounts, strict=True))
    fill = g.pick([0, 2, g.like((), x.dtype)]) if mode == "CONSTANT" and g.chance(0.5) else 0
    return Value(tf.pad(x.tensor, amounts, mode, constant_values=fill), shape)


@step(needs=has_axes, weight=3)
def concat(g, x):
    axis = g.axis(x)
    lengths = [g.pick([x.shape[axis], g.extent()]) for _ in range(g.pick([1, 1, 2]))]
    shape = replaced(x.shape, axis, total(x.shape[axis], *lengths))
    if not g.fits(shape):
        return None
    pieces = [x.tensor, *(g.like(replaced(x.shape, axis, n), x.dtype) for n in lengths)]
    return Value(tf.concat(pieces[:: g.pick([1, -1])], g.either_way(x, axis)), shape)


@step(needs=has_axes)
def splice(g, x):
    """Keeps the shape, so that it can be assigned to a variable that it reads."""
    axis, cut = g.axis(x), g.pick([1, 2, -1])
    before, other = [slice(None)] * axis, g.like(x.shape, x.dtype)
    pieces = [x.tensor[(*before, slice(cut))], other[(*before, slice(cut, None))]]
    return Value(tf.concat(pieces[:: g.pick([1, -1])], axis), x.shape)


@step()
def stack(g, x):
    pieces = [x.tensor, *(g.like(x.shape, x.dtype) for _ in range(g.pick([0, 1, 2])))]
    axis = int(g.rng.integers(x.rank + 1))
    return Value(tf.stack(pieces, axis), (*x.shape[:axis], len(pieces), *x.shape[axis:]))


@step(needs=has_axes, weight=2)
def split(g, x):
    extent = x.shape[axis := g.axis(x)]
    if extent in (1, 2, 3) and g.chance(0.6):
        pieces, shape = tf.unstack(x.tensor, extent, axis), replaced(x.shape, axis)
    elif each(lambda n: n % 2, extent) == 0:
        pieces = tf.split(x.tensor, 2, axis)
        shape = replaced(x.shape, axis, each(lambda n: n // 2, extent))
    else:
        first = min(least(extent), 2)
        pieces = tf.split(x.tensor, [first, -1], axis)
        shape = replaced(x.shape, axis, total(extent, -first))
    if g.chance(0.5):
        g.fetch(pieces[0])
    return Value(pieces[-1], shape)


@step(NUMBERS, lambda shape: len(shape) == 4 and has_elements(shape[1:]))
def depth_blocks(g, x):
    batch, height, width, depth = x.shape
    shape = (batch, product(height, 2), product(width, 2), depth)
    spread = tf.depth_to_space(tf.concat([x.tensor, g.like(x.shape, x.dtype)] * 2, 3), 2)
    if g.chance(0.5):
        return Value(spread, shape)
    return Value(tf.space_to_depth(spread[:, ::-1], 2), replaced(x.shape, 3, product(depth, 4)))


@step(WIDE_FLOATS + INDICES, lambda shape: len(shape) > 1 and is_fixed(shape[1]) and shape[1] > 0)
def batch_blocks(g, x):
    size, before = g.pick([2, 3]), g.pick([0, 1])
    after = -(x.shape[1] + before) % size
    blocks = tf.space_to_batch_nd(x.tensor, [size], [[before, after]])
    if g.chance(0.5):
        return Value(tf.batch_to_space_nd(blocks[::-1], [size], [[after, before]]), x.shape)
    length = (x.shape[1] + before + after) // size
    return Value(blocks, (product(x.shape[0], size), length, *x.shape[2:]))


@step(needs=has_matrices)
def band(g, x):
    below, above = (min(g.pick([-1, 0, 1]), least(n)) for n in x.shape[-2:])
    return Value(tf.linalg.band_part(x.tensor, below, above), x.shape)


@step(needs=lambda shape: len(shape) > 1 and has_elements(shape[-2:]))
def matrix_diagonal(g, x):
    offset = g.pick([0, 0, min(1, least(x.shape[-1]) - 1), max(-1, 1 - least(x.shape[-2]))])
    length = each(lambda m, n: min(m + min(offset, 0), n - max(offset, 0)), *x.shape[-2:])
    shape = (*x.shape[:-2], length)
    if g.chance(0.5):
        return Value(tf.linalg.set_diag(x.tensor, g.like(shape, x.dtype), k=offset), x.shape)
    return Value(tf.linalg.diag_part(x.tensor, k=offset, padding_value=zero_of(x)), shape)


@step(WIDE_FLOATS + INDICES, has_axes)
def diagonal_matrix(g, x):
    if x.rank > 2 or g.chance(0.5):
        return Value(tf.linalg.diag(x.tensor), (*x.shape, x.shape[-1]))
    if not g.fits(x.shape * 2):
        return None
    if g.chance(0.5):
        return Value(tf.diag(x.tensor), x.shape * 2)
    return g.tamed(tf.diag_part(g.like(x.shape * 2, x.dtype) + x.tensor), x.shape)


def zero_of(x):
    return tf.zeros((), x.dtype)
