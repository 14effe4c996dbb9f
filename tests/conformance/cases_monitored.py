"""Monitored sessions, hooks, the Supervisor, warm starts and saved models."""

import glob
import os
from pathlib import Path

import numpy as np
from kit import attempt, data, run, start


def _model(tf):
    w = tf.Variable(4.0, name="w")
    step = tf.train.get_or_create_global_step()
    return w, step, tf.train.GradientDescentOptimizer(0.1).minimize(w * w, step)


def _saved_steps(tf, folder):
    paths = tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths
    return [os.path.basename(path) for path in paths]


def training_resumes(tf):
    tf.summary.FileWriterCache.clear()  # an earlier case may have used the folder's name
    results = []
    for last in (7, 9):
        with tf.Graph().as_default() as graph:
            w, step, train = _model(tf)
            tf.summary.scalar("one", 1.0)
            hooks = [tf.train.StopAtStepHook(last_step=last)]
            options = {"save_checkpoint_steps": 3, "save_summaries_steps": 4, "hooks": hooks}
            with tf.train.MonitoredTrainingSession(checkpoint_dir="run", **options) as sess:
                results += [graph.finalized, sess._sess._sess._sess._sess.run([w, step])]
                while not sess.should_stop():
                    sess.run(train)
                results.append(attempt(sess.run, train))
            results += [graph.finalized, sess.should_stop(), _saved_steps(tf, "run")]
    tf.summary.FileWriterCache.clear()
    events = [x for path in glob.glob("run/events*") for x in tf.train.summary_iterator(path)]
    steps = sorted(x.step for x in events for value in x.summary.value if value.tag == "one")
    return results, steps, os.path.exists("run/graph.pbtxt")


def hooks_in_order(tf):
    calls, x, y = [], tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    doubled, total = x * 2, x + y

    class Hook(tf.train.SessionRunHook):
        def begin(self):
            calls.append("begin")

        def after_create_session(self, session, coord):
            calls.append(coord.should_stop())

        def before_run(self, context):
            calls.append(context.original_args.fetches is total)
            return tf.train.SessionRunArgs({"x": [doubled]})

        def after_run(self, context, values):
            calls.append(values.results)

        def end(self, session):
            calls.append("end")

    final = tf.train.FinalOpsHook(total, {x: 1, y: 1})
    with tf.train.MonitoredSession(
        hooks=[Hook(), tf.train.FeedFnHook(lambda: {y: 5}), final]
    ) as sess:
        calls.append(sess.run(total, {x: 3}))
        calls.append(sess.run({"total": (total, doubled)}, {x: 4}))
        calls.append(attempt(sess.run, total, {x: 3, y: 4}))
        calls.append(
            sess.run_step_fn(lambda step_context: step_context.session.run(doubled, {x: 9}))
        )
    return list(calls), final.final_ops_values, attempt(sess.close)


def the_end_of_the_input_is_quiet(tf):
    batch, seen = tf.train.batch([tf.train.range_input_producer(5, 1, False).dequeue()], 2), []
    with tf.train.SingularMonitoredSession() as sess:
        while not sess.should_stop():
            seen.append(sess.run(batch))
    return seen


def err_a_threads_failure_is_raised(tf):
    batch = tf.train.batch([tf.read_file("none")], 2)
    with tf.train.MonitoredSession() as sess:
        sess.run(batch)


def a_passing_failure_starts_again(tf):
    count, failures = tf.Variable(0), [tf.errors.AbortedError(None, None, "again")]
    more = count.assign_add(1)

    class Failing(tf.train.SessionRunHook):
        def after_run(self, context, values):
            if failures and context.session.run(count) == 2:
                raise failures.pop()

    with tf.train.MonitoredSession(hooks=[Failing()]) as sess:
        return [sess.run(more) for _ in range(3)]


def stopping_hooks(tf):
    lacking = attempt(tf.train.MonitoredSession, hooks=[tf.train.StopAtStepHook(1)])
    _, step, train = _model(tf)
    nan, logged = tf.constant(np.nan), []
    log = tf.train.LoggingTensorHook(["Const"], 2, formatter=lambda x: logged.append(list(x)) or "")
    outcomes = [lacking, attempt(tf.train.StopAtStepHook), attempt(tf.train.SecondOrStepTimer)]
    for hook in [tf.train.StopAtStepHook(3), *(tf.train.NanTensorHook(nan, x) for x in (0, 1))]:
        with tf.train.SingularMonitoredSession([log, hook]) as sess:
            while not (sess.should_stop() or (failure := attempt(sess.run, train))):
                pass
            outcomes.append([sess.raw_session().run(step), type(failure).__name__])
    return outcomes, logged


