"""Elementwise math, reductions, products, norms and order."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, inf, nan, tol

EDGES = f32([-inf, -2.5, -1, -0.0, 0, 0.5, 1, 30, inf, nan])


def _each(module, names, *inputs):
    return {name: getattr(module, name)(*inputs) for name in names.split()}


def functions_at_the_edges(tf):
    names = "sign rsqrt asinh acosh atanh log_sigmoid digamma erfinv ndtri bessel_i0e bessel_i1e"
    return fed(tf, lambda x: _each(tf.math, names, x), EDGES)


def constant_powers_at_the_edges(tf):
    return fed(tf, lambda x: [1 / x**y for y in (0, 1, 2, 3, -1, -2, 1.5)], EDGES)


def zero_wins_over_nan(tf):
    names = "xlogy xlog1py xdivy multiply_no_nan divide_no_nan"
    return fed(
        tf, lambda x, y: _each(tf.math, names, x, y), f32([0, 0, inf, 2]), f32([0, nan, 0, 3])
    )


@tol(0, 0)
def nextafter(tf):
    return fed(tf, tf.math.nextafter, f32([1, 1, -1, inf, 3, nan, 1]), f32([2, 0, 0, 0, 3, 1, nan]))


def special_functions_and_gradients(tf):
    a, x = np.float64([0.5, 2, 7]), np.float64([0.3, 0.9, 0.6])
    return [
        grads(tf, tf.igamma, a, x * 9),
        grads(tf, lambda x: tf.zeta(a + 1, x) + tf.polygamma(np.floor(a), x), x),
        grads(tf, lambda x: tf.betainc(a, a + 1, x) + tf.lbeta(x), x),
    ]


def floored_and_truncated_division(tf):
    names = "floordiv floormod truncatediv"
    return [
        fed(tf, lambda x, y: _each(tf, names, x, y), np.array(x, dtype), np.array(y, dtype))
        for dtype, x, y in [
            (np.float32, [7.5, -7.5, 7.5, -1, inf], [2, 2, -2, inf, 1]),
            (np.int8, [-127, 7, -7], [3, -2, 7]),
            (np.uint8, [255, 7], [2, 200]),
        ]
    ]


def integer_powers(tf):
    return [attempt(fed, tf, tf.pow, i32([2, -3]), i32(y)) for y in ([31, 3], [1, -1])]


def bitwise(tf):
    names = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"
    x, y = np.int8([-100, 5, 77, -1]), np.int8([2, 7, 70, -3])
    return fed(tf, lambda x, y: [_each(tf.bitwise, names, x, y), tf.bitwise.invert(x)], x, y)


def saturating_and_bit_casts(tf):
    def build(x):
        saturated = [tf.saturate_cast(x, dtype) for dtype in (tf.int8, tf.int32, tf.float16)]
        return [saturated, [tf.bitcast(x, dtype) for dtype in (tf.int32, tf.uint16, tf.int64)]]

    return fed(tf, build, f32([[-1e10, 1e10], [3.7, -200]]))


def complex_gradients(tf):
    def build(x, y):
        z = tf.complex(x, y)
        w = tf.matmul(tf.exp(z) / (z + 2), z, adjoint_b=True)
        return tf.abs(w) + tf.angle(w + 1j) + tf.imag(tf.sign(w + 1j))

    return grads(tf, build, data(2, 3), data(2, 3, seed=1))


def means_do_not_overflow(tf):
    return [fed(tf, tf.reduce_mean, np.full(300, 120, dtype)) for dtype in (np.int8, np.uint8)]


def reductions_of_unknown_rank(tf):
    x = tf.placeholder(tf.float32)
    ys = [tf.reduce_sum(x), tf.reduce_prod(x, [0, -1]), tf.math.reduce_std(x, 1), tf.norm(x)]
    fetches = [ys, tf.gradients(ys, x)]
    return [dims(ys[0]), tf.Session().run(fetches, {x: data(2, 2, 2)})]


def scans_with_zeros(tf):
    x = f32([2, 0, 3, 0, 4])
    return [
        grads(tf, lambda x: tf.cumprod(x, exclusive=True), x),
        grads(tf, lambda x: tf.cumprod(x, reverse=True), x),
        grads(tf, lambda x: tf.math.cumulative_logsumexp(x, reverse=True), x),
    ]


def broadcast_matmul(tf):
    def build(a, b):
        return tf.matmul(a, b, transpose_a=True, transpose_b=True)

    return grads(tf, build, data(2, 1, 3, 1), data(2, 2, 3), dynamic=True)


def einsum(tf):
    equations = ["ii,ij->j", "...i,...i->...", "ij,kl", "ab,cd->"]
    return [
        grads(tf, lambda a, b: tf.einsum(e, a, b), data(2, 2), data(2, 2, seed=1))
        for e in equations
    ]


def bad_products(tf):
    a = tf.zeros([2, 3])
    return [
        attempt(tf.einsum, "ij,jk->ik", a, a),
        attempt(tf.einsum, "ij->k", a),
        attempt(tf.tensordot, a, a, 1),
        attempt(tf.matmul, a[0], a),
        attempt(fed, tf, tf.matmul, data(2, 2, 2), data(3, 2, 2), dynamic=True),
    ]


def norms(tf):
    def build(x):
        vectors = [tf.norm(x, order, -1) for order in (1, 3, inf)]
        return [vectors, [tf.norm(x, order, (0, 1)) for order in (1, 2, inf, "fro")]]

    return [fed(tf, build, data(2, 3)), grads(tf, tf.norm, f32([0, 0]))]


def clipping_keeps_slices(tf):
    def build(x):
        rows = tf.IndexedSlices(x, tf.constant([2, 0]), tf.constant([3, 2]))
        (together, dense), norm = tf.clip_by_global_norm([rows, x], 0.5)
        return [together.values, dense, norm, tf.clip_by_value(rows, 0, 0.3).values]

    return [fed(tf, build, x) for x in (data(2, 2), f32([[inf, 1], [0, 0]]))]


def order(tf):
    def build(x):
        return [
            list(tf.math.top_k(x, 2)),
            tf.sort(x, 0),
            tf.argsort(x, direction="DESCENDING"),
            tf.searchsorted(tf.sort(x), x, "right"),
            [tf.is_non_decreasing(tf.sort(x[0])), tf.is_strictly_increasing(tf.sort(x[0]))],
            tf.math.in_top_k(x, [1, 0, 7], 1),
        ]

    return fed(tf, build, f32([[1, 3, 3, 0], [2, -inf, 2, 1], [0, 1, 2, 3]]))


def segments(tf):
    x, ids = f32([0, 2, 3, 3, 4]), i32([0, 0, 2, 2, 2])
    return [
        [grads(tf, f, x, ids) for f in (tf.segment_prod, tf.segment_min, tf.segment_mean)],
        [
            grads(tf, lambda x, ids: f(x, ids - 1, 3), x, ids)
            for f in (tf.unsorted_segment_min, tf.unsorted_segment_sqrt_n)
        ],
        attempt(fed, tf, tf.segment_sum, x, ids[::-1]),
    ]


def counting(tf):
    def build(a, b):
        return [tf.bincount(a, tf.to_float(b), 6), tf.confusion_matrix(a, b)]

    return [attempt(fed, tf, build, i32(a), i32([2, 0, 2])) for a in ([1, 0, 1], [1, -1, 1])]


def ranges(tf):
    def build(n, x):
        return [tf.range(n, -1, -2), tf.range(x, 1, 0.25), tf.linspace([x, 1], [2.0, 3], n, axis=1)]

    return [fed(tf, build, i32(3), f32(0.1)), attempt(tf.range, 5, 1), attempt(tf.range, 0, 5, 0)]
