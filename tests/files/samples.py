"""Writes the sample files beside it, and checks them, with graphjit or with TensorFlow.

    python tests/files/samples.py write tests/files/graphjit-VERSION
    python tests/files/samples.py check tests/files/graphjit-VERSION --tensorflow

A folder is written once and never again: it stands for the files that users have. Its
`expected.npz` holds what the writer itself computed.
"""

import argparse
import glob
import os
from contextlib import chdir
from pathlib import Path

import numpy as np

TYPES = "float16 float32 float64 complex64 int8 int16 int32 int64 uint8 bool".split()
IMAGES = np.random.RandomState(0).uniform(-1, 1, [2, 6, 6, 1]).astype(np.float32)
TABLE = np.arange(600, dtype=np.float32).reshape(200, 3)
VALUES = {name: np.array([[0, 1, 2]]).astype(name) for name in TYPES}
VALUES |= {"strings": np.array([b"", b"a\0", b"\xff" * 200], object), "empty": np.zeros([0, 2])}
TEST, TRAIN = {"x:0": IMAGES}, {"x:0": IMAGES, "training:0": True}


def is_tensorflow(tf):
    return not tf.__name__.startswith("graphjit")


def start(tf):
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    return sess


def build_variables(tf):
    """Every dtype. TensorFlow also partitions two variables, and puts them in a second shard."""
    variables = {name: tf.Variable(value, name=name) for name, value in VALUES.items()}
    with tf.device("/cpu:1" if is_tensorflow(tf) else None):
        for name, axis in [("rows", 0), ("columns", 1)]:
            split = tf.fixed_size_partitioner(2, axis) if is_tensorflow(tf) else None
            variables[name] = tf.get_variable(
                name, TABLE.shape, initializer=piece, partitioner=split
            )
    return variables, tf.Session(config=tf.ConfigProto(device_count={"CPU": 2}))


def piece(shape, dtype, partition_info):
    row, column = partition_info.var_offset if partition_info else (0, 0)
    return TABLE[row : row + shape[0], column : column + shape[1]]


def write_checkpoints(tf):
    _, sess = build_variables(tf)
    sess.run(tf.global_variables_initializer())
    tf.train.Saver(sharded=True).save(sess, "./bundle", write_state=False)
    old = tf.train.Saver(sharded=is_tensorflow(tf), write_version=tf.train.SaverDef.V1)
    old.save(sess, "./single", write_meta_graph=False, write_state=False)
    return {}


def check_checkpoints(tf, expected):
    single = "./single" if os.path.exists("single") else "./single-?????-of-00002"
    for prefix in ("./bundle", single):
        with tf.Graph().as_default():
            variables, sess = build_variables(tf)
            tf.train.Saver().restore(sess, prefix)
            for name, value in (VALUES | {"rows": TABLE, "columns": TABLE}).items():
                restored = sess.run(tf.convert_to_tensor(variables[name]))
                np.testing.assert_array_equal(restored, value, strict=True)
    sess = tf.Session()
    tf.train.import_meta_graph("bundle.meta", clear_devices=True).restore(sess, "./bundle")
    parts = sess.run(tf.global_variables("columns"))
    np.testing.assert_array_equal(np.concatenate(parts, 1), TABLE)


def build_model(tf):
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, 6, 6, 1], name="x")
    training = tf.placeholder_with_default(False, (), name="training")
    y = tf.nn.conv2d(x, tf.get_variable("filter", [2, 2, 1, 2]), [1] * 4, "SAME")
    y = tf.nn.leaky_relu(tf.layers.batch_normalization(y, training=training))
    y = tf.reshape(tf.nn.max_pool(y, 3, 3, "VALID"), [-1, 8])
    y = tf.nn.softmax(y @ tf.get_variable("weights", [8, 3], use_resource=True), name="y")
    loss = tf.negative(tf.reduce_mean(tf.log(y[:, 0])), name="loss")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.get_or_create_global_step()
        return loss, tf.train.AdamOptimizer(0.01).minimize(loss, step)


