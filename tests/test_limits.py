"""What docs/limits.md promises, and what happens past it."""

from functools import reduce

import numpy as np
import pytest

import graphjit as tf
from graphjit.runtime.arrays import allocate


@pytest.mark.parametrize("shape", [[2] * 21, [1] * 30 + [2, 3]])
def test_high_ranks(shape):
    x, value = tf.placeholder(tf.int8, shape), np.random.default_rng(0).integers(9, size=shape)
    assert np.array_equal(tf.Session().run(tf.transpose(x) + 1, {x: value}), value.T + 1)


def test_a_rank_that_numpy_lacks_is_refused():
    x = tf.placeholder(tf.float32, [1])
    with pytest.raises(ValueError, match="64"):
        tf.Session().run(tf.reshape(x, [1] * 65), {x: [1]})


def test_a_deep_graph_runs_and_has_a_gradient(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    x = y = tf.placeholder(tf.float32, [])
    for _ in range(2001):
        y = 1 - y
    assert tf.Session().run([y, *tf.gradients(y, x)], {x: 3}) == [-2, -1]


def test_loops_nest_only_so_deep():
    def nested(depth, x):
        return tf.while_loop(lambda x: x < 1, lambda x: nested(depth - 1, x), [x]) if depth else x

    assert nested(12, tf.constant(0)).shape == ()
    with pytest.raises(ValueError, match="at most 12"):
        nested(13, tf.constant(0))


def test_a_hundred_branches_nest(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    x = tf.placeholder(tf.int32, [])

    def branch(n):
        return tf.cond(tf.equal(x, n), lambda: x * n, lambda: branch(n + 1)) if n < 100 else -x

    assert tf.Session().run(branch(0), {x: 98}) == 98 * 98


def test_a_switch_has_a_thousand_cases(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    x, sess = tf.placeholder(tf.int32, []), tf.Session()
    y = tf.switch_case(x, [lambda n=n: tf.constant(n) for n in range(1000)], lambda: -x)
    assert [sess.run(y, {x: n}) for n in (-3, 0, 499, 500, 1000)] == [3, 0, 499, 500, -1000]


def test_a_long_case_takes_only_the_first_branch_that_holds():
    x, total, sess = tf.placeholder(tf.float32, []), tf.Variable(0.0), tf.Session()
    pairs = [(x <= n, lambda n=n: x * n + 0 * total.assign_add(n)) for n in map(float, range(70))]
    (slope,) = tf.gradients(y := tf.case(pairs, lambda: -x), x)
    sess.run(total.initializer)
    found = [sess.run([y, slope], {x: n}) for n in range(71)]
    assert found == [*([n * n, n] for n in range(70)), [-70, -1]]
    assert sess.run(total) == sum(range(70))


@pytest.mark.parametrize("order", [1, -1])
def test_thousands_of_datasets_are_concatenated(order):
    datasets = [tf.data.Dataset.from_tensors(n) for n in range(2000)]
    joined = reduce(lambda *pair: tf.data.Dataset.concatenate(*pair[::order]), datasets)
    batch = joined.repeat(2).batch(9999).make_one_shot_iterator().get_next()
    assert tf.Session().run(batch).tolist() == [*range(2000)][::order] * 2


def test_two_hundred_transformations_are_chained():
    dataset = tf.data.Dataset.range(3)
    for _ in range(200):
        dataset = dataset.map(lambda x: x + 1)
    assert tf.Session().run(dataset.make_one_shot_iterator().get_next()) == 200


def test_a_graph_that_is_too_large_for_a_file_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("graphjit.formats.messages.LARGEST_MESSAGE", 10_000)
    variable, sess = tf.Variable(np.arange(2000)), tf.Session()
    sess.run(variable.initializer)
    with pytest.raises(ValueError, match="MetaGraphDef cannot be larger than 2 GB"):
        tf.train.Saver().save(sess, tmp_path / "model")
    with pytest.raises(ValueError, match="A GraphDef cannot be larger than 2 GB"):
        tf.train.write_graph(sess.graph, tmp_path, "graph.pb", as_text=False)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "measure", [tf.size, tf.shape, lambda x: tf.argmax(x, output_type=tf.int32), tf.nn.top_k]
)
def test_sizes_and_places_never_wrap_around(measure):
    length = tf.placeholder(tf.int64, [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="int32"):
        tf.Session().run(measure(tf.fill([length], 1.0)), {length: 2**31 + 1})
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="int32"):
        tf.Session().run(measure(tf.zeros([2**31 + 1])))


@pytest.mark.parametrize("compute", [tf.identity, lambda x: tf.reduce_sum(tf.cumsum(x))])
def test_more_memory_than_can_be_addressed(compute):
    shape, sess = tf.placeholder(tf.int64, [3]), tf.Session()
    y = compute(tf.fill(shape, 1.0))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        sess.run(y, {shape: [2**31, 2**31, 4]})
    assert np.sum(sess.run(y, {shape: [1, 2, 3]})) == 6
    with pytest.raises(MemoryError):
        allocate((2**70,), np.int8)
