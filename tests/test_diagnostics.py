"""GRAPHJIT_CHECK_NUMERICS, and the warning about a graph that keeps growing."""

import warnings

import numpy as np
import pytest

import graphjit as tf

INF, NAN = np.inf, np.nan


@pytest.fixture
def checking(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_CHECK_NUMERICS", "1")


FAULTS = {
    "hidden by a later op": (lambda x: tf.where(x > 0, tf.sqrt(x), x), [-1, 4], "Sqrt.*a NaN"),
    "the first of two": (lambda x: tf.log(x) * 0, [0, 1], "Log.*an infinity from finite"),
    "from an infinity": (lambda x: x * 0, [INF, 1], "Mul.*a NaN from inputs that hold an inf"),
    "after a denormal": (lambda x: tf.log(x * x), [1e-20, 1], "Log.*an infinity"),
    "half": (lambda x: tf.cast(x, tf.float16), [1e6, 1], "Cast.*an infinity"),
    "complex": (lambda x: tf.square(tf.complex(x, x)), [1e30, 1], "Square.*made"),
    "host": (lambda x: tf.linalg.det(tf.diag(x)), [1e30, 1e30], "Determinant.*an infinity"),
    "loop": (lambda x: tf.scan(lambda a, b: a * b, tf.tile(x, [9])), [1e9, 1], "Mul 'scan/"),
    "branch": (lambda x: tf.cond(x[0] < 1, lambda: tf.log(x), lambda: x), [0, 1], "Log"),
}


@pytest.mark.parametrize(("build", "value", "message"), FAULTS.values(), ids=FAULTS)
def test_the_first_faulty_op_is_named(checking, build, value, message):
    x = tf.placeholder(tf.float32, [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=message) as raised:
        tf.Session().run(build(x), {x: value})
    assert f"{__file__}:{build.__code__.co_firstlineno}" in raised.value.message


@pytest.mark.parametrize(
    ("build", "value", "expected"),
    [
        (lambda x: tf.nn.softmax(x + [0, -INF]), [1, 2], [1, 0]),
        (lambda x: x * 2, [NAN, INF], [NAN, INF]),
        (lambda x: x * 2, [], []),
        (lambda x: tf.cond(x[0] > 0, lambda: tf.log(x), lambda: x), [0, 1], [0, 1]),
    ],
    ids=["mask", "fed", "empty", "branch not taken"],
)
def test_what_no_op_has_made_passes(checking, build, value, expected):
    x = tf.placeholder(tf.float32, [None])
    np.testing.assert_equal(tf.Session().run(build(x), {x: value}), expected)


def test_a_faulty_step_changes_no_variable(checking):
    x, w, steps = tf.placeholder(tf.float32, [2]), tf.Variable([1.0, 2.0]), tf.Variable(0)
    loss = tf.reduce_sum(tf.sqrt(w * x))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, steps)
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    sess.run(train, {x: [1, 1]})
    before = sess.run([w, steps])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Sqrt_grad"):
        sess.run(train, {x: [1, 0]})
    np.testing.assert_equal(sess.run([w, steps]), before)
    assert before[1] == 1


def test_building_ops_in_the_loop_warns_once_at_that_line():
    x, sess = tf.constant(1), tf.Session()
    with pytest.warns(RuntimeWarning, match="keeps growing") as caught:
        for step in range(40):
            new = x + step
            sess.run(new)
            sess.run(x * step)
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, new.op.line)]


def test_ops_that_are_never_fetched_are_reported_on_closing():
    x = tf.constant(1)
    with pytest.warns(RuntimeWarning, match="keeps growing") as caught, tf.Session() as sess:
        for _ in range(20):
            sess.run(x)
            unused = -x
    assert caught[0].lineno == unused.op.line


def test_loading_weights_and_fetching_many_tensors_do_not_warn():
    variables = [tf.Variable(0) for _ in range(30)]
    with warnings.catch_warnings(action="error"), tf.Session() as sess:
        doubles = [variable * 2 for variable in variables]
        for number, variable in enumerate(variables):
            sess.run(variable.assign(number))
        assert [sess.run(double) for double in doubles] == list(range(0, 60, 2))
