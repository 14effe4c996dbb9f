"""Steps that compute exactly: elementwise functions, reductions, scans and products."""

import string

from random_graphs.builder import has_axes, has_elements, has_matrices, step
from random_graphs.values import (
    ANY,
    COMPLEX,
    FLOATS,
    INDICES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    WIDE_FLOATS,
    Value,
    converted,
    is_fixed,
    least,
    replaced,
    small,
    tf,
)


def nonzero(x):
    return tf.where_v2(tf.equal(x, 0), tf.ones_like(x) + 1, x)


def divisor(x):
    """Neither 0 nor -1, by which the least integer cannot be divided."""
    return nonzero(small(x)) * 2


UNARY = {
    ANY: [
        tf.identity,
        tf.stop_gradient,
        tf.ones_like,
        tf.zeros_like,
        lambda x: tf.identity_n([x, x])[1],
        lambda x: tf.placeholder_with_default(x, None),
        lambda x: tf.zeros_like(x, optimize=False),
        lambda x: tf.ones_like(x, optimize=False),
    ],
    NUMBERS: [tf.square, lambda x: x * 1 + 0, lambda x: x - x, lambda x: x * 0],
    FLOATS + SIGNED: [tf.negative, tf.abs, tf.sign, tf.nn.relu, tf.nn.relu6],
    FLOATS: [
        lambda x: tf.floor(x / 2),
        lambda x: tf.ceil(x / 4),
        lambda x: tf.round(x / 2),
        lambda x: tf.nn.leaky_relu(x * 2, 0.5),
    ],
    WIDE_FLOATS: [lambda x: tf.rint(x / 2)],
    COMPLEX: [tf.conj, tf.real, tf.imag, tf.negative],
    INTEGERS: [tf.bitwise.invert],
    ("bool",): [tf.logical_not],
}
BINARY = {
    NUMBERS: [tf.add, tf.subtract, tf.multiply, lambda x, y: x + y] * 2,
    INEXACT + INDICES: [tf.squared_difference, lambda x, y: tf.add_n([x * y, x - y, x + y])],
    REALS: [tf.maximum, tf.minimum, lambda x, y: x // divisor(y), lambda x, y: x % divisor(y)],
    INTEGERS: [
        tf.bitwise.bitwise_and,
        tf.bitwise.bitwise_or,
        tf.bitwise.bitwise_xor,
        tf.bitwise.left_shift,
        tf.bitwise.right_shift,
        lambda x, y: tf.truncatediv(x, divisor(y)),
    ],
    WIDE_FLOATS + INDICES: [lambda x, y: tf.truncatemod(x, divisor(y))],
    INDICES: [lambda x, y: tf.pow(x, y % 4)],
    WIDE_FLOATS: [tf.complex, tf.math.multiply_no_nan],
    ("bool",): [tf.logical_and, tf.logical_or, tf.logical_xor],
}
TESTS = {
    ANY: [tf.equal, tf.not_equal],
    REALS: [tf.less, tf.less_equal, tf.greater, tf.greater_equal],
    FLOATS: [lambda x, y, f=f: f(x / y) for f in (tf.is_nan, tf.is_inf, tf.is_finite)],
}
REDUCTIONS = {
    NUMBERS: [tf.reduce_sum] * 2,
    REALS: [tf.reduce_max, tf.reduce_min],
    FLOATS + SIGNED: [lambda x, *rest: tf.reduce_prod(tf.sign(x), *rest)],
    INDICES: [lambda x, *rest: tf.reduce_mean(small(x), *rest), tf.reduce_prod],
    ("bool",): [tf.reduce_any, tf.reduce_all],
}
SCANS = {NUMBERS: [tf.cumsum], FLOATS + SIGNED: [lambda x, *rest: tf.cumprod(tf.sign(x), *rest)]}


@step(weight=5)
def unary(g, x):
    return g.tamed(g.pick_for(x, UNARY)(x.tensor), x.shape)


@step(weight=10)
def binary(g, x):
    operands = [x.tensor, g.partner(x)][:: g.pick([1, -1])]
    return g.tamed(g.pick_for(x, BINARY)(*operands), x.shape)


@step(NUMBERS, has_axes)
def outer_sum(g, x):
    shape = (*x.shape, g.extent())
    if not g.fits(shape):
        return None
    return g.tamed(x.tensor[..., None] + g.like(shape[-1:], x.dtype), shape)


@step(INEXACT + INDICES, has_matrices)
def bias(g, x):
    return g.tamed(tf.nn.bias_add(x.tensor, g.like(x.shape[-1:], x.dtype)), x.shape)


@step(weight=2)
def comparison(g, x):
    return Value(g.pick_for(x, TESTS)(x.tensor, g.partner(x)), x.shape)


@step(weight=2)
def selection(g, x):
    if g.chance(0.5):
        mask = g.pick_for(x, TESTS)(x.tensor, g.partner(x))
        return Value(tf.where_v2(mask, x.tensor, g.partner(x)), x.shape)
    mask = g.like(x.shape[: g.pick([1, 9])], "bool")
    return Value(tf.where(mask, x.tensor, g.like(x.shape, x.dtype)), x.shape)


@step(weight=3)
def cast(g, x):
    return Value(converted(x.tensor, g.pick(ANY)), x.shape)


@step(NUMBERS)
def measurement(g, x):
    shape = tf.shape(x.tensor)
    number = g.pick(
        [
            tf.size(x.tensor),
            tf.rank(x.tensor),
            tf.reduce_sum(shape),
            tf.reduce_prod(tf.broadcast_dynamic_shape(shape, [2] + [1] * x.rank)),
        ]
    )
    return g.tamed(x.tensor + tf.cast(number % 7, x.dtype), x.shape)


@step(NUMBERS, has_axes)
def position(g, x):
    start, stride = g.pick([0, 2]), g.pick([1, 1, 3])
    positions = tf.range(start, start + tf.shape(x.tensor)[-1] * stride, stride)
    return g.tamed(x.tensor + tf.cast(positions % 5, x.dtype), x.shape)


@step(weight=5)
def reduction(g, x):
    axes, keeps = g.axes(x), g.chance(0.4)
    written = [g.either_way(x, axis) for axis in axes]
    reduced = small(g.pick_for(x, REDUCTIONS)(x.tensor, written, keeps))
    if keeps:
        return g.tamed(g.pick_for(x, BINARY)(x.tensor, reduced), x.shape)
    return Value(reduced, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))


