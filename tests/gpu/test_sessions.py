"""Sessions with a GPU: placement, variables that stay there, errors, and the tools."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from on_gpu import needs_hardware
from random_graphs import LARGE, SMALL, TINY, RandomGraph

import graphjit as tf
from graphjit.gpu.discovery import is_simulated, open_gpu

GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
QUICK_SEEDS = [0, 1, 2, 3, 5, 6, 7, 8]  # the simulator takes a minute over seed 4
rng = np.random.default_rng(0)


def on_each(run):
    """What `run` gives under the GPU's scope, and under the CPU's."""
    results = []
    for device in ("/gpu:0", "/cpu:0"):
        with tf.Graph().as_default(), tf.device(device), tf.Session() as session:
            tf.set_random_seed(1)
            results.append(tf.nest.flatten(run(session)))
    return results


def assert_same_on_both(run, tolerance=1e-5):
    for got, wanted in zip(*on_each(run), strict=True):
        scale = np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale, strict=True)


def trained(session, loss, feed_dict, steps=2, optimizer=tf.train.AdamOptimizer):
    train = optimizer(0.01).minimize(loss)
    session.run(tf.global_variables_initializer())
    losses = [session.run([loss, train], feed_dict)[0] for _ in range(steps)]
    return losses, session.run(tf.global_variables())


def test_the_gpu_is_listed():
    assert GPU in [device.name for device in tf.Session().list_devices()]
    assert tf.test.is_gpu_available() and tf.test.gpu_device_name() == "/device:GPU:0"
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(99, 0))
    hidden = tf.Session(config=tf.ConfigProto(device_count={"GPU": 0}))
    assert [device.device_type for device in hidden.list_devices()] == ["CPU"]


@pytest.mark.parametrize("name", ["/gpu:0", "/device:GPU:0", "/GPU:0", "/device:GPU:*", GPU])
def test_one_expression_spans_the_cpu_and_the_gpu(name, capsys):
    a, b, c = (tf.placeholder(tf.float32, [None], name) for name in "abc")
    with tf.device(name):
        product = tf.multiply(a * c, 5, name="product")
    with tf.device("/cpu:0"):
        result = tf.subtract(b * b, product, name="result")
    session = tf.Session(config=tf.ConfigProto(log_device_placement=True))
    for rows in (3, 5):
        x, y, z = rng.integers(9, size=(3, rows)).astype("f")
        assert session.run(result, {a: x, b: y, c: z}).tolist() == (y * y - x * z * 5).tolist()
    log = capsys.readouterr().err
    assert f"product: (Mul): {GPU}\n" in log
    assert f"result: (Sub): {GPU.replace('GPU', 'CPU')}\n" in log
    explanation = session.explain(result, {a: x, b: y, c: z})
    assert "@cuda.jit" in explanation.source and "@njit" in explanation.source
    assert f"compiled for {GPU}" in repr(explanation)
    assert session.cache_info().misses == 1


@pytest.mark.parametrize(("width", "on_gpu"), [(10, False), (1000, True)])
def test_a_model_with_no_device_goes_to_the_gpu_unless_it_is_small(width, on_gpu, monkeypatch):
    monkeypatch.delenv("GRAPHJIT_DEVICE")
    x = tf.placeholder(tf.float32, [None, width])
    y = tf.layers.dense(x, width)
    assert ("@cuda.jit" in tf.Session().explain(y, {x: np.ones((2, width))}).source) == on_gpu


def test_a_missing_device_is_refused_unless_placement_is_soft():
    x = tf.placeholder(tf.float32, [])
    with tf.device("/gpu:9"):
        y = x + 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"no /device:GPU:9.*CPU:0, {GPU}"):
        tf.Session().run(y, {x: 1})
    assert tf.Session(config=tf.ConfigProto(allow_soft_placement=True)).run(y, {x: 1}) == 2
    config = tf.ConfigProto(gpu_options=tf.GPUOptions(visible_device_list="9"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="visible_device_list"):
        tf.Session(config=config).list_devices()


@pytest.mark.parametrize("seed", QUICK_SEEDS if is_simulated() else range(200))
def test_random_graph(seed, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_DEVICE", "gpu")
    RandomGraph(seed, TINY if is_simulated() else SMALL if seed % 4 else LARGE).check()


def test_training():
    data, classes = rng.normal(size=(6, 5)), rng.integers(3, size=6)

    def run(session):
        x, labels = tf.placeholder(tf.float32, [None, 5]), tf.placeholder(tf.int32, [None])
        hidden = tf.nn.dropout(tf.layers.dense(x, 4, tf.tanh), rate=0.3)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(hidden, 3))
        return trained(session, loss, {x: data, labels: classes})

    assert_same_on_both(run)


@pytest.mark.parametrize(
    ("shape", "filters", "size", "stride"),
    [
        ((1, 4, 4, 2), 2, 2, 1),
        pytest.param((32, 28, 28, 16), 64, 3, 1, marks=needs_hardware),
        pytest.param((17, 33, 31, 40), 50, 5, 2, marks=needs_hardware),
        pytest.param((64, 28, 28, 1), 32, 5, 1, marks=needs_hardware),
    ],
)
def test_convolution_and_pooling(shape, filters, size, stride):
    images = rng.normal(size=shape)

    def run(session):
        x = tf.placeholder(tf.float32, [None, *shape[1:]])
        y = tf.layers.conv2d(x, filters, size, stride, "same", activation=tf.tanh)
        loss = tf.reduce_sum(tf.layers.average_pooling2d(y, 3, 2) ** 2)
        session.run(tf.global_variables_initializer())
        gradients = tf.gradients(loss, [x, *tf.global_variables()])
        return session.run([tf.layers.max_pooling2d(y, 2, 2), gradients], {x: images})

    assert_same_on_both(run, 1e-4)


def test_a_recurrent_network_and_a_branch():
    data = rng.normal(size=(2, 3, 2))

    def run(session):
        x = tf.placeholder(tf.float32, [None, None, 2])
        _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(2), x, dtype=tf.float32)
        total = tf.reduce_sum(state)
        return trained(
            session, tf.cond(total > 0, lambda: total * total, lambda: -total), {x: data}, 1
        )

    assert_same_on_both(run)


def test_a_loop_over_scalars():
    with tf.device("/gpu:0"):
        limit = tf.placeholder(tf.int32, [])
        _, total = tf.while_loop(lambda i, _: i < limit, lambda i, s: (i + 1, s + i), [0, 0])
    assert [tf.Session().run(total, {limit: n}) for n in (0, 5000)] == [0, 12497500]


def test_an_embedding_on_the_cpu_trains_with_a_layer_on_the_gpu():
    def run(session):
        ids = tf.placeholder(tf.int32, [None])
        with tf.device("/cpu:0"):
            rows = tf.nn.embedding_lookup(tf.get_variable("table", [7, 3]), ids)
        loss = tf.reduce_sum(tf.layers.dense(rows, 2) ** 2)
        return trained(session, loss, {ids: [1, 5, 1]}, 3, tf.train.GradientDescentOptimizer)

    assert_same_on_both(run)


def test_a_variable_follows_every_way_of_reading_and_writing_it(tmp_path):
    v, step = tf.Variable([1.0, 2.0]), tf.placeholder_with_default(1.0, [])
    with tf.device("/gpu:0"):
        on_gpu = tf.assign_add(v, [step, step])
    on_cpu, saver, session = tf.assign(v, v * 2), tf.train.Saver(), tf.Session()
    session.run(v.initializer)
    assert session.run(on_cpu).tolist() == [2, 4]
    assert session.run(on_gpu).tolist() == [3, 5]
    assert session.run(on_cpu).tolist() == [6, 10]
    session.run(on_gpu)
    path = saver.save(session, str(tmp_path / "model"))
    assert session.run(on_gpu).tolist() == session.run(v).tolist() == [8, 12]
    saver.restore(session, path)
    assert session.run(on_gpu).tolist() == [8, 12]
    v.load([0, 1], session)
    assert session.run(on_gpu, {step: 3}).tolist() == [3, 4]
    session.run(v.initializer)
    assert session.run(on_gpu).tolist() == [2, 3]


@pytest.mark.parametrize("device", ["", "/gpu:0"])
def test_an_eager_function_shares_its_variables(device, eager_mode, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_DEVICE", "gpu")
    v = tf.Variable([1.0])

    @tf.function
    def double():
        with tf.device(device):
            v.assign(v * 2)

    double()
    assert v.numpy() == [2]
    v.assign([5.0])
    double()
    assert v.numpy() == [10]


def test_a_variable_is_not_copied_between_steps(monkeypatch):
    with tf.device("/gpu:0"):
        v = tf.Variable([1.0, 2.0])
        first, second = v.assign_add([1, 1]), v * 2
    session = tf.Session()
    for fetch in (v.initializer, first, second):
        session.run(fetch)
    monkeypatch.setattr(open_gpu(0), "copy", None)
    assert [session.run(x).tolist() for x in (first, second)] == [[3, 4], [6, 8]]


@pytest.mark.parametrize("checked_on", ["/gpu:0", "/cpu:0"])
def test_a_bad_index_raises_and_changes_nothing(checked_on):
    ids = tf.placeholder(tf.int32, [None])
    with tf.device("/gpu:0"):
        v = tf.Variable([1.0, 2.0, 3.0])
        update = v.assign_add([1, 1, 1])
    with tf.device(checked_on):
        picked = tf.gather([4.0, 5.0, 6.0], ids)
    session = tf.Session()
    session.run(v.initializer)
    session.run([update, picked], {ids: [0, 1]})
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"indices\[1\] = 7 is not in \[0, 3\)"
    ):
        session.run([update, picked], {ids: [0, 7]})
    assert session.run([update, picked], {ids: [0, 1]})[0].tolist() == [3, 4, 5]


def test_the_session_outlives_a_lack_of_memory():
    with tf.device("/gpu:0"):
        v, x = tf.Variable(1.0), tf.placeholder(tf.float32, [None])
        total = v.assign_add(tf.reduce_sum(tf.cumsum(x[:, None] * x)))
    session = tf.Session()
    session.run(v.initializer)
    assert session.run(total, {x: [1, 1]}) == 7
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"asked for [4-9](,\d{3}){4} bytes"):
        session.run(total, {x: np.ones(1_000_000)})
    assert session.run(total, {x: [1, 1]}) == 13


def test_threads_share_a_session():
    with tf.device("/gpu:0"):
        count, x = tf.Variable(0), tf.placeholder(tf.int32, [])
        fetches = [count.assign_add(1), x * 2]
    session, wrong = tf.Session(), []
    session.run(count.initializer)

    def work(number):
        wrong.extend(n for n in range(5) if session.run(fetches, {x: number})[1] != 2 * number)

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    for method in (threading.Thread.start, threading.Thread.join):
        list(map(method, threads))
    assert not wrong and session.run(count) == 20


def test_batches_and_a_time_limit():
    with tf.device("/gpu:0"):
        x = tf.placeholder(tf.float32, [None])
        doubled, endless = x * 2, tf.while_loop(lambda y: y[0] > 0, tf.abs, [x])
    session = tf.Session()
    assert session.run_batches(doubled, {x: [1, 2, 3]}, 2, shuffle=False).tolist() == [2, 4, 6]
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(endless, {x: [1, 2]}, options=tf.RunOptions(timeout_in_ms=100))
    assert session.run(endless, {x: [-1, 2]}).tolist() == [-1, 2]


@pytest.mark.parametrize("devices", [("/gpu:0", "/cpu:0"), ("/cpu:0", "/gpu:0")])
def test_a_time_limit_on_one_device_changes_no_variable_on_another(devices):
    x = tf.placeholder(tf.float32, [None])
    with tf.device(devices[0]):
        v = tf.Variable(0)
        count = v.assign_add(1)
    with tf.device(devices[1]):
        endless = tf.while_loop(lambda y: y[0] > 0, tf.abs, [x])
    session = tf.Session()
    session.run(v.initializer)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run([count, endless], {x: [1, 2]}, options=tf.RunOptions(timeout_in_ms=100))
    assert session.run([count, endless], {x: [-1, 2]})[0] == 1


def test_the_command_profiles_and_lists_an_executable(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        "import tensorflow as tf\n"
        "with tf.device('/gpu:0'):\n"
        "    x = tf.placeholder(tf.float32, [3])\n"
        "    y = tf.reduce_sum(tf.exp(x))\n"
        "session = tf.Session()\n"
        "[session.run(y, {x: [1, 2, 3]}) for _ in range(4)]\n"
    )

    def command(*arguments):
        environment = os.environ | {"GRAPHJIT_CACHE_DIR": str(tmp_path / "cache")}
        line = [sys.executable, "-m", "graphjit", *map(str, arguments)]
        return subprocess.check_output(line, env=environment, text=True)

    command("run", "--profile-json", tmp_path / "profile.json", script)
    (kernel,) = json.loads((tmp_path / "profile.json").read_text())
    assert kernel["runs"] == 4 and kernel["seconds"] > 0 and kernel["lines"] == ["model.py:4"]
    (entry,) = json.loads(command("cache", "list", "--json"))
    assert entry["device"] == "GPU:0"
    assert "@cuda.jit" in command("cache", "show", entry["id"], "--source")
    assert is_simulated() or ".entry reduce_" in command("cache", "show", entry["id"], "--asm")
