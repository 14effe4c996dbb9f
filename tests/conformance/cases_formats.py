"""Checkpoints, summaries and GraphDefs."""

import glob
import io
import os
from pathlib import Path

import numpy as np
from kit import attempt, data, dims, f32, inf, nan, run, start, tol


def _files(folder="."):
    return sorted(os.listdir(folder))


# Checkpoints


def saver_files_and_state(tf):
    step = tf.train.get_or_create_global_step()
    saver, sess = tf.train.Saver(max_to_keep=2, pad_step_number=True), start(tf)
    os.mkdir("runs")
    paths = [saver.save(sess, "runs/m", global_step=n) for n in (step, np.int64(7), 7, 12)]
    saver.save(sess, "runs/plain", write_meta_graph=False, write_state=False)
    saver.save(sess, "runs/best", latest_filename="best.txt", meta_graph_suffix="graph")
    return [
        paths,
        _files("runs"),
        saver.last_checkpoints,
        Path("runs/checkpoint").read_text(),
        tf.train.latest_checkpoint("runs", "best.txt"),
        str(saver.saver_def),
    ]


def saver_keeps_all(tf):
    tf.Variable(1.0)
    saver, sess = tf.train.Saver(max_to_keep=None, save_relative_paths=True), start(tf)
    for step in range(3):
        saver.save(sess, os.path.abspath("m"), step, write_meta_graph=False)
    return [_files(), Path("checkpoint").read_text(), saver.last_checkpoints]


def saver_recovers_its_list(tf):
    tf.Variable(1.0)
    first, second, sess = tf.train.Saver(), tf.train.Saver(max_to_keep=2), start(tf)
    for step in range(2):
        first.save(sess, "./m", step, write_meta_graph=False)
    second.recover_last_checkpoints(["./m-0", "./gone", "./m-1"])
    second.save(sess, "./m", 2, write_meta_graph=False)
    tf.train.remove_checkpoint("./m-1")
    return [_files(), second.last_checkpoints, tf.train.checkpoint_exists("./m-2")]


def saver_names_of_slots(tf):
    x = tf.placeholder(tf.float32, [None, 3])
    with tf.variable_scope("net"):
        y = tf.layers.batch_normalization(tf.layers.dense(x, 2), training=True)
    train = tf.train
    for optimizer in (
        train.AdamOptimizer(),
        train.AdamOptimizer(),
        train.MomentumOptimizer(0.1, 0.9),
        train.RMSPropOptimizer(0.1, centered=True),
        train.AdagradOptimizer(0.1),
        train.AdadeltaOptimizer(),
        train.FtrlOptimizer(0.1),
    ):
        optimizer.minimize(tf.reduce_sum(y), var_list=tf.trainable_variables()[:1])
    train.ExponentialMovingAverage(0.9, zero_debias=True).apply([tf.reduce_mean(y, name="mean")])
    train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables()[:2])
    return tf.train.list_variables(train.Saver().save(start(tf), "./m"))


def saver_shapes_and_types(tf):
    tf.Variable(data(2, 3), name="a")
    path, results = tf.train.Saver().save(start(tf), "./m"), []
    for value, options, validate in [
        (data(6), {"reshape": True}, True),
        (data(5), {"reshape": True}, True),
        (data(5), {}, False),
        (np.zeros([2, 3]), {}, True),
    ]:
        tf.reset_default_graph()
        v, sess = tf.Variable(value, name="a", validate_shape=validate), tf.Session()
        results.append(attempt(tf.train.Saver(**options).restore, sess, path) or sess.run(v))
    return results


def saver_bad_arguments(tf):
    results = [attempt(tf.train.Saver), tf.train.Saver(allow_empty=True).save(tf.Session(), "./m")]
    v = tf.Variable(1.0)
    saver, sess = tf.train.Saver(), start(tf)
    return results + [
        attempt(tf.train.Saver, [tf.constant(1.0)]),
        attempt(tf.train.Saver, {"a": v, "b": v}),
        attempt(tf.train.Saver, v),
        attempt(saver.save, "session", "./m"),
        attempt(saver.save, sess, "./checkpoint"),
        attempt(saver.save, sess, "./m", latest_filename="a/b"),
        attempt(saver.restore, sess, None),
        saver.save(sess, "new/m"),
        attempt(tf.train.load_checkpoint, "."),
        attempt(tf.train.NewCheckpointReader, "./absent"),
        attempt(tf.train.load_variable, "new", "absent"),
        attempt(tf.train.import_meta_graph, "./absent.meta"),
    ]


