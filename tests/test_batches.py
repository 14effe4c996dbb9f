"""Session.run_batches, time limits and Ctrl-C."""

import io
import signal
import sys
import threading
import time

import numpy as np
import pytest

import graphjit as tf
from graphjit.session import progress

ROWS = 23
INPUTS = np.random.default_rng(0).normal(size=(ROWS, 3))
TARGETS = INPUTS.sum(1)


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def python_loop(sess, fetches, arrays, whole, size, epochs, seed):
    """The loop that docs/data.md promises."""
    orders, steps = tf.data.epoch_orders(ROWS, seed), []
    for _ in range(epochs):
        order = np.arange(ROWS) if seed is None else next(orders)
        for start in range(0, ROWS, size):
            rows = order[start : start + size]
            steps.append(sess.run(fetches, whole | {x: v[rows] for x, v in arrays.items()}))
    return steps


@pytest.mark.parametrize("host_op", [False, True])
@pytest.mark.parametrize(
    ("size", "epochs", "seed"), [(5, 3, 1), (1, 1, None), (99, 2, 2), (8, 2, None)]
)
def test_the_numbers_are_those_of_the_python_loop(size, epochs, seed, host_op):
    with tf.Graph().as_default():
        x, y = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None])
        rate, scales = tf.placeholder(tf.float32), tf.placeholder(tf.float32, [3])
        w = tf.Variable(tf.zeros([3]))
        noisy = tf.nn.dropout(tf.Print(x, [], first_n=0) if host_op else x, 0.9, seed=1)
        guess = tf.reduce_sum(noisy * w * scales, 1)
        loss = tf.reduce_mean(tf.square(guess - y))
        fetches = {"loss": loss, "rest": (guess, w, tf.train.AdamOptimizer(rate).minimize(loss))}
        arrays, whole = {x: INPUTS, y: TARGETS}, {rate: 0.1, scales: [1, 2, 3]}
        ours, theirs = tf.Session(), tf.Session()
        for each in (ours, theirs):
            each.run(tf.global_variables_initializer())
    found = ours.run_batches(fetches, arrays | whole, size, epochs, seed is not None, seed)
    steps = python_loop(theirs, fetches, arrays, whole, size, epochs, seed)
    guesses, weights, _ = zip(*(step["rest"] for step in steps), strict=True)
    np.testing.assert_array_equal(found["loss"], [step["loss"] for step in steps], strict=True)
    np.testing.assert_array_equal(found["rest"][0], np.concatenate(guesses), strict=True)
    np.testing.assert_array_equal(found["rest"][1], np.stack(weights), strict=True)
    assert found["rest"][2] is None
    assert ours.cache_info().executables == theirs.cache_info().executables


def test_rows_of_every_width_arrive_whole(sess):
    x = tf.placeholder(tf.uint8, [None, None])
    y = x + 1
    for width in (0, 1, 3, 4, 7, 8, 13, 16, 17, 32, 33, 64, 65):
        rows = np.random.default_rng(width).integers(255, size=(ROWS, width), dtype=np.uint8)
        found = sess.run_batches(y, {x: rows}, 5, seed=4)
        np.testing.assert_array_equal(found, rows[next(tf.data.epoch_orders(ROWS, 4))] + 1)


def test_many_epochs_keep_to_the_documented_order(sess):
    x, orders = tf.placeholder(tf.int32, [None]), tf.data.epoch_orders(5000, 5)
    found = sess.run_batches(x * 1, {x: np.arange(5000)}, 7, epochs=9, seed=5)
    np.testing.assert_array_equal(found.reshape(9, -1), [next(orders) for _ in range(9)])


def test_every_order_is_equally_likely():
    orders = tf.data.epoch_orders(4, seed=0)
    seen, counts = np.unique([next(orders) for _ in range(12_000)], axis=0, return_counts=True)
    np.testing.assert_array_equal(np.sort(seen), [range(4)] * 24)
    assert np.sum((counts - 500) ** 2 / 500) < 50  # the 99.9th centile of chi-squared
    assert [next(tf.data.epoch_orders(rows)).tolist() for rows in (0, 1)] == [[], [0]]


