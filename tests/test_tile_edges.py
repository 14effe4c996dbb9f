"""Rows that end inside a vector, with a guard page at either end of every buffer."""

import os
import subprocess
import sys

import numpy as np
import pytest
from fences import fenced, fences_everywhere

import graphjit as tf
from graphjit.codegen.host import host_machine

COLUMNS = (7, 9, 20, 33, 35, 43, 47, 70)


@pytest.mark.parametrize(
    "dtype, at_end", [("float32", False), ("float32", True), ("float64", False), ("int32", True)]
)
def test_ragged_products_are_exact(dtype, at_end, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_ALWAYS_COMPILE", "1")
    random, feeds, fetches, expected = np.random.default_rng(0), {}, [], []

    def fed(shape, declared):
        array = random.integers(-3, 4, shape).astype(dtype)
        feeds[x := tf.placeholder(dtype, declared)] = fenced(array, at_end)
        return x, array

    with tf.Graph().as_default(), fences_everywhere(at_end), tf.Session() as sess:
        x, rows = fed((13, 37), [None, 37])
        for columns in COLUMNS:
            (w, weights), (t, turned) = (fed(s, s) for s in [(37, columns), (columns, 37)])
            fetches += [x @ w + 1, tf.matmul(x, t, transpose_b=True) > 0]
            expected += [rows @ weights + 1, rows @ turned.T > 0]
        for got, wanted in zip(sess.run(fetches, feeds), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("at_end", [False, True])
def test_ragged_padding_reads_nothing_outside(dtype, at_end, monkeypatch):
    """The upper half of each vector lies wholly in the padding, and only some of it is used."""
    monkeypatch.setenv("GRAPHJIT_ALWAYS_COMPILE", "1")
    array = np.ones((3, 5), dtype)
    with tf.Graph().as_default(), fences_everywhere(at_end), tf.Session() as sess:
        x = tf.placeholder(dtype, array.shape)
        padded = [tf.pad(x, [[1, 1], [2, after]], constant_values=2) for after in range(2, 10)]
        checks = [tf.assert_less(each, tf.constant(3, dtype)) for each in padded]
        _, sums = sess.run([checks, list(map(tf.reduce_sum, padded))], {x: fenced(array, at_end)})
    assert sums == [10 * (7 + after) - 15 for after in range(2, 10)]


def assert_exact(fetches_of, shapes, at_end, monkeypatch):
    """Against the interpreter, on small whole numbers. The first input has any number of rows."""
    random = np.random.default_rng(0)
    arrays = [fenced(random.integers(-1, 2, s).astype("float32"), at_end) for s in shapes]

    def run():
        with tf.Graph().as_default(), fences_everywhere(at_end), tf.Session() as sess:
            inputs = [tf.placeholder(tf.float32, s) for s in [(None, *shapes[0][1:]), *shapes[1:]]]
            return sess.run(fetches_of(*inputs), dict(zip(inputs, arrays, strict=True)))

    compiled = run()
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    for got, wanted in zip(compiled, run(), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("columns, at_end", [(64, False), (79, True), (97, False), (128, True)])
def test_ragged_loops_with_an_interior(columns, at_end, monkeypatch):
    """These are long enough for a second body, without masks."""

    def fetches_of(x, w):
        padded = tf.pad(x, [[1, 1], [17, 3]], constant_values=2)
        shifted = padded[2:, :columns] + padded[:-2, 20:] * padded[1:-1, 16:-4]
        pooled = tf.nn.max_pool1d(tf.reshape(x, [1, -1, 1]), 3, 1, "SAME")
        sums = [tf.reduce_sum(shifted, axis) for axis in (0, 1, None)]
        return [shifted, pooled, *sums, tf.nn.relu(x @ w) + shifted, tf.reduce_max(x - 2)]

    assert_exact(fetches_of, [(131, columns), (columns, columns)], at_end, monkeypatch)


@pytest.mark.parametrize("length, before, after", [(6, 1, 2), (2, 9, 1), (1, 0, 1), (11, 3, 7)])
def test_ragged_padding_beside_whole_rows_of_padding(length, before, after, monkeypatch):
    """No lane is ever live in some of the vectors."""
    monkeypatch.setenv("GRAPHJIT_ALWAYS_COMPILE", "1")

    def fetches_of(x):
        inputs = [tf.cast(x, dtype) for dtype in ("float32", "float64", "int32", "int16", "int8")]
        return [tf.pad(each, [[0, 2], [1, 2], [before, after]]) // 2 for each in inputs]

    assert_exact(fetches_of, [(4, 15, length)], True, monkeypatch)


def test_ragged_operands_that_are_spaced_or_packed(monkeypatch):
    def fetches_of(x, w, images, filters):
        doubled = x * 2
        joined, stacked = tf.concat([x + 1, doubled, x], 0), tf.stack([x - 1, x * 3, x], 1)
        spaced = [joined @ w, tf.reshape(doubled, [-1]), tf.einsum("btc,cd->btd", stacked, w)]
        shared = [(x + n) @ w for n in range(4)]
        aligned = tf.nn.conv2d(images, filters, 1, "SAME")
        return [*spaced, tf.reduce_sum(joined, 0), *shared, aligned]

    shapes = (29, 200), (200, 512), (4, 17, 17, 8), (3, 3, 8, 35)
    assert_exact(fetches_of, shapes, True, monkeypatch)


@pytest.mark.parametrize("rows, depth", [(1, 1001), (1, 4201), (0, 4201), (2, 4201)])
def test_ragged_products_of_a_row_and_large_weights(rows, depth, monkeypatch):
    def fetches_of(x, w):
        return [tf.nn.relu(x @ w + 1), x[:, 3:] @ w[3:, 5:]]

    assert_exact(fetches_of, [(rows, depth), (depth, 1003)], True, monkeypatch)


def test_ragged_work_on_one_example_is_shared(monkeypatch):
    def fetches_of(image, filters, planes):
        y = tf.nn.conv2d(image, filters, 1, "SAME")
        gradients = tf.gradients(y, [image, filters], tf.clip_by_value(y, -1, 1))
        return [y, *gradients, tf.transpose(planes, [0, 2, 3, 1]) + 1]

    shapes = (1, 7, 9, 256), (3, 3, 256, 35), (2, 3, 111, 113)
    assert_exact(fetches_of, shapes, True, monkeypatch)


@pytest.mark.parametrize("rows", [0, 3, 41])
def test_prefetching_from_a_large_table_reads_no_index_past_the_last(rows, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_ALWAYS_COMPILE", "1")
    random = np.random.default_rng(0)
    table = random.integers(-3, 4, (7001, 43)).astype("float32")
    ids, order = (random.integers(0, 7001, shape, "int32") for shape in [(rows, 3), 7001])
    with tf.Graph().as_default(), fences_everywhere(at_end=True), tf.Session() as sess:
        weights, fed = tf.Variable(table), tf.placeholder(tf.int32, [None, 3])
        found, twice = tf.gather(weights, fed), tf.gather(weights, tf.gather(order, fed))
        sess.run(weights.initializer)
        fetches = [tf.reduce_sum(found, 2), twice + 1, tf.scatter_add(weights, fed, found * 2)]
        sums, moved, updated = sess.run(fetches, {fed: fenced(ids, at_end=True)})
    np.testing.assert_array_equal(sums, table[ids].sum(2))
    np.testing.assert_array_equal(moved, table[order[ids]] + 1)
    np.add.at(table, ids, table[ids] * 2)
    np.testing.assert_array_equal(updated, table)


def test_the_same_with_avx2_alone():
    if not host_machine().has("avx512bw"):
        pytest.skip("this processor has run that code already, or cannot")
    cpu = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi2"}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-k", "ragged", __file__]
    run = subprocess.run(command, env=os.environ | cpu, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
