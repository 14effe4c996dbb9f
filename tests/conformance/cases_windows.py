"""Convolutions and pooling beyond the common cases: layouts, groups, higher orders and errors."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, inf, nan, run


def _row(*values):
    return f32(values).reshape(1, 1, -1, 1)


def _second_order(tf, fn, *arrays):
    def slope(*xs):
        slopes = tf.gradients(tf.reduce_sum(tf.square(fn(*xs))), list(xs))
        return tf.add_n([tf.reduce_sum(tf.square(g)) for g in slopes])

    return grads(tf, slope, *arrays)


def conv2d_explicit_padding_wider_than_the_kernel(tf):
    padding = [[0, 0], [3, 0], [0, 2], [0, 0]]
    return [
        grads(
            tf, lambda x, k, s=s: tf.nn.conv2d(x, k, s, padding), data(1, 2, 3, 1), data(2, 2, 1, 1)
        )
        for s in (1, 2)
    ]


def conv2d_grouped(tf):
    return fed(tf, lambda x, k: tf.nn.conv2d(x, k, 1, "VALID"), data(1, 3, 2, 4), data(2, 2, 2, 6))


def conv2d_other_dtypes(tf):
    return [
        fed(
            tf,
            lambda x, k: tf.nn.conv2d(x, k, 2, "SAME"),
            (data(1, 3, 4, 2) * scale).astype(dtype),
            (data(2, 2, 2, 1) * scale).astype(dtype),
        )
        for dtype, scale in [("float16", 1), ("float64", 1), ("int32", 9)]
    ]


def conv2d_with_two_batch_axes(tf):
    return grads(
        tf, lambda x, k: tf.nn.conv2d(x, k, 1, "VALID"), data(2, 2, 2, 3, 1), data(2, 2, 1, 1)
    )


def conv2d_of_unknown_rank(tf):
    x, k = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    y = tf.nn.max_pool(tf.nn.conv2d(x, k, 1, "SAME"), 2, 2, "SAME")
    feed = {x: data(1, 3, 3, 1), k: data(2, 2, 1, 2)}
    return [dims(y), run(tf, [y, *tf.gradients(y, [x, k])], feed)]


def conv2d_second_order(tf):
    def conv(x, k):
        return tf.nn.conv2d(x, k, [1, 2, 1, 1], "SAME")

    return _second_order(tf, conv, data(1, 3, 3, 2), data(2, 2, 2, 1))


def conv1d_transpose(tf):
    def conv(x, k):
        return tf.nn.conv1d_transpose(x, k, [1, 8, 1], 3, "VALID")

    return grads(tf, conv, data(1, 3, 2), data(2, 1, 2))


def conv2d_transpose_to_a_fed_batch(tf):
    x = tf.placeholder(tf.float32, [None, 2, 2, 1])
    y = tf.nn.conv2d_transpose(x, data(3, 3, 1, 1), [tf.shape(x)[0], 4, 3, 1], 2)
    return [dims(y), [run(tf, y, {x: data(n, 2, 2, 1)}) for n in (1, 2)]]


def convolution_errors_when_building(tf):
    x, k = tf.zeros([1, 2, 2, 4]), tf.zeros([1, 1, 4, 2])
    return [
        attempt(tf.nn.conv2d, x, tf.zeros([3, 3, 4, 1]), 1, "VALID"),
        attempt(tf.nn.conv2d, x, tf.zeros([1, 1, 2, 3]), 1, "VALID"),
        attempt(tf.nn.conv2d, x, k, [1, 1, 1], "VALID"),
        attempt(tf.nn.conv2d, x, k, 0, "VALID"),
        attempt(tf.nn.conv2d, x, k, 1, "same"),
        attempt(tf.nn.conv2d, x, k, 1, "SAME", data_format="HWCN"),
        attempt(tf.nn.conv2d, x[0], k, 1, "SAME"),
        attempt(tf.nn.conv2d, x, tf.cast(k, tf.float64), 1, "SAME"),
        attempt(tf.nn.convolution, x, k, "SAME", strides=[2, 2], dilation_rate=[2, 2]),
        attempt(tf.nn.depthwise_conv2d, x, tf.zeros([1, 1, 2, 2]), [1, 1, 1, 1], "SAME"),
        attempt(tf.nn.conv2d_transpose, x, tf.zeros([1, 1, 1, 3]), [1, 2, 2, 1], 1),
    ]


def convolution_errors_when_running(tf):
    x = data(1, 2, 2, 3)
    return [
        attempt(fed, tf, build, x, k, dynamic=True)
        for build, k in [
            (lambda x, k: tf.nn.conv2d(x, k, 1, "VALID"), data(4, 4, 3, 1)),
            (lambda x, k: tf.nn.conv2d(x, k, 1, "VALID"), data(1, 1, 2, 1)),
            (lambda x, k: tf.nn.conv2d(x, k, [2, 1, 1, 1], "VALID"), data(1, 1, 3, 1)),
            (lambda x, k: tf.nn.conv2d_transpose(x, k, [1, 9, 4, 1], 2), data(1, 1, 1, 3)),
            (lambda x, k: tf.nn.conv2d_transpose(x, k, [-1, 4, 4, 1], 2), data(1, 1, 1, 3)),
        ]
    ]


def window_one_too_large_gives_nothing(tf):
    def build(x, k):
        return [tf.nn.conv2d(x, k, 1, "VALID"), tf.nn.max_pool(x, 3, 1, "VALID")]

    return fed(tf, build, data(1, 2, 4, 1), data(3, 3, 1, 2), dynamic=True)


def pooling_in_each_rank(tf):
    return [
        grads(tf, lambda x, pool=pool: pool(x, 2, 2, "SAME"), x)
        for x in (data(1, 5, 2), data(1, 3, 2, 3, 1))
        for pool in (tf.nn.max_pool_v2, tf.nn.avg_pool_v2)
    ]


def avg_pool_second_order(tf):
    return _second_order(tf, lambda x: tf.nn.avg_pool(x, 2, 1, "SAME"), data(1, 3, 3, 1))


def pool_dilated(tf):
    return [
        grads(tf, lambda x, kind=kind: tf.nn.pool(x, [2], kind, "VALID", [3]), data(1, 7, 1))
        for kind in ("MAX", "AVG")
    ]


def max_pool_over_channels(tf):
    def pool(size):
        return lambda x: tf.nn.max_pool(x, [1, 1, 1, size], [1, 1, 1, size], "VALID")

    return [attempt(fed, tf, pool(size), data(1, 1, 2, 4)) for size in (2, 3)]


def max_pool_of_extremes(tf):
    return [
        fed(tf, lambda x: tf.nn.max_pool(x, [1, 2], [1, 2], "SAME"), x)
        for x in (_row(nan, 1, 1, nan, inf, 0, -inf), _row(3, 0, 0).astype(np.uint8))
    ]


def max_pool3d_ties_all_win(tf):
    return grads(
        tf, lambda x: tf.nn.max_pool3d(x, [1, 1, 2], [1, 1, 2], "SAME"), _row(1, 1, 0, 2)[None]
    )


def max_pool_with_argmax(tf):
    def pool(x, batch=False):
        window = [1, 2, 2, 1]
        return tf.nn.max_pool_with_argmax(x, window, window, "SAME", include_batch_in_index=batch)

    x = data(2, 2, 3, 2)
    return [fed(tf, lambda x: [*pool(x), pool(x, True)[1]], x), grads(tf, lambda x: pool(x)[0], x)]


def pooling_errors(tf):
    x = tf.zeros([2, 2, 2, 2])
    return [
        attempt(tf.nn.max_pool, x, 3, 1, "VALID"),
        attempt(tf.nn.max_pool, x, 0, 1, "VALID"),
        attempt(tf.nn.avg_pool, x[0], 1, 1, "VALID"),
        attempt(tf.nn.pool, x, [2, 2], "MIN", "VALID"),
        attempt(tf.nn.pool, x, [2, 2], "MAX", "SAME", [2, 2]),
        attempt(fed, tf, lambda x: tf.nn.max_pool(x, [2, 1, 1, 1], 1, "VALID"), data(2, 2, 2, 2)),
    ]


def dilation_and_erosion(tf):
    return [
        grads(
            tf,
            lambda x, k, f=f: f(x, k, [1, 1, 2, 1], [1, 2, 1, 1], "SAME"),
            data(1, 3, 3, 2),
            data(2, 2, 2),
        )
        for f in (tf.nn.dilation2d, tf.nn.erosion2d)
    ]