def write_model(tf):
    loss, train = build_model(tf)
    tf.summary.scalar("cost", loss), tf.summary.histogram("pixels", IMAGES)
    tf.summary.image("input", IMAGES, 1), tf.summary.text("note", tf.constant("**bold**"))
    merged, sess, losses = tf.summary.merge_all(), start(tf), []
    with tf.summary.FileWriter("logs") as writer:
        for step in range(2):
            summary, value = sess.run([merged, loss], TEST)
            writer.add_summary(summary, step), losses.append(value), sess.run(train, TRAIN)
    os.rename(*glob.glob("logs/*"), "events.out.tfevents.0"), os.rmdir("logs")
    tf.train.Saver().save(sess, "./model", 2)
    frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
    tf.train.write_graph(frozen, ".", "frozen.pb", as_text=False)
    saved = sess.run("y:0", TEST)
    sess.run(train, TRAIN)
    return {"losses": losses, "saved": saved, "resumed": sess.run("y:0", TEST)}


def check_resuming(tf, expected):
    _, train = build_model(tf)
    tf.train.Saver().restore(sess := tf.Session(), tf.train.latest_checkpoint("."))
    sess.run(train, TRAIN)
    assert_close(sess.run("y:0", TEST), expected["resumed"])


def check_frozen(tf, expected):
    tf.import_graph_def(tf.GraphDef.FromString(Path("frozen.pb").read_bytes()), name="")
    assert_close(tf.Session().run("y:0", TEST), expected["saved"])


def check_meta_graph(tf, expected):
    if is_tensorflow(tf):  # it lacks our gradient ops
        return
    tf.train.import_meta_graph("model-2.meta").restore(sess := tf.Session(), "./model-2")
    assert_close(sess.run("y:0", TEST), expected["saved"])


def check_events(tf, expected):
    events = list(tf.train.summary_iterator("events.out.tfevents.0"))[1:]
    assert [event.step for event in events] == [0, 1]
    assert_close([event.summary.value[0].simple_value for event in events], expected["losses"])
    _, pixels, image, note = events[0].summary.value
    assert (pixels.histo.num, image.image.width) == (IMAGES.size, 6)
    assert tf.make_ndarray(note.tensor) == b"**bold**"


def write_ops(tf):
    """Ops that one side lacks, and the other must translate."""
    x = tf.placeholder(tf.float32, [None, 6, 6, 1], name="x")
    if is_tensorflow(tf):
        raw, ones = tf.raw_ops, tf.ones([1])
        modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
        resizings = (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
        outputs = [f(images=x, size=[9, 4], **mode) for f in resizings for mode in modes]
        moments = {"scale": ones * 2, "offset": ones, "mean": ones, "variance": ones * 3}
        outputs += [
            raw.FusedBatchNorm(x=x, is_training=False, **moments)[0],
            raw.BatchMatMul(x=x, y=x, adj_x=True),
            raw.Concat(concat_dim=1, values=[x, raw.Inv(x=x), raw.Div(x=x, y=3.0)]),
            raw.Gather(params=x, indices=[1, 0]),
            raw.ClipByValue(t=x, clip_value_min=0.0, clip_value_max=0.5),
            raw.SpaceToBatch(input=x, paddings=[[1, 1], [0, 0]], block_size=2),
            raw.Mod(x=x, y=0.3),
            raw.ShapeN(input=[x, ones])[0],
            raw.LinSpace(start=0.0, stop=1.0, num=4),
        ]
        tf.identity(tf.while_loop(lambda n: n < 3, lambda n: n + 1, [0]) * 2, name="looped")
        tf.identity(tf.cast(tf.image.decode_png("", name="decoded"), tf.int32) + 1, name="pixels")
    else:
        labels = tf.zeros_like(x[:, :, 0, 0], tf.int32)
        outputs = [
            tf.log_sigmoid(x),
            tf.nn.pool(x, [2, 2], "MAX", "VALID", dilation_rate=[2, 3]),
            tf.nn.depthwise_conv2d(x, IMAGES[0, :2, :3, :, None], [1] * 4, "SAME", rate=[2, 2]),
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x[..., 0]),
            tf.nn.softmax_cross_entropy_with_logits_v2(labels=x[..., 0] ** 2, logits=x[..., 0]),
            tf.nn.atrous_conv2d_transpose(x, IMAGES[0, :2, :3, :, None], [2, 6, 6, 1], 3, "SAME"),
            tf.nn.depthwise_conv2d(x[:, :1], IMAGES[0, :1, :3, :, None], [1, 1, 2, 1], "SAME"),
            tf.strings.length(tf.strings.join([tf.as_string(x), "a"], separator=b"\xff")),
            tf.searchsorted(tf.sort(x[..., 0]), x[..., 0]),
        ]
    outputs = [tf.identity(y, name=f"output_{n}") for n, y in enumerate(outputs)]
    tf.train.write_graph(tf.get_default_graph(), ".", "ops.pb", as_text=False)
    return {y.op.name: tf.Session().run(y, TEST) for y in outputs}


