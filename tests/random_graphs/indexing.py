"""Steps that move elements by indices: gathers, scatters and segments.

An index into a dimension that is 0 in some run makes that run fail.
"""

import numpy as np

from random_graphs.builder import has_axes, has_matrices, outer_step, step
from random_graphs.values import (
    INDICES,
    INEXACT,
    NUMBERS,
    REALS,
    RUNS,
    WIDE_FLOATS,
    Value,
    each,
    in_run,
    replaced,
    small,
    tf,
    total,
)

SEGMENTS = {
    NUMBERS: [tf.unsorted_segment_sum] * 2,
    REALS: [tf.unsorted_segment_max, tf.unsorted_segment_min],
    WIDE_FLOATS + INDICES: [lambda x, *rest: tf.unsorted_segment_prod(tf.sign(x), *rest)],
}
SCATTERS = {
    NUMBERS: [tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub],
    WIDE_FLOATS + INDICES: [tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min],
}


def has_rows(shape):
    return len(shape) > 0 and 0 not in shape


def index_shape(g):
    return g.pick([(), (5,), (g.extent(0.7),), (2, 3)])


def places(g, x):
    """Indices into the first axes of `x`, and the shape of what they pick."""
    shape, depth = index_shape(g) or (1,), g.axis(x) + 1
    columns = [g.indices(shape, extent, "int32") for extent in x.shape[:depth]]
    return tf.stack(columns, -1), (*shape, *x.shape[depth:])


def permutation(g, extent):
    arrays = [g.rng.permutation(in_run(extent, run)).astype(np.int32) for run in range(RUNS)]
    return g.fed(arrays, (extent,))


@step(needs=has_rows, weight=3)
def gather(g, x):
    axis, shape = g.axis(x), index_shape(g)
    batch = g.pick([0, 0, min(axis, 1), axis])
    indices = g.indices((*x.shape[:batch], *shape), x.shape[axis])
    picked = tf.gather(x.tensor, indices, axis=axis, batch_dims=batch)
    return Value(picked, replaced(x.shape, axis, *shape))


@step(needs=has_rows)
def gather_nd(g, x):
    indices, shape = places(g, x)
    return Value(tf.gather_nd(x.tensor, indices), shape)


@step(needs=has_axes)
def shuffle(g, x):
    return Value(tf.gather(x.tensor, tf.invert_permutation(permutation(g, x.shape[0]))), x.shape)


@step(NUMBERS, has_rows, weight=2)
def scatter(g, x):
    indices, shape = places(g, x)
    if not g.fits(shape):
        return None
    updates = g.like(shape, x.dtype)
    if g.chance(0.25):
        return g.tamed(x.tensor + tf.scatter_nd(indices, updates, g.sizes(x.shape)), x.shape)
    return g.tamed(g.pick_for(x, SCATTERS)(x.tensor, indices, updates), x.shape)


@step(NUMBERS, has_axes, weight=2)
def segments(g, x):
    """A negative id drops its row."""
    count, depth = each(max, g.extent(), 1), g.pick([1, 1, x.rank])
    ids = g.indices(x.shape[:depth], total(count, 1)) - 1
    folded = g.pick_for(x, SEGMENTS)(x.tensor, ids, g.size(count))
    return Value(small(folded), (count, *x.shape[depth:]))


@step(INDICES)
def one_hot(g, x):
    depth, axis = g.extent(), int(g.rng.integers(x.rank + 1))
    dtype = g.pick(WIDE_FLOATS + INDICES)
    hot = tf.one_hot(x.tensor, g.size(depth), g.like((), dtype), g.like((), dtype), axis)
    return Value(hot, (*x.shape[:axis], depth, *x.shape[axis:]))


@step(INDICES)
def unravel(g, x):
    flat = tf.reshape(x.tensor % 6, [-1])
    digits = tf.unravel_index(flat, tf.constant([2, 3], x.dtype))
    return Value(tf.reshape(digits, g.sizes((2, *x.shape))), (2, *x.shape))


@step((*INEXACT, *INDICES, "bool"), lambda shape: has_matrices(shape) and len(shape) < 6)
def reverse_sequence(g, x):
    batch, time = g.rng.permutation(x.rank)[:2].tolist()
    lengths = g.indices((x.shape[batch],), total(x.shape[time], 1))
    return Value(tf.reverse_sequence(x.tensor, lengths, time, batch), x.shape)


@step(REALS, lambda shape: len(shape) == 1)
def sparse_to_dense(g, x):
    shape = (total(x.shape[0], 2),)
    indices, default = permutation(g, x.shape[0])[:, None] + 1, g.like((), x.dtype)
    dense = tf.sparse_to_dense(indices, g.sizes(shape), x.tensor, default, validate_indices=False)
    return Value(dense, shape)


@outer_step(WIDE_FLOATS + INDICES, has_rows, weight=3)
def on_the_host(g, x):
    """Splits the step into stages. Only when they run is the size of the middle one known."""
    if g.chance(0.3):
        return Value(tf.sort(x.tensor, g.axis(x)), x.shape)
    kept = tf.where(g.like(x.shape[:1], "bool"))
    rows = small(tf.gather_nd(x.tensor, kept) + 1)
    return Value(tf.tensor_scatter_nd_update(x.tensor, kept, rows), x.shape)
