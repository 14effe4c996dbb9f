"""What recorded answers cannot show of loops: how they run, what they cost, and how they stop."""

import signal
import time

import numpy as np
import pytest

import graphjit as tf
from graphjit.session import unrolling
from graphjit.session.loop_runner import LoopRunner

cells = tf.nn.rnn_cell


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.fixture
def natively(monkeypatch):
    monkeypatch.setattr(LoopRunner, "_run_by_trips", None)


def count_to(n, step, first):
    return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, step(i, x)), (0, first))[1]


@pytest.mark.usefixtures("natively")
def test_one_program_serves_every_batch_and_length(sess):
    x, lengths = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    outputs = tf.nn.dynamic_rnn(cells.BasicRNNCell(4), x, lengths, dtype=tf.float32)[0]
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(outputs))
    sess.run(tf.global_variables_initializer())
    misses = sess.cache_info().misses
    for batch, steps in [(5, 7), (9, 2), (6, 40), (5, 7)]:
        sess.run(train, {x: np.ones([batch, steps, 3]), lengths: np.arange(batch) % steps})
    assert sess.cache_info().misses == misses + 1


def test_a_history_costs_only_the_runs_that_need_it(sess):
    x, n = tf.placeholder(tf.float32, [5]), tf.placeholder(tf.int32, [])
    y = count_to(n, lambda i, y: tf.sin(y), x)
    feeds, grad = {x: np.ones(5), n: 9}, tf.gradients(y, x)
    assert "scatter" not in sess.explain(y, feeds).ir
    assert sess.explain(grad, feeds).ir.count("scatter") == 1


READS = {
    "row": lambda x, i: x[i],
    "column": lambda x, i: tf.transpose(x)[:, i],
    "element of a slice": lambda x, i: tf.transpose(x)[0, i],
    "part of a row": lambda x, i: x[i, 0:1],
    "lookup": tf.gather,
    "in a branch": lambda x, i: tf.cond(i > 5, lambda: tf.gather(x, i), lambda: x[i] * 1),
}


@pytest.mark.usefixtures("natively")
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_the_gradient_of_a_read_costs_a_row(sess, read):
    """To touch all 300,000 rows on each trip would take minutes."""
    x = tf.placeholder(tf.float32, [None, 2])
    y = count_to(tf.shape(x)[0], lambda i, s: s + tf.reduce_sum(read(x, i)), 0.0)
    grad = tf.convert_to_tensor(tf.gradients(y, x)[0])
    found = sess.run(grad, {x: np.ones([300_000, 2])}, tf.RunOptions(timeout_in_ms=5000))
    np.testing.assert_array_equal(found[:, 0], 1)


@pytest.mark.usefixtures("natively")
@pytest.mark.parametrize("dynamic_size", [False, True])
def test_an_array_is_written_and_read_in_place(sess, dynamic_size):
    def extend(i, array):
        return tf.cond(i > 0, lambda: array.write(i, array.read(i - 1) + x), lambda: array)

    x, n = tf.placeholder(tf.float64, []), tf.placeholder(tf.int32, [])
    first = tf.TensorArray(x.dtype, 1 if dynamic_size else n, dynamic_size).write(0, x)
    last = count_to(n, extend, first).read(n - 1)
    options = tf.RunOptions(timeout_in_ms=5000)
    assert sess.run([last, tf.gradients(last, x)], {x: 2, n: 200_000}, options) == [4e5, [2e5]]


@pytest.mark.usefixtures("natively")
def test_effects_happen_once_though_a_buffer_has_to_grow(sess):
    def walk():
        def step(x):
            with tf.control_dependencies([trips.assign_add(1)]):
                return x * tf.random_uniform([], 1.0, 1.02, seed=1)

        return tf.while_loop(lambda x: x < 5, step, [start])

    trips, start = tf.Variable(0), tf.constant(1.0)
    plain, differentiated = walk(), walk()
    sess.run(trips.initializer)
    expected, count = sess.run([plain, trips])
    found = sess.run([differentiated, tf.gradients(differentiated, start)[0], trips])
    assert count > 120
    assert found == pytest.approx([expected, expected, 2 * count], rel=1e-4)


@pytest.mark.parametrize("by_python", [False, True])
def test_the_gradient_sees_a_variable_as_each_trip_did(sess, by_python):
    def step(i, y):
        y = y * v + (tf.py_func(np.zeros_like, [0.0], tf.float32) if by_python else 0)
        with tf.control_dependencies([y]), tf.control_dependencies([v.assign_add(1.0)]):
            return tf.reshape(y, [])

    v, x = tf.Variable(2.0), tf.constant(1.0)
    grad = tf.gradients(count_to(3, step, x), x)[0]
    sess.run(v.initializer)
    assert sess.run([grad, v]) == [2 * 3 * 4, 5]


