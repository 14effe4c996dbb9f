"""Making, slicing, joining, gathering and rearranging tensors."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, run

CUBE = i32(np.arange(24).reshape(2, 3, 4))


def tensor_subscripts(tf):
    def build(x, i):
        return x[i, :, -i] + x[0, i : i + 1, 0] + tf.slice(x, [1, 0, i], [1, 3, 1])[0, :, 0]

    return grads(tf, build, data(2, 3, 2), i32(1), dynamic=True)


def bad_subscripts(tf):
    x = tf.constant(CUBE)
    keys = [(0, 0, 0, 0), -3, 1.5, slice(None, None, 0), (..., ...), tf.constant([0, 1])]
    running = [attempt(fed, tf, lambda x, i: x[i], CUBE, i32(i)) for i in (2, -3)]
    return [attempt(x.__getitem__, key) for key in keys] + running


def slices_of_empty_and_short_axes(tf):
    def build(x):
        return [x[1:], x[::-1], x[-2:], x[:5:2], x[3:0:-2]]

    return [fed(tf, build, i32(np.arange(n)), dynamic=True) for n in (0, 1, 4)]


def static_shapes(tf):
    x = tf.placeholder(tf.float32, [None, 4, 6])
    batch = tf.shape(x)[0]
    tensors = [
        x[:, None, ..., ::4],
        tf.split(x, [1, -1], 1)[1],
        tf.pad(x, [[1, 1], [0, 2], [0, 0]]),
        tf.gather(x, [[0, 1]], axis=2),
        tf.one_hot(tf.range(batch), 3, axis=0),
        tf.zeros([batch, 2]),
        tf.boolean_mask(x, x[0, :, 0] > 0, axis=1),
        tf.matrix_diag_part(x),
        tf.tensordot(x, x[0], [[1], [0]]),
        tf.space_to_depth(x[..., None], 2),
    ]
    return [dims(tensor) for tensor in tensors]


def paddings(tf):
    x = data(2, 3)
    return [
        [
            grads(tf, lambda x: tf.pad(x, [[1, 0], [2, 1]], mode), x)
            for mode in ("reflect", "symmetric")
        ],
        grads(tf, lambda x: tf.pad(x, [[0, 1], [1, 0]], constant_values=7), x),
        attempt(fed, tf, lambda x: tf.pad(x, [[2, 0], [0, 0]], "REFLECT"), x),
        attempt(tf.pad, x, [[-1, 0], [0, 0]]),
    ]


def reversing_and_repeating(tf):
    builds = [
        lambda x, n: tf.reverse_sequence(x, n, 1),
        lambda x, n: tf.roll(x, n, [0, 1]),
        lambda x, n: tf.repeat(x, n, 0),
        lambda x, n: tf.meshgrid(x[0], x[:, 0])[1],
    ]
    return [grads(tf, build, data(2, 3), i32([3, 1])) for build in builds]


def gathers(tf):
    builds = [
        lambda x, i: tf.gather(x, i, axis=2, batch_dims=1),
        lambda x, i: tf.gather_nd(x, i),
        lambda x, i: tf.gather_nd(x, i, batch_dims=1),
    ]
    x = data(2, 2, 2)
    bad = [attempt(fed, tf, build, x, i32([[0, 0], [2, 0]])) for build in builds]
    return [[grads(tf, build, x, i32([[1, 1], [0, 1]])) for build in builds], bad]


def tensor_scatters(tf):
    scatters = [tf.tensor_scatter_update, tf.tensor_scatter_sub, tf.tensor_scatter_nd_max]
    x, updates = f32([1, 2, 3]), f32([3, 0])
    return [
        [grads(tf, scatter, x, i32([[2], [0]]), updates) for scatter in scatters],
        attempt(fed, tf, tf.tensor_scatter_add, x, i32([[3], [0]]), updates),
    ]


def partitions_and_stitches(tf):
    def build(x, labels):
        parts = tf.dynamic_partition(x, labels, 2)
        return tf.dynamic_stitch([[1, 0], [1]], [parts[1], parts[0] * 2])

    return grads(tf, build, data(3, 2), i32([1, 0, 1]))


def mask_gradient_is_dense(tf):
    x = tf.constant(data(3, 2))
    return isinstance(tf.gradients(tf.boolean_mask(x, [True, False, True]), x)[0], tf.Tensor)


def diagonals(tf):
    def build(x):
        stored = tf.matrix_diag_part(x, k=(-1, 2), padding_value=9, align="LEFT_RIGHT")
        return [
            stored,
            tf.matrix_diag(stored, k=(-1, 2), num_cols=4, padding_value=-1),
            tf.matrix_set_diag(x, [7, 7], k=-1),
            tf.matrix_band_part(x, 1, 0),
            tf.trace(x),
            tf.eye(2, 3, [1], tf.int32),
        ]

    return fed(tf, build, CUBE[1])


def blocks(tf):
    def build(x):
        batches = tf.space_to_batch_nd(x, [2, 3], [[1, 0], [1, 1]])
        depth = tf.space_to_depth(x[:, :2, :, None], 2)
        back = tf.batch_to_space_nd(batches, [2, 3], [[0, 1], [2, 0]])
        return [batches, back, depth, tf.depth_to_space(depth, 2)]

    return fed(tf, build, CUBE[:1], dynamic=True)


def one_hot_options(tf):
    def build(i):
        return [tf.one_hot(i, 3, 5, -1, axis=0), tf.one_hot(i, 2, "yes", "no")]

    return [fed(tf, build, i32([2, -1, 0])), attempt(tf.one_hot, [0], 2, 1, 0.0)]


def index_arithmetic(tf):
    def build(x):
        return [tf.invert_permutation(x), tf.unravel_index(x, [2, 2]), list(tf.setdiff1d(x, [0]))]

    return fed(tf, build, i32([2, 0, 3, 1]))


def strings(tf):
    s = tf.placeholder(tf.string, [None])
    ys = [
        tf.concat([s, tf.zeros_like(s)], 0),
        tf.gather(s, [2, 0]),
        tf.pad(s, [[1, 0]]),
        tf.where(tf.equal(s, "a"), s + "!", "?" + s),
        tf.tile(s[::-2], [2]),
        tf.unique(s).idx,
    ]
    return run(tf, ys, {s: ["a", "bc", "a"]})


def shapes_that_do_not_fit_when_running(tf):
    builds = [
        lambda a, b: tf.stack([a, b]),
        lambda a, b: tf.add_n([a, b]),
        lambda a, b: tf.where(a > 0, a, b),
        lambda a, b: tf.split(a, 2, 1),
        lambda a, b: tf.broadcast_to(a, tf.shape(b)),
        lambda a, b: tf.slice(a, [1, 1], [2, 1]),
    ]
    return [attempt(fed, tf, build, data(2, 3), data(1, 3), dynamic=True) for build in builds]
