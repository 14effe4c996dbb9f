"""What TensorFlow's CPU kernels cannot answer for: groups, dilations and channels first."""

import gzip
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphjit as tf

EXAMPLE = Path(__file__).parent.parent / "examples" / "fashion_convnet.py"
rng = np.random.default_rng(0)


def convolve_by_loops(x, filter, strides, dilations, margins):
    x = np.pad(x, [(0, 0), *margins, (0, 0)])
    *taps, depth, filters = filter.shape
    width = filters // (x.shape[-1] // depth)
    spans = (np.array(taps) - 1) * dilations + 1
    y = np.zeros([len(x), *((x.shape[1:-1] - spans) // strides + 1), filters])
    for *position, f in np.ndindex(y.shape[1:]):
        for *tap, c in np.ndindex(filter.shape[:-1]):
            place = np.multiply(position, strides) + np.multiply(tap, dilations)
            y[:, *position, f] += x[:, *place, f // width * depth + c] * filter[*tap, c, f]
    return y


def assert_slopes_match_differences(sess, y, feed):
    """Checks the derivative of a scalar `y` along a random direction in each input."""
    for x, slope in zip(feed, sess.run(tf.gradients(y, list(feed)), feed), strict=True):
        step = 1e-6 * rng.normal(size=slope.shape)
        above, below = (sess.run(y, feed | {x: feed[x] + sign * step}) for sign in (1, -1))
        assert np.sum(slope * step) == pytest.approx((above - below) / 2, rel=1e-5)


def fed(*shapes):
    return {tf.placeholder(tf.float64, [None, *s[1:]]): rng.normal(size=s) for s in shapes}


@pytest.mark.parametrize(
    ("input_shape", "filter_shape", "strides", "dilations", "margins"),
    [
        ((2, 5, 6, 4), (2, 3, 2, 6), (1, 1), (2, 1), [(1, 0), (4, 2)]),
        ((2, 7, 6, 3), (3, 2, 1, 6), (2, 3), (1, 2), [(0, 1), (1, 1)]),
        ((1, 4, 3, 5, 2), (2, 2, 2, 2, 3), (1, 2, 1), (2, 1, 3), [(0, 0)] * 3),
    ],
)
def test_channels_first_convolution(input_shape, filter_shape, strides, dilations, margins):
    feed = {
        tf.placeholder(tf.float64, shape): rng.normal(size=shape)
        for shape in ((input_shape[0], input_shape[-1], *input_shape[1:-1]), filter_shape)
    }
    convolve, layout = (tf.nn.conv2d, "NCHW") if len(strides) == 2 else (tf.nn.conv3d, "NCDHW")
    y = convolve(
        *feed, strides, [(0, 0), (0, 0), *margins], data_format=layout, dilations=dilations
    )
    x, filter = feed.values()
    expected = convolve_by_loops(np.moveaxis(x, 1, -1), filter, strides, dilations, margins)
    with tf.Session() as sess:
        np.testing.assert_allclose(np.moveaxis(sess.run(y, feed), 1, -1), expected, atol=1e-12)
        assert_slopes_match_differences(sess, tf.reduce_sum(tf.sin(y)), feed)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.max_pool(x, [3, 2], 2, "SAME", "NCHW"),
        lambda x: tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
        lambda x: tf.nn.avg_pool1d(x[0], 3, 2, "SAME", "NCW"),
        lambda x: tf.nn.lrn(x, 1, 2.0, 0.5, 0.75),
        lambda x: tf.nn.softmax_cross_entropy_with_logits_v2(np.eye(4)[:3], x[0, 0]),
    ],
)
def test_second_derivatives(function):
    feed = fed((2, 3, 3, 4))
    (x,) = feed
    (slope,) = tf.gradients(tf.sin(function(x)), x)
    with tf.Session() as sess:
        assert_slopes_match_differences(sess, tf.reduce_sum(tf.square(slope)), feed)


def test_layers_agree_in_both_layouts():
    def network(x, data_format, axis):
        x = tf.layers.conv2d_transpose(x, 2, 3, 2, data_format=data_format, name="up")
        x = tf.layers.batch_normalization(x, axis, training=True, name="norm")
        x = tf.layers.separable_conv2d(x, 3, 2, data_format=data_format, name="mix")
        x = tf.layers.average_pooling2d(x, 2, 2, "same", data_format)
        return tf.layers.flatten(x, data_format=data_format)

    x = tf.placeholder(tf.float32, [None, 2, 3, 4])
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        last = network(x, "channels_last", -1)
        first = network(tf.transpose(x, [0, 3, 1, 2]), "channels_first", 1)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        outputs = sess.run([first, last], {x: rng.normal(size=(2, 2, 3, 4))})
    assert outputs[0].std() > 0.01
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_one_program_serves_every_batch_size():
    x, labels = tf.placeholder(tf.float32, [None, 4, 4, 1]), tf.placeholder(tf.int32, [None])
    features = tf.layers.max_pooling2d(tf.layers.conv2d(x, 2, 3, padding="same"), 2, 2)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.flatten(features))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        counts = set()
        for batch in (32, 1, 300):
            sess.run(train, {x: np.ones((batch, 4, 4, 1)), labels: np.ones(batch)})
            counts.add(sess.cache_info().executables)
    assert len(counts) == 1


def test_a_bad_label_is_named_and_changes_no_variable():
    logits, labels = tf.Variable([[1.0, 2.0]]), tf.placeholder(tf.int32, [1])
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    train = tf.train.GradientDescentOptimizer(1.0).minimize(loss)
    with tf.Session() as sess:
        sess.run(logits.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)7 .*\[0, 2\).*test_nn.py"):
            sess.run(train, {labels: [7]})
        assert sess.run(logits).tolist() == [[1, 2]]


def test_layer_functions_show_their_parameters():
    assert list(inspect.signature(tf.layers.dropout).parameters) == (
        ["inputs", "rate", "noise_shape", "seed", "training", "name"]
    )


def write_idx(path, array):
    raw = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)


def run_example(*arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_convnet_example_learns(tmp_path):
    patterns = rng.integers(0, 256, (10, 8, 8), np.uint8)
    for split, count, suffix in [("train", 650, ".gz"), ("t10k", 70, "")]:
        labels = rng.integers(0, 10, count, np.uint8)
        write_idx(tmp_path / f"{split}-images-idx3-ubyte{suffix}", patterns[labels])
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte{suffix}", labels)
    result = run_example("--data", tmp_path, "--epochs", "6")
    assert result.returncode == 0, result.stderr
    assert float(re.findall(r"accuracy ([\d.]+)%", result.stdout)[-1]) > 90


@pytest.mark.parametrize("content", [None, b"not IDX", b"\x1f\x8b\x08", b"\0\0\x08\x03\0\0"])
def test_the_convnet_example_explains_bad_data(tmp_path, content):
    if content is not None:
        (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    result = run_example("--data", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("Cannot read")
