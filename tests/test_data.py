"""What tf.data and the host ops promise beyond TensorFlow's recorded answers."""

import contextlib
import itertools
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import graphjit as tf

Dataset = tf.data.Dataset


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def rest_of(sess, element):
    values = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            values.append(sess.run(element))
    return values


def drained(sess, dataset):
    return rest_of(sess, dataset.make_one_shot_iterator().get_next())


def random_pipeline(dataset, generator):
    for _ in range(5):
        n, m = (int(x) for x in generator.integers(1, 9, 2))
        steps = [
            lambda x: x.shuffle(n * m, seed=m, reshuffle_each_iteration=False),
            lambda x: x.batch(n, drop_remainder=m > 4).unbatch(),
            lambda x: x.batch(n).shuffle(m, seed=n, reshuffle_each_iteration=False).unbatch(),
            lambda x: x.repeat(m % 3 + 1),
            lambda x: x.skip(n),
            lambda x: x.take(n * 100),
            lambda x: x.shard(2, m % 2),
            lambda x: x.cache(),
        ]
        dataset = steps[generator.integers(len(steps))](dataset)
    return dataset.batch(7)


@pytest.mark.parametrize("seed", range(25))
def test_rows_in_bulk_behave_as_separate_elements(sess, seed):
    sources = Dataset.range(700), Dataset.from_generator(lambda: range(700), tf.int64, [])
    bulk, separate = (
        [x.tolist() for x in drained(sess, random_pipeline(source, np.random.default_rng(seed)))]
        for source in sources
    )
    assert bulk == separate and bulk


def test_unseeded_shuffles_differ_between_passes_and_sessions(sess):
    element = Dataset.range(50).shuffle(50).batch(50).repeat(2).make_one_shot_iterator().get_next()
    orders = [tuple(x) for each in (sess, tf.Session()) for x in rest_of(each, element)]
    assert len(set(orders)) == 4 and {tuple(sorted(x)) for x in orders} == {tuple(range(50))}


def test_a_seed_may_be_fed(sess):
    seed, numbers = tf.placeholder(tf.int64, []), Dataset.range(9)
    iterator = numbers.shuffle(9, seed).make_initializable_iterator()
    sess.run(iterator.initializer, {seed: 4})
    assert rest_of(sess, iterator.get_next()) == drained(sess, numbers.shuffle(9, 4))


def test_threads_share_an_iterator_and_each_element_comes_once(sess):
    dataset = Dataset.range(4000).shuffle(100).map(lambda x: x + 1).batch(3)
    element, total = dataset.make_one_shot_iterator().get_next(), tf.Variable(np.int64(0))
    sess.run(total.initializer)
    fetches = [element, total.assign_add(tf.reduce_sum(element))]
    with ThreadPoolExecutor(4) as pool:
        steps = [x for part in pool.map(lambda _: rest_of(sess, fetches), range(4)) for x in part]
    assert sorted(np.concatenate([batch for batch, _ in steps])) == list(range(1, 4001))
    assert sess.run(total) == 4000 * 4001 // 2


def test_nobody_can_change_a_dataset_from_outside(sess):
    x, rows = tf.placeholder(tf.int64, [2]), np.array([1, 2])
    iterator = Dataset.from_tensors(x).cache().repeat(3).make_initializable_iterator()
    element = iterator.get_next()
    sess.run(iterator.initializer, {x: rows})
    rows[:] = sess.run(element)[:] = 0
    sess.run(tf.py_func(lambda array: array.fill(0), [element], []))
    assert sess.run(element).tolist() == [1, 2]


def test_map_functions_are_compiled_once(sess):
    dataset = Dataset.range(50).batch(8).map(lambda x: x * x)
    iterator = dataset.make_initializable_iterator()
    element, counts = iterator.get_next(), []
    for _ in range(2):
        sess.run(iterator.initializer)
        assert np.concatenate(rest_of(sess, element)).tolist() == [n * n for n in range(50)]
        counts.append(sess._shared.programs_made)
    assert counts[0] == counts[1] and sess._shared.resources.steps_run == 14


def test_map_functions_may_hold_branches_and_loops(sess):
    limit = tf.constant(3, tf.int64) + 1

    def function(n):
        power = tf.while_loop(lambda i, p: i < n, lambda i, p: (i + 1, p * limit), [n * 0, n])[1]
        return tf.cond(n < limit, lambda: power, lambda: -limit)

    assert drained(sess, Dataset.range(5).map(function)) == [0, 4, 32, 192, -4]


def test_an_iterator_may_be_read_in_a_loop(sess):
    iterator, zero = Dataset.range(10).make_one_shot_iterator(), np.int64(0)
    _, total = tf.while_loop(
        lambda i, s: i < 4, lambda i, s: (i + 1, s + iterator.get_next()), [0, zero]
    )
    assert rest_of(sess, total) == [6, 22]


