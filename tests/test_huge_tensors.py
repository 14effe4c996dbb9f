"""Tensors of more than 2^31 elements. These need 7 GB, so they run only with GRAPHJIT_HUGE=1."""

import os

import numpy as np
import pytest

import graphjit as tf

pytestmark = pytest.mark.skipif(not os.environ.get("GRAPHJIT_HUGE"), reason="needs GRAPHJIT_HUGE=1")

ROWS, COLUMNS = 2**21 + 3, 1024
SIZE = ROWS * COLUMNS
MARKS = {5: 1, 2**31 - 1: 2, 2**31: 3, SIZE - 2: 9}  # every other element is 0
PLACES, VALUES = np.array(list(MARKS)), list(MARKS.values())
LONG = np.int64


@pytest.fixture(scope="module")
def marked():
    array = np.zeros(SIZE, np.int8)  # its untouched pages take no memory
    array[PLACES] = VALUES
    return array


def marks_of(array):
    flat = np.ravel(array)
    blocks = range(0, flat.size, 1 << 24)
    starts = [start for start in blocks if np.count_nonzero(flat[start : start + (1 << 24)])]
    places = [at + n for at in starts for n in np.flatnonzero(flat[at : at + (1 << 24)] != 0)[:9]]
    return {int(place): flat[place].item() for place in places}


def moved(to):
    return {to(place): value for place, value in MARKS.items()}


def table(x):
    return tf.reshape(x, [-1, COLUMNS])


def wide(x):
    return tf.cast(x, tf.int32)


# What to compute, and the elements of the result that are not 0.
CASES = {
    "elementwise": (lambda x: x * x + x, {at: n * n + n for at, n in MARKS.items()}),
    "where": (lambda x: tf.where(x > 2, x, tf.zeros_like(x)), {2**31: 3, SIZE - 2: 9}),
    "broadcast": (lambda x: table(x) * tf.ones([COLUMNS], tf.int8) + table(x)[1], MARKS),
    "sum": (lambda x: tf.reduce_sum(wide(x)), {0: 15}),
    "count": (lambda x: tf.count_nonzero(x - 1), {0: SIZE - 1}),
    "mean": (lambda x: tf.reduce_mean(tf.cast(x, tf.int64) + 7), {0: 7}),
    "float mean": (lambda x: tf.round(tf.reduce_mean(tf.cast(x, tf.float32) + 7)), {0: 7}),
    "any": (lambda x: tf.reduce_any(x > 8), {0: True}),
    "rows": (lambda x: tf.reduce_max(table(x), 1), moved(lambda at: at // COLUMNS)),
    "columns": (lambda x: tf.reduce_max(table(x), 0), moved(lambda at: at % COLUMNS)),
    "argmax": (tf.argmax, {0: SIZE - 2}),
    "argmin": (lambda x: tf.argmin(-x), {0: SIZE - 2}),
    "argmax of rows": (lambda x: tf.argmax(table(x), 1)[-1], {0: COLUMNS - 2}),
    "size": (lambda x: tf.size(x, out_type=tf.int64), {0: SIZE}),
    "shape": (lambda x: tf.shape(x, out_type=tf.int64), {0: SIZE}),
    "tail": (lambda x: x[-3:], {1: 9}),
    "element": (lambda x: x[2**31], {0: 3}),
    "far slice": (lambda x: x[2**31 - 1 : 2**31 + 1], {0: 2, 1: 3}),
    "tf.slice": (lambda x: tf.slice(x, LONG([2**31]), LONG([4])), {0: 3}),
    "stride": (lambda x: x[:: 2**30], {2: 3}),
    "reverse": (lambda x: x[::-1], moved(lambda at: SIZE - 1 - at)),
    "gather": (lambda x: tf.gather(x, PLACES), dict(enumerate(VALUES))),
    "gather rows": (lambda x: tf.gather(table(x), [ROWS - 1]), {COLUMNS - 2: 9}),
    "gather_nd": (lambda x: tf.gather_nd(table(x), [[ROWS - 1, COLUMNS - 2]]), {0: 9}),
    "concat": (
        lambda x: tf.concat([x[:4], x, x[5:6]], 0),
        {**moved(lambda at: at + 4), SIZE + 4: 1},
    ),
    "pad": (lambda x: tf.pad(x, [[1, 1]]), moved(lambda at: at + 1)),
    "split": (lambda x: tf.split(x, 2)[1][-2:], {0: 9}),
    "transpose": (
        lambda x: tf.transpose(table(x)),
        moved(lambda at: at % COLUMNS * ROWS + at // COLUMNS),
    ),
    "cumsum": (lambda x: tf.cumsum(x)[-1], {0: 15}),
    "scatter": (
        lambda x: tf.scatter_nd(PLACES[:, None], tf.gather(x, PLACES), LONG([SIZE])),
        MARKS,
    ),
    "indices": (lambda x: tf.where(x > 0)[:, 0], dict(enumerate(MARKS))),
}


@pytest.mark.parametrize("name", CASES)
def test_ops(marked, name):
    compute, expected = CASES[name]
    x = tf.placeholder(tf.int8, [None])
    with tf.Session() as sess:
        assert marks_of(sess.run(compute(x), {x: marked})) == expected


def test_a_program_for_a_small_feed_serves_a_huge_one(marked):
    x, sess = tf.placeholder(tf.int8, [None]), tf.Session()
    fetches = [tf.argmax(x), tf.reduce_sum(wide(x)), x[-2]]
    assert sess.run(fetches, {x: marked[:5000]}) == [5, 1, 0]
    assert sess.run(fetches, {x: marked}) == [SIZE - 2, 15, 9]


def test_a_program_for_a_small_feed_does_not_wrap_the_size_of_a_huge_one(marked):
    x, sess = tf.placeholder(tf.int8, [None]), tf.Session()
    size = tf.size(x) + wide(x[0])
    assert sess.run(size, {x: marked[:5000]}) == 5000
    with pytest.raises(tf.errors.InvalidArgumentError, match="int32"):
        sess.run(size, {x: marked})


def test_variables_and_checkpoints(marked, tmp_path):
    x = tf.placeholder(tf.int8, [SIZE])
    variable, saver = tf.Variable(x), tf.train.Saver()
    with tf.Session() as sess:
        sess.run(variable.initializer, {x: marked})
        sess.run(variable.assign_add(variable).op)
        sess.run(tf.scatter_update(variable, [SIZE - 1], np.int8([7])).op)
        saver.save(sess, tmp_path / "model")
    with tf.Session() as sess:
        saver.restore(sess, tmp_path / "model")
        tf.train.remove_checkpoint(tmp_path / "model")
        assert marks_of(sess.run(variable)) == {at: 2 * n for at, n in MARKS.items()} | {
            SIZE - 1: 7
        }


def test_a_constant_is_too_large_for_a_graph_def(marked, tmp_path):
    tf.constant(marked)
    with pytest.raises(ValueError, match="cannot be larger than 2 GB"):
        tf.train.write_graph(tf.get_default_graph(), tmp_path, "graph.pb", as_text=False)