def saver_single_file(tf):
    vs = [tf.Variable(v) for v in (data(2, 2), 3, np.int64(2**40), True, ["a", "bc"])]
    saver = tf.train.Saver(write_version=tf.train.SaverDef.V1)
    path, fresh = saver.save(start(tf), "./m"), tf.Session()
    saver.restore(fresh, path)
    return [_files(), fresh.run(vs), tf.train.list_variables(".")]


def saver_ops(tf):
    v = tf.Variable([1.0, 2.0])
    names, fresh = tf.train.Saver().as_saver_def(), tf.Session()
    feed = {names.filename_tensor_name: "./by_hand"}
    saved = start(tf).run(names.save_tensor_name, feed)
    fresh.run(names.restore_op_name, feed)
    return [saved, _files(), fresh.run(v)]


def checkpoint_reader(tf):
    tf.Variable(data(2, 1), name="b"), tf.Variable("text", name="a"), tf.Variable(2, name="c")
    reader = tf.train.NewCheckpointReader(tf.train.Saver().save(start(tf), "./m"))
    return [
        reader.debug_string(),
        sorted(reader.get_variable_to_shape_map().items()),
        sorted((k, v.name) for k, v in reader.get_variable_to_dtype_map().items()),
        [reader.has_tensor("a"), reader.has_tensor("a:0")],
        [reader.get_tensor(name) for name in "abc"],
    ]


def checkpoint_state_by_hand(tf):
    os.mkdir("模型 1")
    tf.Variable(1.0)
    tf.train.Saver().save(start(tf), "模型 1/权重 a")
    state = Path("模型 1/checkpoint")
    results = [tf.train.latest_checkpoint("模型 1")]
    for text in ['model_checkpoint_path: "权重 a"\r\n', 'model_checkpoint_path: "b"', "{", ""]:
        state.write_bytes(text.encode())
        results.append(attempt(tf.train.latest_checkpoint, "模型 1"))
    tf.train.update_checkpoint_state("模型 1", "模型 1/b", ["模型 1/a"])
    return [results, list(tf.train.get_checkpoint_state("模型 1").all_model_checkpoint_paths)]


def meta_graph_resumes_training(tf):
    x = tf.placeholder(tf.float32, [None, 4, 4, 1], name="x")
    training = tf.placeholder_with_default(False, (), name="training")
    y = tf.nn.conv2d(x, tf.Variable(data(2, 2, 1, 2)), [1] * 4, "SAME")
    y = tf.nn.max_pool(tf.layers.batch_normalization(y, training=training), 2, 2, "VALID")
    loss = tf.reduce_mean(tf.square(tf.nn.relu(y)[:, 1] - 1), name="loss")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.get_or_create_global_step()
        tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, step)
    for key, value in [("ints", 3), ("floats", 0.5), ("texts", "a")]:
        tf.add_to_collection(key, value)
    tf.train.Saver().save(start(tf), "./m")
    tf.reset_default_graph()
    sess, feed = tf.Session(), {"x:0": data(3, 4, 4, 1)}
    saver = tf.train.import_meta_graph("./m.meta")
    saver.restore(sess, "./m")
    for _ in range(3):
        sess.run(tf.get_collection("train_op"), {**feed, "training:0": True})
    return [
        sess.run("loss:0", feed),
        sess.run(tf.train.get_global_step()),
        [(v.name, v.trainable, dims(v)) for v in tf.global_variables()],
        [tf.get_collection(key) for key in ("ints", "floats", "texts")],
        tf.train.load_variable(saver.save(sess, "./n"), "batch_normalization/moving_mean"),
    ]


def meta_graph_in_a_scope(tf):
    v = tf.Variable([1.0, 2.0], name="v")
    tf.multiply(v, tf.placeholder(tf.float32, name="x"), name="y")
    saver = tf.train.Saver({"renamed": v})
    saver.save(start(tf), "./m", write_meta_graph=False)
    saver.export_meta_graph("m.txt", as_text=True)
    tf.reset_default_graph()
    sess, x = tf.Session(), tf.constant(3.0)
    tf.train.import_meta_graph("m.txt", import_scope="a", input_map={"x": x}).restore(sess, "./m")
    y = tf.get_default_graph().get_tensor_by_name("a/y:0")
    step = tf.train.GradientDescentOptimizer(1.0).minimize(y)
    return [sess.run(y), sess.run(step), sess.run(tf.trainable_variables("a"))]


