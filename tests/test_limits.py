"""What docs/limits.md promises, and what happens past it."""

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


def test_loops_nest_only_so_deep():
    def nested(depth, x):
        return tf.while_loop(lambda x: x < 1, lambda x: nested(depth - 1, x), [x]) if depth else x

    assert nested(12, tf.constant(0)).shape == ()
    with pytest.raises(ValueError, match="at most 12"):
        nested(13, tf.constant(0))


def test_a_hundred_branches_nest(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    x = tf.placeholder(tf.int32, [])
    y = tf.switch_case(x, [lambda n=n: x * n for n in range(100)])
    assert tf.Session().run(y, {x: 98}) == 98 * 98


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
