"""Sparse tensors, fed through sparse placeholders."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, run

INDICES = np.int64([[0, 1], [0, 3], [2, 0], [2, 1]])
A = (INDICES, f32([1, -2, 3, 4]), np.int64([3, 4]))
B = (np.int64([[0, 3], [1, 1]]), f32([2, -5]), np.int64([3, 4]))


def _on(tf, build, *values, shape=None):
    xs = [tf.sparse_placeholder(tf.as_dtype(value[1].dtype), shape) for value in values]
    return run(tf, build(*xs), dict(zip(xs, values, strict=True)))


def _with(tf, values):
    return tf.SparseTensor(INDICES, values, [3, 4])


def placeholders_and_static_shapes(tf):
    shapes = [None, [None, 4], [3, 4], np.int64([3, 4])]
    xs = [tf.sparse_placeholder(tf.float32, shape, name="x") for shape in shapes]
    known = _with(tf, A[1])
    derived = [known, tf.sparse_transpose(known), tf.sparse_reshape(known, [-1, 2])]
    derived += [tf.sparse.to_dense(known), tf.sparse.sparse_dense_matmul(known, tf.ones([4, 2]))]
    return [[dims(x) for x in xs + derived], xs[0].values.name, known.eval(session=tf.Session())]


def to_dense_forms(tf):
    return [
        fed(tf, lambda i: tf.sparse_to_dense(i, [4], 7), i32(2)),
        fed(tf, lambda i: tf.sparse_to_dense(i, [4], [1.0, 2.0], -1.0), i32([0, 3])),
        fed(tf, lambda i: tf.sparse_to_dense(i, [2, 2], 1.0, 0.0, False), i32([[1, 1], [0, 1]])),
        run(tf, tf.sparse.to_dense(_with(tf, ["a", "b", "c", "d"]))),
        _on(tf, tf.sparse.to_dense, (np.zeros([0, 2], np.int64), f32([]), [1, 2])),
        grads(tf, lambda v, d: tf.sparse.to_dense(_with(tf, v), d), A[1], f32(9)),
    ]


def bad_indices(tf):
    def matmul(a):
        return tf.sparse_tensor_dense_matmul(a, tf.ones([2, 1]))

    rows = [[[1, 0], [0, 1]], [[0, 1], [0, 1]], [[0, 0], [0, -1]], [[0, 0], [2, 0]]]
    values = [(np.int64(indices), f32([1, 2]), [2, 2]) for indices in rows]
    return [attempt(_on, tf, op, value) for op in (tf.sparse.to_dense, matmul) for value in values]


def bad_shapes(tf):
    wider = (*B[:2], [3, 5])
    return [
        attempt(tf.SparseTensor, [0, 1], [1.0, 2.0], [3]),
        attempt(tf.SparseTensor, [[0, 1]], [1.0, 2.0], [3, 3]),
        attempt(tf.sparse_reorder, tf.ones([2])),
        attempt(tf.sparse_tensor_dense_matmul, _with(tf, A[1]), tf.ones([3, 1])),
        attempt(_on, tf, lambda a: tf.sparse_tensor_dense_matmul(a, tf.ones([3, 1])), A),
        attempt(_on, tf, tf.sparse_add, A, wider),
        attempt(_on, tf, lambda *xs: tf.sparse_concat(0, list(xs)), A, wider),
        attempt(_on, tf, lambda a: tf.sparse_reshape(a, [5, -1]), A),
        attempt(_on, tf, lambda a: tf.sparse_reduce_sum(a, 2), A),
    ]


def matmul_adjoints(tf):
    return [
        grads(tf, lambda v, b: tf.sparse.matmul(_with(tf, v), b, flip, flip), A[1], data(*shape))
        for flip, shape in [(False, (4, 2)), (True, (2, 3))]
    ]


def arithmetic(tf):
    def build(a, b):
        pairs = [tf.sparse_add(a, b), tf.sparse_add(a, b, 1.5), tf.sparse_maximum(a, b)]
        return pairs + [a * 2.0, a / f32([1, 2, 3, 4]), tf.sparse_softmax(a), tf.abs(a)]

    return _on(tf, build, A, B)


def reductions(tf):
    def build(a):
        dense = [tf.sparse_reduce_sum(a), tf.sparse_reduce_sum(a, -2, keepdims=True)]
        return dense + [tf.sparse_reduce_max(a, [0]), tf.sparse_reduce_sum_sparse(a, 1)]

    return _on(tf, build, A)


def gradients_follow_the_values(tf):
    builds = [
        lambda x: tf.sparse_transpose(x).values,
        lambda x: tf.sparse_reduce_sum(x, 0),
        lambda x: tf.sparse_add(x, tf.SparseTensor(*B)).values,
        lambda x: tf.sparse_softmax(x).values,
    ]
    return [grads(tf, lambda v: build(_with(tf, v)), A[1]) for build in builds]


def rearranging(tf):
    def build(a, b):
        return [
            tf.sparse_concat(1, [a, b]),
            tf.sparse_split(sp_input=a, num_split=2, axis=0),
            tf.sparse_slice(a, [0, 1], [5, 2]),
            tf.sparse_reshape(a, [2, -1, 2]),
            tf.sparse.expand_dims(a, 1),
            tf.sparse_retain(a, a.values > 1),
            tf.sparse_reset_shape(b),
            list(tf.sparse_fill_empty_rows(a, 9.0)),
        ]

    return _on(tf, build, A, B, shape=[None, None])


def segments_of_chosen_rows(tf):
    folds = [tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n]
    return [grads(tf, fold, data(3, 2), i32([2, 0, 0]), i32([0, 0, 2])) for fold in folds]


def making(tf):
    ids = (INDICES, np.int64([2, 0, 1, 2]), [3, 4])
    return [
        _on(tf, lambda i, v: [tf.sparse_merge(i, v, 3), tf.sparse_to_indicator(i, 3)], ids, A),
        fed(tf, tf.sparse.from_dense, i32([[0, 1], [2, 0]])),
        run(tf, tf.sparse.eye(2, 3)),
    ]
