"""Sessions: caching, stages, variable semantics, errors, threads and explanations."""

import gc
import os
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import graphjit as tf
from graphjit.ops.definition import OpDef

Doubled = OpDef("Doubled", inputs={"x": "T"}, host=lambda ctx, x: x * 2)
Positives = OpDef(
    "Positives", inputs={"x": "T"}, shape=lambda x: (None,), host=lambda ctx, x: x[x > 0]
)


@pytest.fixture
def sess(monkeypatch):
    monkeypatch.delenv("GRAPHJIT_INTERPRET", raising=False)
    monkeypatch.delenv("GRAPHJIT_ALWAYS_COMPILE", raising=False)
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def native_steps(sess):
    return sess._shared.resources.steps_run


# Caching


def test_cache_info_counts_every_run(sess):
    x = tf.placeholder(tf.float32, [2], name="x")
    y = x * 2 + 1
    for fetches, key in [(y, x), (y, x), ([y], x), ({"y": y}, x), (y.name, "x:0"), ((y,), x)]:
        sess.run(fetches, {key: [1, 2]})
    assert sess.cache_info()[:3] == (5, 1, 1)


def test_new_batch_sizes_only_rebind(sess):
    x, labels = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None, 1])
    w = tf.Variable(tf.ones([3, 1]))
    loss = tf.reduce_mean(tf.square(x @ w - labels))
    sess.run(w.initializer)
    fetches = [loss, tf.gradients(loss, w)[0]]
    before = sess.cache_info().executables
    for n in [32, *range(1, 70)]:
        value, slope = sess.run(fetches, {x: np.ones([n, 3]), labels: np.ones([n, 1])})
        np.testing.assert_allclose([value, *slope.ravel()], 4, rtol=1e-5)
    assert sess.cache_info().executables == before + 1


def test_dimensions_that_were_equal_may_differ_later(sess):
    x = tf.placeholder(tf.int32, [None, None])
    y = tf.reduce_sum(x, 0)
    for shape in [(3, 3), (2, 5), (1, 1), (0, 4), (4, 4)]:
        assert sess.run(y, {x: np.ones(shape)}).tolist() == [shape[0]] * shape[1]


def test_a_fed_size_is_a_symbol(sess):
    n = tf.placeholder(tf.int32, [])
    y = tf.ones([n, 2]) * tf.cast(n, tf.float32)
    for size in (5, 6, 9, 5):
        np.testing.assert_array_equal(sess.run(y, {n: size}), np.full([size, 2], size))
    assert sess.cache_info().executables == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        sess.run(y, {n: -1})


def test_a_size_computed_from_data_does_not_recompile(sess):
    lengths = tf.placeholder(tf.int32, [None])
    y = tf.range(tf.reduce_max(lengths)) * 2
    for longest in range(3, 12):
        assert sess.run(y, {lengths: [1, longest]}).tolist() == list(range(0, 2 * longest, 2))
    assert sess.cache_info().misses == 1


def test_a_flag_picks_its_branch_when_compiling(sess):
    training, x = tf.placeholder(tf.bool), tf.placeholder(tf.float32, [2])
    y = tf.cond(training, lambda: x * x, lambda: -x)
    for flag in (True, False) * 3:
        assert sess.run(y, {training: flag, x: [2, 3]}).tolist() == ([4, 9] if flag else [-2, -3])
    assert sess.cache_info().executables == 2
    assert "multiply" not in sess.explain(y, {training: False, x: [2, 3]}).ir


@pytest.mark.parametrize(("size", "outlined"), [(2, False), (64, True)])
def test_only_costly_branches_become_a_cond(sess, size, outlined):
    x = tf.placeholder(tf.float32, [size, size])
    y = tf.cond(x[0, 0] > 0, lambda: tf.tanh(x @ x), lambda: x)
    assert (
        "cond" in sess.explain(y, {x: np.ones([size, size])}).ir.replace("cond/", "")
    ) == outlined


def test_caches_are_bounded_and_keep_what_is_in_use(sess):
    x = tf.placeholder(tf.float32, [])
    hot = x * 3
    for i in range(700):
        assert sess.run([sess.run(hot, {x: 1}) + tf.constant(i, tf.float32)]) == [3 + i]
    assert sess.cache_info().misses == 701
    assert sess.cache_info().executables <= 256


def test_one_off_runs_are_not_compiled(sess):
    v = tf.Variable(tf.random_normal([20, 20]))
    sess.run(v.initializer)
    v.load(np.ones([20, 20]), sess)
    assert sess.run(tf.reduce_sum(v) + 1) == 401
    assert native_steps(sess) == 0