def test_python_makes_no_call_for_each_step(sess, monkeypatch):
    x = tf.placeholder(tf.float32, [None, 3])
    monkeypatch.setattr(sess, "run", pytest.fail)
    assert sess.run_batches(tf.reduce_sum(x), {x: INPUTS}, 4, 10).shape == (60,)
    assert sum(sess.cache_info()[:2]) == 60


def test_results_that_differ_in_shape_and_feeds_that_set_shapes(sess):
    n, words = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.string, [None])
    run = lambda y: sess.run_batches(y, {n: [2, 0, 1, 3, 1]}, 2, shuffle=False)  # noqa: E731
    assert run(tf.range(n[0])).tolist() == [0, 1, 0, 0]
    assert run(tf.boolean_mask(n, n > 1)).tolist() == [2, 3]
    assert [each.shape for each in run(n[:, None] * n)] == [(2, 2), (2, 2), (1, 1)]
    assert sess.run_batches(words + "!", {words: ["a", "b", "c"]}, 2, 1, False)[2] == b"c!"


def test_fixed_batches_sparse_feeds_and_no_steps(sess):
    x, mixing = tf.placeholder(tf.float32, [4, 3]), tf.sparse_placeholder(tf.float32)
    y = tf.sparse_tensor_dense_matmul(mixing, x)
    first_row = tf.SparseTensorValue([[0, 0]], [1.0], [1, 4])
    found = sess.run_batches(y, {x: INPUTS[:8], mixing: first_row}, 4, shuffle=False)
    np.testing.assert_allclose(found.reshape(2, 3), INPUTS[[0, 4]], rtol=1e-6)
    assert sess.run_batches(-x, {x: INPUTS[:4]}, 4).shape == (1, 4, 3)
    assert sess.run_batches(-x, {x: INPUTS[:0]}, 4).shape == (0, 4, 3)
    assert sess.run_batches(tf.reduce_sum(x), {x: INPUTS[:8]}, 4, epochs=0).shape == (0,)


def test_bad_arguments_are_refused_before_any_step(sess):
    x, y = tf.placeholder(tf.float32, [None, 3], "x"), tf.placeholder(tf.float32, None, "y")
    fixed, count = tf.placeholder(tf.float32, [4, 3], "fixed"), tf.Variable(0)
    sess.run(count.initializer)
    for feeds, size, kind, message in [
        ({x: INPUTS, y: TARGETS[1:]}, 4, ValueError, "'x:0' has 23 rows, 'y:0' has 22 rows"),
        ({fixed: INPUTS}, 4, ValueError, r"shape \(3, 3\) for Tensor 'fixed:0'"),
        ({y: 1.0}, 4, ValueError, "nothing to cut"),
        (None, 4, ValueError, "nothing to cut"),
        ({x: INPUTS}, 0, ValueError, "`batch_size` must be at least 1"),
        ({x: INPUTS}, 2.5, TypeError, "`batch_size` must be an integer"),
    ]:
        with pytest.raises(kind, match=message):
            sess.run_batches(count.assign_add(1), feeds, size)
    assert sess.run(count) == 0


def test_a_failed_step_is_explained_and_leaves_the_earlier_ones(sess):
    ids, total = tf.placeholder(tf.int32, [None]), tf.Variable(0)
    sess.run(total.initializer)
    step = total.assign_add(tf.reduce_sum(tf.gather([1, 10], ids)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
        sess.run_batches(step, {ids: [0, 1, 1, 1, 0, 7, 0, 0]}, 2, shuffle=False)
    assert sess.run(total) == 31


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wanted", "quiet", "shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 60, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 60, True),
    ],
)
def test_the_progress_bar(sess, monkeypatch, stream, wanted, quiet, shown):
    x = tf.placeholder(tf.float32, [None])
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    sess.run_batches([x * 2, tf.reduce_max(x)], {x: np.arange(9)}, 2, 1, False, progress=wanted)
    text = sys.stderr.getvalue()
    assert all(part in text for part in ("5/5", "step/s", "loss=8")) if shown else not text


