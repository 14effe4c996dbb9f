"""What the conformance cases cannot show of optimizers, random ops and linear algebra."""

import numpy as np
import pytest
from kit import data, run, start

import graphjit as tf


def op_types():
    return [op.type for op in tf.get_default_graph().get_operations()]


def host_ops():
    return [op.type for op in tf.get_default_graph().get_operations() if op.definition.host]


@pytest.mark.parametrize(
    "optimizer",
    [tf.train.GradientDescentOptimizer, tf.train.AdagradOptimizer, tf.train.RMSPropOptimizer],
)
def test_sparse_updates_are_native_and_make_no_dense_gradient(optimizer):
    table, ids = tf.Variable(data(50, 4)), tf.placeholder(tf.int32, [None])
    step = optimizer(0.1).minimize(tf.reduce_sum(tf.gather(table, ids)))
    assert not host_ops()
    assert "UnsortedSegmentSum" not in op_types()
    sess = start(tf)
    sess.run(step, {ids: [7, 3, 7]})
    assert np.flatnonzero((sess.run(table) != data(50, 4)).any(1)).tolist() == [3, 7]


@pytest.mark.parametrize("optimizer", [tf.train.AdagradOptimizer, tf.train.AdamOptimizer])
def test_a_bad_row_changes_no_variable(optimizer):
    table, ids = tf.Variable(data(3, 2)), tf.placeholder(tf.int32, [2])
    pairs = [(tf.IndexedSlices(tf.ones([2, 2]), ids), table)]
    step = optimizer(0.1).apply_gradients(pairs, tf.train.get_or_create_global_step())
    sess = start(tf)
    before = sess.run(tf.global_variables())
    with pytest.raises(tf.errors.InvalidArgumentError, match="3"):
        sess.run(step, {ids: [0, 3]})
    np.testing.assert_equal(sess.run(tf.global_variables()), before)


def test_noise_and_sampling_serve_every_batch_size_with_one_program():
    x = tf.placeholder(tf.float32, [None, 4])
    actions, sess = tf.multinomial(x + tf.random_normal(tf.shape(x)), 1), tf.Session()
    for rows in (32, 1, 300):
        assert sess.run(actions, {x: data(rows, 4)}).shape == (rows, 1)
    assert not host_ops()
    assert sess.cache_info().executables == 1


def test_gamma_gradient_has_the_right_means():
    """The mean of a sample is alpha, and the mean of its square is alpha * (alpha + 1)."""
    alpha = tf.constant([0.2, 3.0, 50.0])
    x = tf.random_gamma([100000], alpha, seed=1)
    slopes = run(tf, [tf.gradients(tf.reduce_mean(y, 0), alpha)[0] for y in (x, x * x)])
    np.testing.assert_allclose(slopes, [[1, 1, 1], [1.4, 7, 101]], rtol=0.05)


@pytest.mark.parametrize(
    "function",
    [
        tf.linalg.inv,
        tf.linalg.det,
        lambda a: tf.cholesky(a @ tf.transpose(a)),
        lambda a: tf.linalg.triangular_solve(a, a * a),
        lambda a: tf.qr(a).q,
        lambda a: tf.svd(a)[1] ** 2,
        lambda a: tf.linalg.eigh(a)[1] ** 2,
    ],
    ids=["inv", "det", "cholesky", "triangular_solve", "qr", "svd", "eigh"],
)
def test_two_orders_of_gradient_by_finite_differences(function):
    a, sess = tf.placeholder(tf.float64, [3, 3]), tf.Session()
    point, direction = (data(3, 3, seed=seed, dtype=np.float64) for seed in (0, 1))
    orders = [tf.reduce_sum(function(a) * direction)]
    for _ in range(2):
        orders.append(tf.reduce_sum(tf.gradients(orders[-1], a)[0] * direction))
    below, at, above = (
        np.array(sess.run(orders, {a: point + np.eye(3) + step * direction}))
        for step in (-1e-6, 0, 1e-6)
    )
    np.testing.assert_allclose(at[1:], (above - below)[:-1] / 2e-6, rtol=1e-5)


def test_large_triangular_system():
    matrix, rhs = data(37, 37, dtype=np.float64) + 4 * np.eye(37), data(37, 3, dtype=np.float64)
    lower, upper = run(
        tf, [tf.linalg.triangular_solve(matrix, rhs, side) for side in (True, False)]
    )
    np.testing.assert_allclose([np.tril(matrix) @ lower, np.triu(matrix) @ upper], [rhs, rhs])


def test_errors_name_the_cause_and_the_users_line():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)not invertible.*test_train\.py"):
        run(tf, tf.matrix_inverse(tf.ones([2, 2])))
    unsorted = tf.SparseTensor([[1], [0]], [1.0, 2.0], [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = \[0\].*reorder"):
        run(tf, tf.sparse.to_dense(unsorted))
    tf.get_variable("w", [1])
    with pytest.raises(ValueError, match=r"(?s)w already exists.*test_train\.py"):
        tf.get_variable("w", [1])


def test_an_initializer_without_arguments_sets_the_dtype():
    v = tf.get_variable("v", [None], initializer=lambda: tf.constant([1, 2]))
    assert v.dtype.base_dtype == tf.int32


def test_a_partitioned_variable_stays_whole():
    w = tf.get_variable("w", [4], partitioner=tf.fixed_size_partitioner(2))
    assert tf.global_variables() == [w] and w.shape == [4]