def test_updates_feeds_and_random_draws_are_compiled(sess):
    v, x = tf.Variable(1.0), tf.placeholder(tf.float32, [])
    sess.run(v.initializer)
    sess.run(v.assign(v * 0.5 + 1))
    after_update = native_steps(sess)
    sess.run(x - v, {x: 1})
    sess.run(tf.random_uniform([2]))
    assert (after_update, native_steps(sess)) == (1, 3)


@pytest.mark.parametrize(("switch", "compiled"), [("ALWAYS_COMPILE", True), ("INTERPRET", False)])
def test_the_environment_picks_the_engine(sess, monkeypatch, switch, compiled):
    monkeypatch.setenv(f"GRAPHJIT_{switch}", "1")
    v = tf.Variable(1.0)
    sess.run(v.initializer)
    assert sess.run(v + 1 if compiled else v.assign_add(1)) == 2
    assert (native_steps(sess) > 0) == compiled


def test_a_closed_session_frees_its_graph():
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [])
        session.run(x * 3, {x: 1})
    reference = weakref.ref(graph)
    del graph, session, x
    gc.collect()
    assert reference() is None


def test_one_shot_scripts_never_import_the_compiler():
    script = (
        "import sys, graphjit as tf; print(tf.Session().run(tf.constant(2) * 3), "
        "[m for m in ('numba', 'llvmlite', 'ml_dtypes', 'graphjit.passes') if m in sys.modules])"
    )
    environment = {k: v for k, v in os.environ.items() if k != "GRAPHJIT_ALWAYS_COMPILE"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "6 []"


# Variables and stages


def test_unordered_reads_see_the_start_and_writes_go_in_creation_order(sess):
    v = tf.Variable(1)
    first, second = v.assign(v * 10), v.assign_add(v)
    sess.run(v.initializer)
    assert sess.run([v + 0, second, first, v]) == [1, 11, 10, 11]


def test_the_same_holds_across_stages(sess):
    v = tf.Variable(1)
    written = v.assign_add(Doubled(v.assign_add(2)))
    sess.run(v.initializer)
    assert sess.run([Doubled(written) + v, Doubled(v), v]) == [27, 2, 9]


def test_initial_values_read_other_variables_in_one_run(sess):
    a = tf.Variable(tf.random_uniform([2]))
    b = tf.Variable(a * 2)
    c = tf.Variable(a + b)
    sess.run(tf.global_variables_initializer())
    np.testing.assert_allclose(sess.run(c), 3 * sess.run(a), rtol=1e-6)


@pytest.mark.parametrize("through", [tf.identity, Doubled])
def test_a_failed_run_changes_no_variable(sess, through):
    v, i = tf.Variable([1, 2]), tf.placeholder(tf.int32, [])
    y = tf.gather(through(v.assign_add([1, 1])), i)
    sess.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError):
        sess.run(y, {i: 2})
    assert sess.run(v).tolist() == [1, 2]


def test_sizes_from_a_host_op_are_symbols(sess):
    x = tf.placeholder(tf.float32, [4])
    y = tf.reduce_sum(Positives(x - 1) * 2)
    assert [sess.run(y, {x: np.arange(4) + k}) for k in (0, 1, 2, -5)] == [6, 12, 20, 0]
    assert sess.cache_info().misses == 1


def test_a_fetched_string_leaves_the_rest_compiled(sess):
    x, label = tf.placeholder(tf.float32, []), tf.placeholder(tf.string, [])
    assert sess.run([x * 3, tf.identity(label)], {x: 2, label: "é"}) == [6, "é".encode()]
    assert native_steps(sess) > 0


def test_results_of_host_ops_and_feeds_are_copies(sess):
    kept, fed = np.ones(2, np.float32), np.ones(2, np.float32)
    x = tf.placeholder(tf.float32, [2])
    y = OpDef("Kept", inputs={"x": "T"}, host=lambda ctx, x: kept)(x)
    for result in sess.run([x, y], {x: fed}):
        result[...] = 0
    assert kept.tolist() == fed.tolist() == [1, 1]


# Bad input


def test_errors_name_the_op_the_feed_and_the_line(sess):
    x = tf.placeholder(tf.float32, [None, None], name="x")
    logits = tf.matmul(x, tf.ones([784, 10]), name="dense")
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        sess.run(logits, {x: np.ones([32, 100])})
    assert caught.value.op is logits.op
    for part in ("MatMul 'dense'", "'x:0'", "[32, 100]", "test_session.py", "logits = tf.matmul("):
        assert part in caught.value.message