def check_ops(tf, expected):
    tf.import_graph_def(tf.GraphDef.FromString(Path("ops.pb").read_bytes()), name="")
    names = [name for name in expected if name.startswith("output_")]
    for name, value in zip(names, tf.Session().run([f"{x}:0" for x in names], TEST), strict=True):
        assert_close(value, expected[name])


def write_loops(tf):
    """Training through loops, one with a branch in it. Only our own files can hold that."""
    if is_tensorflow(tf):
        return {}
    x = tf.placeholder(tf.float32, [None, 6, 6, 1], name="x")
    w = tf.Variable(IMAGES[0, 0], name="w")

    def step(total, row):
        return tf.cond(row[0, 0] > 0, lambda: tf.tanh(total * w + row), lambda: total - row)

    loss = tf.reduce_sum(tf.scan(step, x[0]), name="loss")
    train, sess = tf.train.GradientDescentOptimizer(0.1).minimize(loss), start(tf)
    tf.train.Saver().save(sess, "./loops", write_state=False)
    sess.run(train, TEST)
    return {"looped": sess.run(loss, TEST)}


def write_exports(tf):
    x = tf.placeholder(tf.float32, [None, 6, 6, 1], name="x")
    y, sess = tf.multiply(x, tf.Variable(3.0), name="y"), start(tf)
    tf.saved_model.simple_save(sess, "served", {"x": x}, {"y": y})
    pixels = tf.train.Feature(float_list=tf.train.FloatList(value=IMAGES.ravel()))
    example = tf.train.Example(features=tf.train.Features(feature={"pixels": pixels}))
    with tf.io.TFRecordWriter("records.gz", "GZIP") as writer:
        writer.write(example.SerializeToString())
    if not is_tensorflow(tf):  # it has dropped tf.contrib
        tf.contrib.learn.preprocessing.VocabularyProcessor(3).fit(["to be"]).save("vocabulary")
    return {}


def check_exports(tf, expected):
    tf.saved_model.load(sess := tf.Session(), ["serve"], "served")
    assert_close(sess.run("y:0", TEST), 3 * IMAGES)
    (record,) = tf.io.tf_record_iterator("records.gz", tf.io.TFRecordOptions("GZIP"))
    parsed = tf.parse_single_example(record, {"pixels": tf.FixedLenFeature(IMAGES.shape, "float")})
    assert_close(sess.run(parsed["pixels"]), IMAGES)
    if not is_tensorflow(tf):
        words = tf.contrib.learn.preprocessing.VocabularyProcessor.restore("vocabulary")
        assert next(words.transform(["be not to"])).tolist() == [2, 0, 1]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


WRITERS = [write_checkpoints, write_model, write_ops, write_loops, write_exports]
CHECKS = [
    check_checkpoints,
    check_resuming,
    check_frozen,
    check_meta_graph,
    check_events,
    check_ops,
]


def write(tf, folder):
    os.mkdir(folder)
    expected = {}
    with chdir(folder):
        for writer in WRITERS:
            with tf.Graph().as_default():
                expected |= writer(tf)
        np.savez_compressed("expected.npz", **expected)


def checks_for(folder):
    """Releases have written exports since 0.2.0."""
    return [*CHECKS, check_exports] if os.path.exists(f"{folder}/served") else CHECKS


def check(tf, folder, checks=None):
    checks = checks or checks_for(folder)
    with chdir(folder), np.load("expected.npz") as expected:
        for each in checks:
            with tf.Graph().as_default():
                each(tf, expected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "check"])
    parser.add_argument("folder")
    parser.add_argument("--tensorflow", action="store_true")
    args = parser.parse_args()
    if args.tensorflow:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        import tensorflow.compat.v1 as tf

        tf.disable_v2_behavior()
    else:
        import graphjit as tf
    (write if args.action == "write" else check)(tf, args.folder)