# Summaries


def _values_of(tf, summary, feed=None):
    return tf.Summary.FromString(run(tf, summary, feed)).value


def summary_tags(tf):
    with tf.name_scope("outer"):
        tf.summary.scalar("a b(c)", 1), tf.summary.scalar("a b(c)", np.float64(2.5))
        tf.summary.scalar("/loss", 3.0, family="kin")
    tf.summary.scalar("apart", 4.0, collections=["other"])
    merged = [
        tf.summary.merge_all(),
        tf.summary.merge_all("other"),
        tf.summary.merge_all(scope="o"),
    ]
    return [
        [x.name for x in tf.get_collection("summaries") + merged],
        [[(v.tag, v.simple_value) for v in _values_of(tf, x)] for x in merged],
    ]


@tol(1e-12, 0)
def summary_histogram(tf):
    x = tf.placeholder(tf.float32)
    op = tf.summary.histogram("h", x)
    found = [_values_of(tf, op, {x: v})[0].histo for v in ([0, 0, 1, -2, 1e30], data(2, 3), [])]
    return [
        [[h.min, h.max, h.num, h.sum, h.sum_squares, *h.bucket_limit, *h.bucket] for h in found],
        [attempt(run, tf, op, {x: [1, bad]}) for bad in (nan, -inf)],
    ]


@tol(0, 0)
def summary_images(tf):
    from PIL import Image

    spoiled = data(1, 2, 2, 3)
    spoiled[0, 0, 0, 1] = nan
    results = []
    for batch, limit in [
        (data(3, 2, 3, 1), 2),
        (abs(data(1, 2, 2, 4)), 1),
        (spoiled, 3),
        (np.zeros([1, 1, 2, 1], np.float32), 1),
        (np.arange(6, dtype=np.uint8).reshape(1, 1, 2, 3), 1),
    ]:
        for v in _values_of(tf, tf.summary.image("i", batch, limit)):
            pixels = np.array(Image.open(io.BytesIO(v.image.encoded_image_string)))
            results.append([v.tag, v.image.height, v.image.width, v.image.colorspace, pixels])
    return results


def summary_text_and_audio(tf):
    text = tf.summary.text("note", tf.constant([["a", "**b**"]]))
    sound = tf.summary.audio("sound", f32([[0, 0.5, -1, 1.5, 0.3]]), 8000)
    return [run(tf, text), run(tf, sound), attempt(tf.summary.text, "bad", tf.constant(1))]


def summary_errors(tf):
    x = tf.placeholder(tf.float32)
    scalar, image = tf.summary.scalar("s", x), tf.summary.image("i", x)
    return [
        attempt(run, tf, scalar, {x: [1, 2]}),
        attempt(run, tf, image, {x: data(1, 2, 2, 2)}),
        attempt(run, tf, tf.summary.merge([scalar, scalar]), {x: 1}),
        attempt(run, tf, tf.summary.merge([tf.constant("junk")])),
        attempt(tf.summary.scalar, "text", "a"),
    ]


def summary_writer(tf):
    with tf.summary.FileWriter("a/b", filename_suffix=".x") as writer:
        summary = tf.Summary(value=[tf.Summary.Value(tag="a", simple_value=0.5)])
        summary.value.add(tag="b", simple_value=2)
        writer.add_summary(summary, np.int32(3))
        writer.add_summary(summary.SerializeToString())
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), 4)
        writer.add_run_metadata(tf.RunMetadata(), "step")
        error = attempt(writer.add_run_metadata, tf.RunMetadata(), "step")
    (path,) = glob.glob("a/b/events.out.tfevents.*.x")
    events = [
        (e.WhichOneof("what"), e.step, str(e.summary)) for e in tf.train.summary_iterator(path)
    ]
    Path(path).write_bytes(Path(path).read_bytes()[:-3])
    return [events, error, writer.get_logdir(), attempt(list, tf.train.summary_iterator(path))]


# GraphDefs


