"""Corners of the core API: NaN in searches, checks made in a step, and the rarer spellings."""

import numpy as np
from kit import after, attempt, data, dims, f32, fed, grads, i32, inf, nan, repeat, run


def _row(*values):
    return f32(values).reshape(1, 1, -1, 1)


def argmax_passes_over_nan(tf):
    x = f32([[1, nan, 3, 2], [nan, 1, -1, nan], [nan, nan, nan, nan], [-inf, nan, -inf, inf]])
    return fed(tf, lambda x: [tf.argmax(x, 1), tf.argmin(x, 1), tf.argmax(x, 0)], x)


def max_pool_gradient_of_nan_and_minus_infinity(tf):
    x = _row(nan, 1, 2, 1, nan, 2, -inf, -inf, -inf, nan, nan, nan, -inf)
    return [
        grads(tf, lambda x, s=stride: tf.nn.max_pool(x, [1, 1, 3, 1], [1, 1, s, 1], "SAME"), x)
        for stride in (1, 3)
    ]


def max_pool_with_argmax_keeps_an_opening_nan(tf):
    x, window = _row(nan, 1, 1, nan, -inf, -inf, -inf), [1, 1, 2, 1]
    return fed(tf, lambda x: list(tf.nn.max_pool_with_argmax(x, window, window, "SAME")), x)


def max_pool3d_of_minus_infinity(tf):
    x, window = _row(-inf, -inf, 1, -inf, -inf)[None], [1, 1, 1, 2, 1]
    return grads(tf, lambda x: tf.nn.max_pool3d(x, window, window, "SAME"), x)


def top_few_with_ties_and_extremes(tf):
    rows = [
        f32([[0, -0.0, -inf, 0, inf], [-1, -2, -1, -inf, -inf]]),
        np.uint32([3, 2**32 - 1, 0, 2**31, 3]),
        np.int8([[-128, 127, -128, 0]]),
    ]
    return [fed(tf, lambda x: list(tf.nn.top_k(x, 4)), x, dynamic=True) for x in rows]


def top_few_of_too_few(tf):
    return [
        attempt(fed, tf, lambda x, k=k: list(tf.nn.top_k(x, k)), data(2, 3), dynamic=True)
        for k in (-1, 0, 4)
    ]


def truncated_normal_far_into_a_large_draw(tf):
    return repeat(tf, tf.truncated_normal([30_001], seed=3)[-25:], 2)


def normals_of_an_odd_fed_size(tf):
    def draws(x):
        return [tf.random_normal(tf.shape(x), seed=1), tf.truncated_normal(tf.shape(x), seed=1)]

    return fed(tf, draws, data(3, 3), dynamic=True)


def _two_steps(tf, optimizer, rows=None):
    with tf.Graph().as_default():
        w = tf.Variable(data(4))
        loss = tf.reduce_sum(tf.square(w if rows is None else tf.gather(w, rows)))
        return attempt(after, tf, optimizer.minimize(loss), 2, w)


def optimizers_that_check_their_settings_in_a_step(tf):
    return [
        _two_steps(tf, tf.train.ProximalAdagradOptimizer(0.0)),
        _two_steps(tf, tf.train.ProximalAdagradOptimizer(0.1, 0.1, -0.1)),
        _two_steps(tf, tf.train.ProximalAdagradOptimizer(0.1, 0.1, 0.1, -0.1), [1]),
        _two_steps(tf, tf.train.FtrlOptimizer(-0.1), [1]),
    ]


def proximal_descent_takes_negative_settings(tf):
    settings = [(0.1, -0.1), (-0.1, 0.2)]
    return [_two_steps(tf, tf.train.ProximalGradientDescentOptimizer(*each)) for each in settings]


def gather_leaves_empty_slices_unchecked(tf):
    return [
        grads(tf, tf.gather, data(3, 0), i32([5]), dynamic=True),
        fed(tf, lambda x, i: tf.gather(x, i, axis=1), data(0, 3), i32([5])),
    ]


def malformed_calls(tf):
    return [
        attempt(fed, tf, tf.realdiv, i32([1]), i32([2])),
        attempt(tf.one_hot, tf.placeholder(tf.int32), -1),
        attempt(fed, tf, lambda i: tf.one_hot(i, 2, axis=3), i32([1])),
        attempt(tf.transpose, tf.placeholder(tf.float32), [0, 2]),
        attempt(tf.concat, 1, [tf.zeros([1, 1]), tf.zeros([1, 1])]),
        attempt(tf.split, tf.placeholder(tf.float32, [None]), [-1, -1]),
        attempt(fed, tf, lambda x: tf.gather(x, [[0], [1]], axis=0, batch_dims=1), data(2, 3)),
        attempt(tf.nn.moments, tf.zeros([1, 2]), tf.placeholder(tf.int32, [1])),
    ]


def conv2d_backprop_input_of_height_and_width(tf):
    def spread(k, y):
        return tf.nn.conv2d_backprop_input([3, 4], k, y, [1, 2, 2, 1], b"SAME")

    return grads(tf, spread, data(2, 2, 1, 2), data(1, 2, 2, 2))


def patches(tf):
    def of_image(x):
        return tf.extract_image_patches(x, [1, 2, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME")

    def of_volume(x):
        return tf.extract_volume_patches(x, [1, 2, 1, 2, 1], [1, 1, 1, 1, 1], "VALID")

    return [grads(tf, of_image, data(1, 3, 3, 2)), grads(tf, of_volume, data(1, 2, 1, 3, 1))]


def with_space_to_batch(tf):
    def dilated(x, k):
        def convolve(x, rank, padding):
            return tf.nn.conv1d(x, k, 1, padding)

        return tf.nn.with_space_to_batch(x, [3], "SAME", convolve, filter_shape=[2, 1, 2])

    return grads(tf, dilated, data(1, 7, 1), data(2, 1, 2))


def sparse_matmul_of_bfloat16(tf):
    def product(a, b):
        return tf.sparse_matmul(tf.dtypes.cast(a, tf.bfloat16), b, transpose_b=True)

    return fed(tf, product, data(2, 3), data(1, 3))


def histogram_fixed_width(tf):
    return [
        attempt(fed, tf, lambda x: tf.histogram_fixed_width(x, [0.0, 1.0], 10), f32(x))
        for x in (np.arange(-1, 12) / 10, [nan])
    ]


def edit_distance(tf):
    guess = tf.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 0]], list("catx"), [3, 3])
    truth = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], list("aty"), [4, 2])
    distances = [tf.edit_distance(guess, truth, normalize) for normalize in (True, False)]
    return [dims(distances[0]), run(tf, distances)]


def qr_names_its_factors(tf):
    return fed(tf, tf.qr, data(3, 2))


def dropout_takes_a_numpy_scalar(tf):
    return fed(tf, lambda x: tf.nn.dropout(x, f32(0.5), seed=1), data(6))