def test_errors_name_the_cause_and_the_line(sess, tmp_path):
    ragged = Dataset.range(3).map(tf.range).batch(3)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)padded_batch.*ragged = "):
        drained(sess, ragged)
    with pytest.raises(tf.errors.NotFoundError, match="数据"):
        drained(sess, tf.data.TextLineDataset(tmp_path / "数据.txt"))
    with pytest.raises(RuntimeError, match="eager"):
        iter(ragged)


def test_an_exception_in_python_keeps_its_traceback_and_changes_no_variable(sess):
    def divide(n):
        return 1 // int(n)

    count = tf.Variable(0)
    sess.run(count.initializer)
    generated = Dataset.from_generator(lambda: map(divide, [0]), tf.int64).make_one_shot_iterator()
    for y in (tf.py_func(divide, [count.assign_add(1) - 1], tf.int64), generated.get_next()):
        with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError") as caught:
            sess.run(y)
        assert "return 1 // int(n)" in "".join(traceback.format_exception(caught.value))
    assert sess.run(count) == 0


def test_a_py_func_may_run_the_session(sess):
    inner, outer = tf.Variable(0), tf.Variable(0)
    sess.run(tf.global_variables_initializer())
    bump = inner.assign_add(1)
    step = outer.assign_add(tf.reshape(tf.py_func(lambda: sess.run(bump), [], tf.int32), []))
    assert [sess.run(step) for _ in range(3)] == [1, 3, 6]


def test_print_writes_as_tensorflow_does(sess, capsys):
    x = tf.placeholder(tf.float32, [2, 3])
    short = tf.Print(x, [x, "a", 1.5, [True], ["x", "y"]], "msg", first_n=1)
    for _ in range(2):
        sess.run(tf.Print(short, [x], summarize=5), {x: np.arange(6).reshape(2, 3)})
    longer = "[[0 1 2][3 4...]...]\n"
    assert capsys.readouterr().err == "msg[[0 1 2]...][a][1.5][1][x y]\n" + longer * 2


def test_an_assertion_stays_in_native_code_and_shows_its_values(sess):
    x = tf.placeholder(tf.int32, [None], "x")
    with tf.control_dependencies([tf.assert_less(x, 3, message="too big")]):
        y = x + 1
    assert sess.run(y, {x: [1, 2]}).tolist() == [2, 3] and sess._shared.resources.steps_run == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"too big.*x < y.*x:0.*\[1 7\]"):
        sess.run(y, {x: [1, 7]})


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_text_file_reads_the_same_however_it_was_saved(sess, tmp_path, mark, end):
    lines = [b"1,a", b"", "é\u2028\ufeff".encode(), b"\xff"]
    for last in (b"", end):
        (tmp_path / "saved").write_bytes(mark + end.join(lines) + last)
        assert drained(sess, tf.data.TextLineDataset(tmp_path / "saved")) == lines


def interrupted_at(moment, function):
    """Calls `function`, with a Ctrl-C at that call or return among those that the readers make."""
    moments = itertools.count()

    def watch(frame, event, _):
        in_reader = Path(frame.f_code.co_filename).stem in ("readers", "shuffling", "inputs")
        if in_reader and event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        return function()
    finally:
        sys.setprofile(None)


def test_ctrl_c_inside_get_next_loses_no_element(sess, tmp_path):
    (tmp_path / "lines").write_text("1\n2\n3\n")
    rows = Dataset.range(9).skip(1).take(7).cache().repeat(2).shuffle(4, 1).batch(3).unbatch()
    lines = tf.data.TextLineDataset(tmp_path / "lines").repeat().map(tf.string_to_number)
    dataset = Dataset.zip((rows.filter(lambda n: n > 1), lines)).shuffle(3, 1).batch(5)
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()

    def read_into(batches):
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                batches.append(sess.run(element))

    for moment in itertools.count():
        sess.run(iterator.initializer)
        batches, has_finished = [], False
        with contextlib.suppress(KeyboardInterrupt):
            has_finished = not interrupted_at(moment, partial(read_into, batches))
        read_into(batches)
        numbers, parsed = (sorted(np.concatenate(x)) for x in zip(*batches, strict=True))
        assert numbers == sorted([*range(2, 8)] * 2) and parsed == sorted([1, 2, 3] * 4), moment
        if has_finished:
            break
    assert moment > 500


def test_a_time_limit_binds_a_long_search_for_an_element(sess):
    for dataset in (
        Dataset.range(10**15).skip(10**14),
        Dataset.range(0).repeat(10**14),
        Dataset.from_generator(itertools.count, tf.int64).batch(10**9),
    ):
        element = dataset.make_one_shot_iterator().get_next()
        with pytest.raises(tf.errors.DeadlineExceededError):
            sess.run(element, options=tf.RunOptions(timeout_in_ms=20))