@pytest.mark.parametrize("by_python", [False, True])
@pytest.mark.parametrize("stop", [KeyboardInterrupt, tf.errors.DeadlineExceededError])
def test_an_endless_loop_can_be_stopped(sess, by_python, stop):
    def step(x):
        x = tf.reshape(tf.py_func(np.copy, [x], x.dtype), []) if by_python else x
        return x + tf.minimum(v.assign_add(1.0), 0)

    v, start = tf.Variable(0.0), tf.placeholder(tf.float32, [])
    y = tf.while_loop(lambda x: x < 1, step, [start])
    sess.run(v.initializer)
    assert sess.run(y, {start: 2}) == 2
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3 if stop is KeyboardInterrupt else 0)
    started, limit = time.monotonic(), 0 if stop is KeyboardInterrupt else 300
    try:
        with pytest.raises(stop):
            sess.run(y, {start: 0}, tf.RunOptions(timeout_in_ms=limit))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - started < 10
    assert sess.run([y, v], {start: 3}) == [3, 0]


def test_unrolling_changes_no_result(monkeypatch):
    def results():
        with tf.Graph().as_default(), tf.Session() as sess:
            tf.set_random_seed(1)
            x = tf.placeholder(tf.float64, [None, 5, 2])
            cell = cells.DropoutWrapper(cells.GRUCell(3), output_keep_prob=0.8)
            y = tf.nn.dynamic_rnn(cell, x, [5, 2], dtype=x.dtype)[0]
            slopes = tf.gradients(y * y, [x, *cell.trainable_variables])
            fetches = [y, *slopes, *tf.gradients(slopes[0] ** 2, cell.trainable_variables)]
            sess.run(tf.global_variables_initializer())
            feeds = {x: np.sin(np.arange(20)).reshape(2, 5, 2)}
            return sess.explain(fetches, feeds).ir.count("loop("), sess.run(fetches, feeds)

    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    loops, unrolled = results()
    monkeypatch.setattr(unrolling, "LONGEST_UNROLLED", 0)
    more_loops, looped = results()
    assert (loops, more_loops, len(looped)) == (0, 4, 10)
    for a, b in zip(unrolled, looped, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)


def test_hessians_of_an_open_shape_through_a_loop(sess):
    x = tf.placeholder(tf.float64, [None])
    (hessian,) = tf.hessians(tf.foldl(tf.multiply, x), x)
    np.testing.assert_allclose(sess.run(hessian, {x: [2, 3, 5]}), [[0, 5, 3], [5, 0, 2], [3, 2, 0]])


def test_a_value_cannot_leave_its_loop(sess):
    inner = []
    count_to(2, lambda i, x: inner.append(x * 2) or x, 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="was made inside a loop"):
        sess.run(inner[0] + 1)


def test_a_changing_rank_has_no_gradient(sess):
    x = tf.constant([1.0])
    y = tf.while_loop(lambda y: tf.rank(y) < 3, lambda y: tf.sin(y)[None], [x], [None])
    assert sess.run(y).shape == (1, 1, 1)
    with pytest.raises(tf.errors.UnimplementedError, match=r"rank of .* changes"):
        sess.run(tf.gradients(y, x))


@pytest.mark.parametrize("nested", [False, True])
def test_a_check_that_fails_late_in_a_loop_is_soon_explained(sess, nested):
    """To interpret these trips, each with a copy of the array, would take many minutes."""

    def total(i):
        def write(j, array):
            return array.write(j, tf.gather(table, j + i))

        return tf.reduce_sum(count_to(n, write, tf.TensorArray(tf.float32, n)).stack())

    table = tf.placeholder(tf.float32, [None])
    n = tf.size(table) - 1
    y = count_to(3, lambda i, s: s + total(i), 0.0) if nested else total(2)
    for size in (3, 500_000):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"= {size} is not in"):
            sess.run(y, {table: np.ones(size)}, tf.RunOptions(timeout_in_ms=60_000))


def test_a_loop_compiles_with_a_kernel_that_only_a_message_reads(sess):
    x = tf.placeholder(tf.float32, [6, 12])
    details = [tf.reshape(x[:, ::5], [-1])]

    def body(total):
        with tf.control_dependencies([tf.assert_positive(total, data=details)]):
            return total + 1

    assert sess.run(tf.while_loop(lambda t: t < 4, body, [x[0, 0]]), {x: np.ones((6, 12))}) == 4


def test_an_interpreted_loop_keeps_to_its_time_limit(sess, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(count_to(10**9, lambda i, x: x + 1, 0), options=tf.RunOptions(timeout_in_ms=20))