def graph_def_prints(tf):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    v = tf.Variable([1.0, 2.0], name="v")
    with tf.control_dependencies([v.initializer]), tf.device("/cpu:0"):
        y = tf.concat([x * 2, tf.nn.leaky_relu(x)], 0)
    tf.reduce_sum(tf.cast(y, tf.int64), 0), tf.constant(["a", "é"]), tf.constant(7, shape=[2, 2])
    tf.constant([True, False]), tf.constant(1j), tf.constant(0.5, tf.float16)
    nodes = tf.get_default_graph().as_graph_def().node
    for node in nodes:
        node.attr.pop("_class", None), node.attr.pop("_has_manual_control_dependencies", None)
    return [str(node) for node in nodes]


def graph_def_imports(tf):
    x = tf.placeholder(tf.float32, [None], name="x")
    tf.add(*tf.split(x, 2, name="halves"), name="y")
    graph_def = tf.get_default_graph().as_graph_def()
    tf.reset_default_graph()
    wanted = ["y:0", "halves:1", "y"]
    first = tf.import_graph_def(graph_def, {"x:0": tf.constant([1.0, 2.0])}, wanted)
    second = tf.import_graph_def(graph_def, return_elements=wanted)
    with tf.name_scope("outer"):
        third = tf.import_graph_def(graph_def, {"x": f32([3, 4])}, wanted, name="in")
    plain = [tf.import_graph_def(graph_def, None, wanted, name="") for _ in range(2)]
    return [
        [x.name for x in first + second + third + plain[0] + plain[1]],
        run(tf, [first[:2], second[0], third[0]], {"import_1/x:0": [5, 6]}),
        tf.identity(1, "y").name,
        tf.import_graph_def(graph_def),
    ]


def graph_def_bad_imports(tf):
    tf.negative(tf.placeholder(tf.float32, name="x"), name="y")
    graph_def = tf.get_default_graph().as_graph_def()
    dangling, doubled = tf.GraphDef(), tf.GraphDef()
    dangling.node.extend(graph_def.node[1:]), doubled.node.extend([graph_def.node[0]] * 2)
    return [
        attempt(tf.import_graph_def, "graph.pb"),
        attempt(tf.import_graph_def, graph_def, {"z:0": tf.constant(1.0)}),
        attempt(tf.import_graph_def, graph_def, {"x:0": tf.constant(1)}),
        attempt(tf.import_graph_def, graph_def, [1]),
        attempt(tf.import_graph_def, graph_def, return_elements=["z"]),
        attempt(tf.import_graph_def, graph_def, return_elements=["y:1"]),
        attempt(tf.import_graph_def, dangling),
        attempt(tf.import_graph_def, doubled),
    ]


def graph_def_freezes(tf):
    x, flag = tf.placeholder(tf.float32, [2], name="x"), tf.placeholder(tf.bool, (), name="flag")
    a, b = tf.Variable([1.0, 2.0], name="a"), tf.Variable(3.0, name="b")
    inner = lambda: tf.cond(x[0] > 0, lambda: x * a, lambda: tf.ones([2]))  # noqa: E731
    tf.identity(tf.cond(flag, inner, lambda: x + b), name="y")
    tf.multiply(a, b, name="product")
    sess, freeze = start(tf), tf.graph_util.convert_variables_to_constants
    partly = freeze(sess, sess.graph_def, ["product"], variable_names_blacklist=["b"])
    path = tf.train.write_graph(freeze(sess, sess.graph_def, ["y"]), "out", "f.pb", as_text=False)
    tf.reset_default_graph()
    (y,) = tf.import_graph_def(tf.GraphDef.FromString(Path(path).read_bytes()), None, ["y:0"], "")
    feeds = [{"x:0": [first, 5], "flag:0": on} for first, on in [(4, 1), (-4, 1), (4, 0)]]
    grad = tf.gradients(y, tf.get_default_graph().get_tensor_by_name("x:0"))
    return [
        path,
        [(node.name, node.op) for node in partly.node],
        [node.name for node in tf.graph_util.remove_training_nodes(partly).node],
        [run(tf, [y, grad], feed) for feed in feeds],
        attempt(freeze, sess, sess.graph_def, ["absent"]),
    ]


def tensor_protos(tf):
    values = [1.5, data(2, 2), [b"a", b"\0"], np.int8(-3), np.float16([1, 2]), np.zeros([0, 2])]
    protos = [tf.make_tensor_proto(value) for value in values]
    protos.append(tf.make_tensor_proto(7, tf.int64, [3]))
    return [[str(proto), tf.make_ndarray(proto)] for proto in protos]