def test_a_warm_step_still_refuses_bad_feeds(sess):
    v, x = tf.Variable([0.0, 0.0]), tf.placeholder(tf.float32, [2])
    step = v.assign_add(x)
    sess.run(v.initializer)
    for feed_dict, error in [
        (None, tf.errors.InvalidArgumentError),
        ({x: [1, 2, 3]}, ValueError),
        ({x: ["a", "b"]}, ValueError),
        ({x: x}, TypeError),
        ({x: [1, 2], "nothing:0": 1}, TypeError),
        ({x: [1, 2], v: [1, 2]}, tf.errors.InvalidArgumentError),
        ([(x, [1, 2])], TypeError),
    ]:
        before = sess.run(step, {x: [1, 1]})
        with pytest.raises(error):
            sess.run(step, feed_dict)
        np.testing.assert_array_equal(sess.run(v), before)
    assert sess.run(step, types.MappingProxyType({x: [1, 1]})).tolist() == [8, 8]


@pytest.mark.parametrize("fetches", [None, [None], np.ones(2), [np.ones(2)], {"k": {1}}, 3])
def test_bad_fetches_are_refused(sess, fetches):
    with pytest.raises(TypeError, match="invalid type"):
        sess.run(fetches)


def test_a_closed_session_refuses_even_a_warm_step(sess):
    x = tf.placeholder(tf.float32, [])
    y = x * 3
    sess.run(y, {x: 1})
    sess.close()
    with pytest.raises(RuntimeError, match="closed"):
        sess.run(y, {x: 1})


def test_unknown_options_are_refused():
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=1)
    config.gpu_options.allow_growth = True
    assert not tf.ConfigProto().gpu_options.allow_growth
    assert [device.device_type for device in tf.Session(config=config).list_devices()] == ["CPU"]
    with pytest.raises(AttributeError, match="allow_grow"):
        config.gpu_options.allow_grow = True
    with pytest.raises(ValueError, match="threads"):
        tf.ConfigProto(threads=1)


# Subclasses, threads and explanations


def test_eval_and_run_go_through_an_overridden_run():
    calls = []

    class Logged(tf.Session):
        def run(self, fetches, feed_dict=None, **options):
            calls.append(fetches)
            return super().run(fetches, feed_dict, **options)

    with tf.Graph().as_default(), Logged() as session:
        v = tf.Variable(1)
        v.initializer.run()
        assert v.eval() == session.run({"v": v})["v"] == 1
    assert len(calls) == 3


def test_threads_lose_no_update(sess):
    v, x = tf.Variable(0), tf.placeholder(tf.int32, [None])
    step = v.assign_add(tf.reduce_sum(x))
    sess.run(v.initializer)

    def work(size):
        for n in range(200):
            sess.run(step, {x: np.ones(size + n % 2)})

    threads = [threading.Thread(target=work, args=(size,)) for size in (2, 4, 6, 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sess.run(v) == 200 * 22
    assert sum(sess.cache_info()[:2]) == 802


def test_explain_runs_and_compiles_nothing(sess):
    w, x = tf.Variable(tf.ones([3, 2])), tf.placeholder(tf.float32, [None, 3])
    step = w.assign_add(tf.matmul(x, tf.nn.relu(x @ w, name="hidden"), transpose_a=True))
    explanation = sess.explain(step, {x: np.ones([5, 3])})
    assert "contract" in explanation.ir
    assert "def " in explanation.source
    assert "hidden" in str(explanation)
    assert sess.cache_info() == (0, 0, 0, 0, 0)
    assert not sess.run(tf.is_variable_initialized(w))


def test_explain_lists_stages_as_far_as_shapes_are_known(sess):
    x = tf.placeholder(tf.float32, [4])
    text = str(sess.explain(Positives(Doubled(x + 1) * 3) - 1, {x: np.ones(4)}))
    headings = [line for line in text.splitlines() if line.startswith("stage")]
    assert [line.split()[2] for line in headings] == [
        "compiled",
        "Doubled",
        "compiled",
        "Positives",
        "this",
    ]


def test_many_sizes_computed_one_from_another(sess, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    v, x = tf.Variable(0.0), tf.placeholder(tf.float32, [])
    y = x
    for _ in range(100):
        y = v.assign_add(tf.reduce_sum(tf.ones([tf.cast(y > 0, tf.int32) + 1])))
    sess.run(v.initializer)
    assert sess.run([y, v], {x: 0}) == [199, 199]
