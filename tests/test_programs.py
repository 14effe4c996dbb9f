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


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("clips_first", [False, True])
def test_clipping_weights_in_the_run_that_trains_them_keeps_the_step(use_resource, clips_first):
    weights = [tf.Variable([0.0, 0.0], use_resource=use_resource) for _ in range(2)]
    x = tf.placeholder(tf.float32, [2])
    loss = tf.reduce_sum(x * tf.add_n(weights))

    def clip():
        return [w.assign(tf.clip_by_value(w, -1, 1)) for w in weights]

    early = clip() if clips_first else None
    train = tf.train.GradientDescentOptimizer(1.0).minimize(loss)
    fetches, sess = [loss, train, early or clip()], tf.Session()
    sess.run(tf.global_variables_initializer())
    losses = [sess.run(fetches, {x: [0.25, -2.0]})[0] for _ in range(3)]
    last = 3.0 if clips_first else 1.0
    assert losses[0] == 0
    assert [w.tolist() for w in sess.run(weights)] == [[-0.75, last]] * 2


def test_an_assign_of_a_value_made_before_the_update_sees_the_old_variable():
    w = tf.Variable(1.0)
    doubled, sess = w * 2, tf.Session()
    sess.run(w.initializer)
    sess.run([w.assign_add(10.0), w.assign(doubled)])
    assert sess.run(w) == 2


def clip_twice(w, v):
    return [w.assign(tf.minimum(w, 12.0)), w.assign(tf.maximum(w, 0.0))]


def clip_together(w, v):
    clipped = tf.minimum(tf.stack([w, v]), 12.0)
    return [w.assign(clipped[0]), v.assign(clipped[1])]


@pytest.mark.parametrize(
    ("correct", "expected"), [(clip_twice, [11, 13]), (clip_together, [11, 12])]
)
def test_several_corrections_keep_every_update(correct, expected):
    w, v, sess = tf.Variable(1.0), tf.Variable(3.0), tf.Session()
    sess.run(tf.global_variables_initializer())
    sess.run([w.assign_add(10.0), v.assign_add(10.0), correct(w, v)])
    assert sess.run([w, v]) == expected


def test_an_assign_that_is_put_after_the_update_can_undo_it():
    w, sess = tf.Variable(1.0), tf.Session()
    update, old = w.assign_add(10.0), w + 0
    with tf.control_dependencies([update]):
        undo = w.assign(old)
    sess.run(w.initializer)
    assert sess.run(undo) == 1


def test_a_tpu_estimator_without_a_tpu_gives_each_mode_its_batch_size(tmp_path):
    def input_fn(params):
        return tf.data.Dataset.range(12).batch(params["batch_size"])

    def model_fn(features, mode, params):
        size, step = tf.size(features), tf.train.get_global_step()
        metrics = lambda x: {"size": tf.metrics.mean(x)}, [size]
        return tpu.TPUEstimatorSpec(mode, features, tf.to_float(size), step.assign_add(1), metrics)

    tpu = tf.contrib.tpu
    config = tpu.RunConfig(tpu.TPUConfig(num_shards=8), model_dir=tmp_path)
    model = tpu.TPUEstimator(model_fn, None, config, None, False, 4, 6)
    assert model.train(input_fn).evaluate(input_fn) == {"size": 6, "loss": 6, "global_step": 3}
    with pytest.raises(NotImplementedError, match="use_tpu"):
        tpu.TPUEstimator(model_fn, config=config)
