"""What published TensorFlow 1 programs need, beyond the answers in the conformance cases."""

import gc

import numpy as np
import pytest

import graphjit as tf
from graphjit.session import lowering


def test_making_a_program_does_not_walk_the_heap():
    x = y = tf.placeholder(tf.float32, [None])
    for _ in range(300):
        y = y[::-1]
    sess, thresholds, collections = tf.Session(), gc.get_threshold(), []
    gc.collect()
    gc.callbacks.append(lambda phase, info: phase == "start" and collections.append(info))
    try:
        assert sess.run(y, {x: np.arange(3)}).tolist() == [0, 1, 2]
    finally:
        gc.callbacks.pop()
    assert len(collections) < 20
    assert gc.get_threshold() == thresholds


def test_a_failed_run_restores_the_collector():
    x, thresholds = tf.placeholder(tf.float32), gc.get_threshold()
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(tf.matmul(x, x), {x: np.ones((2, 3))})
    assert gc.get_threshold() == thresholds


def test_shapes_from_an_earlier_stage_cost_few_attempts_at_lowering(monkeypatch):
    x = tf.placeholder(tf.int32, [None])
    sizes = tf.py_func(
        lambda x: [np.int32([min(n + 1, len(x))]) for n in range(20)], [x], [tf.int32] * 20
    )
    ranges = [tf.fill(size, n) for n, size in enumerate(sizes)]
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    attempts, finish = [], lowering._Lowering.finish
    monkeypatch.setattr(lowering._Lowering, "finish", lambda it: attempts.append(1) or finish(it))
    sess = tf.Session()
    for length in (30, 7):
        attempts.clear()
        results = sess.run(ranges, {x: np.arange(length)})
        assert [each.tolist() for each in results] == [[n] * min(n + 1, length) for n in range(20)]
        assert len(attempts) < 10
