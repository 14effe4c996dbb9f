"""tf.estimator, which TensorFlow 2.22 no longer has."""

import os

import numpy as np
from kit import attempt, data

CONTRIB = True
X, Y = data(10, 3), data(10, 1)


def _estimator(tf, *arguments, **options):
    def model_fn(features, labels, mode, params):
        start = tf.constant_initializer(0.25)
        y = tf.layers.dense(features["x"], 1, kernel_initializer=start)
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"y": y, "x": features["x"]})
        loss = tf.losses.mean_squared_error(labels, y)
        train = tf.train.AdamOptimizer(params["rate"]).minimize(loss, tf.train.get_global_step())
        metrics = {"error": tf.metrics.mean_absolute_error(labels, y)}
        return tf.estimator.EstimatorSpec(mode, y, loss, train, metrics)

    return tf.estimator.Estimator(model_fn, *arguments, params={"rate": 0.1}, **options)


def _inputs(tf, epochs=1, y=Y):
    return tf.estimator.inputs.numpy_input_fn({"x": X}, y, 4, epochs, shuffle=False)


def train_evaluate_predict(tf):
    config = tf.estimator.RunConfig(save_checkpoints_steps=2, keep_checkpoint_max=3)
    model = _estimator(tf, "run", config)
    results = [model.evaluate(_inputs(tf)), attempt(model.get_variable_names)]
    for limit in ({}, {"steps": 2}, {"max_steps": 8}, {"max_steps": 6}):
        model.train(_inputs(tf, None if limit else 1), **limit)
        results.append(model.evaluate(_inputs(tf), steps=2))
    results += [model.get_variable_names(), model.get_variable_value("dense/kernel")]
    results.append(list(model.predict(_inputs(tf), ["y"]))[-2:])
    results.append(list(model.predict(_inputs(tf, y=None), yield_single_examples=False))[-1])
    kept = tf.train.get_checkpoint_state("run").all_model_checkpoint_paths
    return results, list(kept), model.latest_checkpoint(), model.eval_dir("test")


def datasets_and_warm_starts(tf):
    def input_fn(params):
        return tf.data.Dataset.from_tensor_slices(({"x": X}, Y * params["rate"])).batch(3)

    _estimator(tf, "first").train(input_fn)
    second = _estimator(tf, "second", warm_start_from="first")
    return second.evaluate(input_fn), second.train(input_fn, steps=1).evaluate(input_fn)


def numpy_input_fn(tf):
    make, results = tf.estimator.inputs.numpy_input_fn, []
    for x, y, epochs in [
        (np.arange(3), None, None),
        ({"s": np.array(list("abc"))}, {"y": Y[:3]}, 2),
    ]:
        with tf.Graph().as_default():
            tensors = make(x, y, 4, epochs, False)()
            results.append([each.shape.as_list() for each in tf.nest.flatten(tensors)])
            with tf.train.MonitoredSession() as sess:
                results += [sess.run(tensors) for _ in range(2)]
    wrong = [make(x, y, shuffle=True) for x, y in [([1], None), (X, Y[1:]), ({}, None), (X, {})]]
    return results, attempt(make, X), list(map(attempt, wrong))


def train_and_evaluate_and_export(tf):
    spec = {"x": tf.FixedLenFeature([3], tf.float32)}
    serving = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    model = _estimator(tf, config=tf.estimator.RunConfig("run", save_checkpoints_steps=4))
    exporters = [tf.estimator.FinalExporter("final", serving)]
    metrics, (folder,) = tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(_inputs(tf, None), 6),
        tf.estimator.EvalSpec(_inputs(tf), exporters=exporters, throttle_secs=0),
    )
    sess, example = tf.Session(graph=tf.Graph()), tf.train.Example()
    example.features.feature["x"].float_list.value.extend(X[0].tolist())
    signature = tf.saved_model.load(sess, ["serve"], folder).signature_def["serving_default"]
    feeds = {signature.inputs["examples"].name: [example.SerializeToString()]}
    served = sess.run({key: info.name for key, info in signature.outputs.items()}, feeds)
    return metrics, served, os.path.dirname(folder)


def misuse(tf):
    estimator, one = tf.estimator, tf.constant(1.0)
    model, config = _estimator(tf, "run"), estimator.RunConfig(save_checkpoints_steps=5)
    changed = config.replace(save_checkpoints_secs=9)
    return [
        (changed.save_checkpoints_steps, changed.save_checkpoints_secs),
        attempt(config.replace, is_chief=False),
        attempt(estimator.RunConfig, save_checkpoints_steps=1, save_checkpoints_secs=1),
        attempt(estimator.Estimator, lambda x: None),
        attempt(estimator.Estimator, lambda features: None, params={}),
        attempt(_estimator, tf, "a", estimator.RunConfig("b")),
        attempt(model.train, _inputs(tf), steps=1, max_steps=1),
        attempt(model.train, _inputs(tf), steps=0),
        attempt(model.train, _inputs(tf), hooks=[1]),
        attempt(model.train, _inputs(tf, y=Y * np.nan)),
        attempt(estimator.EstimatorSpec, "train", loss=one),
        attempt(estimator.EstimatorSpec, "eval", loss=tf.ones([2])),
        attempt(estimator.EstimatorSpec, "eval", loss=one, eval_metric_ops={"a": one}),
        attempt(estimator.EstimatorSpec, "infer", predictions=[1]),
    ]