def ctrl_c(function):
    """Calls a function and interrupts it. Tells how late it stopped."""
    sent, clock = [], time.pthread_getcpuclockid(threading.get_ident())

    def fire():
        sent.append(time.clock_gettime(clock))
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, fire).start()
        function()
    return time.clock_gettime(clock) - sent[0]  # of this thread's work, whatever the load


def counters(amount):
    a, b = tf.Variable(0), tf.Variable(tf.zeros([50_000], tf.int32))
    return a, b, tf.group(a.assign_add(amount), b.assign_add(tf.fill([50_000], amount)))


def test_ctrl_c_stops_run_batches_between_steps(sess):
    x = tf.placeholder(tf.int32, [None])
    a, b, step = counters(x[0])
    sess.run(tf.global_variables_initializer())
    sess.run_batches(step, {x: [1, 1, 1]}, 2)
    assert ctrl_c(lambda: sess.run_batches(step, {x: [1, 1, 1]}, 2, epochs=10**12)) < 0.1
    sess.run(step, {x: [1]})
    assert sess.run(a) > 3 and (sess.run(b) == sess.run(a)).all()


def test_ctrl_c_leaves_no_half_step_in_a_run_of_stages(sess):
    ones = tf.data.Dataset.from_tensor_slices([1, 1]).repeat().map(tf.abs)
    a, b, step = counters(ones.make_one_shot_iterator().get_next())
    with tf.control_dependencies([step]):
        step = tf.py_func(lambda: None, [], [])
    sess.run(tf.global_variables_initializer())
    sess.run(step)
    for _ in range(3):
        ctrl_c(lambda: [sess.run(step) for _ in iter(int, 1)])
        sess.run(step)
        assert (sess.run(b) == sess.run(a)).all()


def endless_loop(host_op):
    x, trips = tf.placeholder(tf.int32, []), tf.Variable(0)

    def body(i):
        with tf.control_dependencies([trips.assign_add(1)]):
            return (tf.Print(i, [], first_n=0) if host_op else i) % 7 + 1

    return x, trips, tf.while_loop(lambda i: i > 0, body, [x])


@pytest.mark.parametrize("host_op", [False, True])
def test_an_endless_loop_stops_and_changes_nothing(sess, host_op):
    x, trips, y = endless_loop(host_op)
    sess.run(trips.initializer)
    options = tf.RunOptions(timeout_in_ms=50)
    for _ in range(2):  # the first run compiles
        started = time.thread_time()
        with pytest.raises(tf.errors.DeadlineExceededError, match="50 ms"):
            sess.run(y, {x: 1}, options, tf.RunMetadata())
    assert time.thread_time() - started < 0.15
    assert ctrl_c(lambda: sess.run(y, {x: 1})) < 0.1
    assert sess.run([y, trips], {x: -1}) == [-1, 0]


def test_a_session_wide_limit_binds_every_run():
    with tf.Graph().as_default():
        x, trips, y = endless_loop(host_op=False)
        rows = tf.placeholder(tf.int32, [None])
        by_rows = tf.while_loop(lambda i: i > 0, lambda i: i % 7 + 1, [rows[0]])
        nothing = tf.data.Dataset.range(2).repeat().filter(lambda n: n < 0)
        sess = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=200))
        sess.run(trips.initializer)
        assert [sess.run(y, {x: 0}) for _ in range(2)] == [0, 0]
        for stuck in (
            lambda: sess.run(y, {x: 1}),
            lambda: sess.run_batches(by_rows, {rows: [0, 1]}, 1),
            lambda: sess.run(nothing.make_one_shot_iterator().get_next()),
        ):
            with pytest.raises(tf.errors.DeadlineExceededError):
                stuck()
        slow = tf.py_func(lambda: time.sleep(0.25), [], [])
        assert sess.run(slow, options=tf.RunOptions(timeout_in_ms=60_000)) is None
        with pytest.raises(TypeError, match="RunOptions"):
            sess.run(slow, options=5)