def scaffold(tf):
    x = tf.placeholder(tf.float32, [])
    v, calls = tf.Variable(x), []
    given = tf.train.Scaffold(init_feed_dict={x: 2}, init_fn=lambda _, s: calls.append(s.run(v)))
    with tf.train.MonitoredTrainingSession(scaffold=tf.train.Scaffold(copy_from_scaffold=given)):
        pass
    idle = tf.train.Scaffold(init_op=tf.no_op())
    return calls, attempt(tf.train.MonitoredTrainingSession, scaffold=idle)


def supervisor(tf):
    results = []
    for _ in range(2):
        with tf.Graph().as_default():
            w, step, train = _model(tf)
            batch = tf.train.batch([tf.train.range_input_producer(4, 1, False).dequeue()], 2)
            sv = tf.train.Supervisor(logdir="run", save_model_secs=0)
            with sv.managed_session() as sess:
                for _ in range(2):
                    results += [sess.run([batch, train]), sv.should_stop()]
                sv.saver.save(sess, sv.save_path, sv.global_step)
                results.append(sess.run([w, step]))
                sess.run(batch)
    return results, sv.should_stop(), _saved_steps(tf, "run")


def _checkpoint(tf):
    with tf.Graph().as_default():
        for name in ("old/a", "old/b", "c"):
            tf.get_variable(name, initializer=data(2, seed=ord(name[-1])))
        tf.train.Saver().save(start(tf), "saved/model")


def init_from_checkpoint(tf):
    _checkpoint(tf)
    names = "new/a", "new/b", "d", "e", "c"
    variables = [tf.get_variable(x, initializer=tf.zeros([2])) for x in names]
    tf.train.init_from_checkpoint("saved", {"old/": "new/", "c": variables[2], "old/a": "e"})
    wide = tf.get_variable("wide", [3])
    maps = {"none": "d"}, {"c": wide}, {"c": "none"}, {"/": "new/"}
    return run(tf, variables), [attempt(tf.train.init_from_checkpoint, "saved", x) for x in maps]


def warm_start(tf):
    _checkpoint(tf)
    variables = [tf.get_variable(x, initializer=tf.zeros([2])) for x in ("old/a", "old/z", "c")]
    tf.train.warm_start("saved", "old/.*", var_name_to_prev_var_name={"old/z": "c"})
    return run(tf, variables), attempt(tf.train.warm_start, "saved")


def saved_model(tf):
    x, w = tf.placeholder(tf.float32, [None, 2], "x"), tf.Variable(data(2, 3))
    tf.saved_model.simple_save(start(tf), "model", {"in": x}, {"out": tf.matmul(x, w)})
    sess = tf.Session(graph=tf.Graph())
    tags = [tf.saved_model.tag_constants.SERVING]
    signature = tf.saved_model.loader.load(sess, tags, "model").signature_def["serving_default"]
    result = sess.run(signature.outputs["out"].name, {signature.inputs["in"].name: data(1, 2)})
    failures = [
        attempt(tf.saved_model.loader.load, sess, ["other"], "model"),
        attempt(tf.saved_model.loader.load, sess, tags, "none"),
        attempt(tf.saved_model.builder.SavedModelBuilder, "model"),
    ]
    described = signature.SerializeToString(deterministic=True)
    files = sorted(glob.glob("model/**", recursive=True))
    return result, described, tf.saved_model.is_valid_signature(signature), files, failures


def saved_model_with_assets(tf):
    Path("words").write_text("text")
    path = tf.constant("words", name="path")
    text = tf.Variable("", collections=[tf.GraphKeys.LOCAL_VARIABLES], name="text")
    builder, main = tf.saved_model.Builder("model"), text.assign(tf.read_file(path)).op
    early = attempt(builder.add_meta_graph, ["b"])
    builder.add_meta_graph_and_variables(start(tf), ["a"], assets_collection=[path], main_op=main)
    builder.add_meta_graph(["b", "c"])
    written = builder.save(as_text=True)
    os.remove("words")
    sess = tf.Session(graph=tf.Graph())
    tf.saved_model.load(sess, ["a"], "model", import_scope="in")
    return early, written, sess.run("in/text:0")