@step(REALS, has_elements)
def extreme_position(g, x):
    axis = g.axis(x)
    found = g.pick([tf.argmax, tf.argmin])(x.tensor, axis, output_type=g.pick(INDICES))
    return Value(small(found), replaced(x.shape, axis))


@step(REALS, lambda shape: shape and least(shape[-1]) > 0)
def top_k(g, x):
    k = min(least(x.shape[-1]), g.pick([1, 2, 3, 9]))
    values, positions = tf.nn.top_k(x.tensor, k)
    g.fetch(positions)
    return Value(values, (*x.shape[:-1], k))


@step(("float32",), lambda shape: len(shape) == 2 and least(shape[1]) > 0)
def in_top_k(g, x):
    targets = g.indices(x.shape[:1], x.shape[1])
    return Value(tf.nn.in_top_k(x.tensor, targets, g.pick([1, 2])), x.shape[:1])


@step(NUMBERS, has_axes, weight=2)
def scan(g, x):
    axis = g.either_way(x, g.axis(x))
    return g.tamed(g.pick_for(x, SCANS)(x.tensor, axis, g.chance(0.3), g.chance(0.3)), x.shape)


@step(INEXACT + INDICES, has_matrices, weight=6)
def matmul(g, x):
    flips = g.chance(0.3), g.chance(0.3)
    rows, summed = x.shape[-2:][:: -1 if flips[0] else 1]
    columns = g.pick([g.extent(), g.extent(), rows, summed])
    batch = tuple(1 if g.chance(0.2) else n for n in x.shape[:-2]) if g.chance(0.6) else ()
    right = (*batch, *(summed, columns)[:: -1 if flips[1] else 1])
    shape = (*x.shape[:-2], rows, columns)
    if not (g.fits(right) and g.fits(shape)):
        return None
    keywords = ("adjoint_a", "adjoint_b") if g.chance(0.3) else ("transpose_a", "transpose_b")
    options = dict(zip(keywords, flips, strict=True))
    return g.tamed(tf.matmul(x.tensor, g.like(right, x.dtype), **options), shape)


@step(INEXACT, lambda shape: len(shape) == 2)
def lagged_product(g, x):
    """Both operands lie in one buffer."""
    operands = [x.tensor[1:], x.tensor[:-1]][:: g.pick([1, -1])]
    return g.tamed(tf.matmul(*operands, transpose_a=True), x.shape[1:] * 2)


@step(INEXACT + INDICES, has_axes, weight=2)
def einsum(g, x):
    extents = dict(zip(string.ascii_lowercase, x.shape, strict=False))
    left = list(extents)
    extents["z"] = g.extent()
    right = [label for label in g.rng.permutation(list(extents)) if g.chance(0.6)]
    output = [label for label in g.rng.permutation(sorted({*left, *right})) if g.chance(0.6)]
    other, shape = (tuple(extents[label] for label in labels) for labels in (right, output))
    if not (g.fits(other) and g.fits(shape)):
        return None
    equation = f"{''.join(left)},{''.join(right)}->{''.join(output)}"
    return g.tamed(tf.einsum(equation, x.tensor, g.like(other, x.dtype)), shape)


@step(WIDE_FLOATS, lambda shape: len(shape) == 2 and is_fixed(shape[0]) and shape[0] > 0)
def sparse_product(g, x):
    rows, count = g.pick([1, 3, 17]), g.extent(0.5)
    places = tf.stack([g.indices((count,), n, "int64") for n in (rows, x.shape[0])], 1)
    sparse = tf.SparseTensor(places, g.like((count,), x.dtype), [rows, x.shape[0]])
    return g.tamed(tf.sparse_tensor_dense_matmul(sparse, x.tensor), (rows, x.shape[1]))
