"""The disk cache, the thread pool and the native step, as whole processes meet them."""

import json
import os
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest
from random_programs import run_compiled

import graphjit as tf
from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.codegen.workers import compile_kernels
from graphjit.runtime import disk_cache
from graphjit.runtime.arrays import allocate
from graphjit.runtime.blocks import ONE, Demands, cut
from graphjit.runtime.calling import Feed, Signature
from graphjit.runtime.executable import Executable
from graphjit.runtime.resources import Resources

TRAINING = """
import json, sys
import numpy as np
import graphjit as tf

def train(threads=0, rows=3000):
    random = np.random.default_rng(0)
    with tf.Graph().as_default():
        x, labels = tf.placeholder(tf.float32, [None, 70]), tf.placeholder(tf.int32, [None])
        w1, w2 = (tf.Variable(random.normal(size=s).astype("f4")) for s in [(70, 300), (300, 5)])
        logits = tf.tanh(x @ w1) @ w2
        each = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        loss = tf.reduce_mean(each)
        step = tf.train.AdamOptimizer(0.01).minimize(loss)
        sess = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
        sess.run(tf.global_variables_initializer())
    feeds = {x: random.normal(size=(rows, 70)).astype("f4"), labels: random.integers(5, size=rows)}
    losses = [float(sess.run([loss, step], feeds)[0]) for _ in range(3)]
    return sess, losses, sess.run(w1).tobytes()
"""
REPORT = """
sess, losses, _ = train()
info = sess.cache_info()._asdict()
print(json.dumps({"losses": losses, "numba": "numba" in sys.modules, **info,
                  "planned": "graphjit.passes.plan" in sys.modules}))
"""


def run_script(text, cache, **variables):
    environment = {**os.environ, "GRAPHJIT_CACHE_DIR": str(cache), **variables}
    command = [sys.executable, "-c", TRAINING + textwrap.dedent(text)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A cache that one process has filled, and that process's report."""
    cache = tmp_path_factory.mktemp("warm") / "new folder"
    return cache, run_script(REPORT, cache)


def test_a_second_process_compiles_nothing_and_never_imports_numba(warm):
    cache, first = warm
    second = run_script(REPORT, cache)
    assert first["numba"] and first["kernels_compiled"] > 0 == first["kernels_loaded"]
    assert first["planned"] and not second["planned"]
    assert not second["numba"] and second["kernels_compiled"] == 0
    assert (second["kernels_loaded"], second["losses"]) == (
        first["kernels_compiled"],
        first["losses"],
    )


def test_a_stored_plan_serves_only_its_own_program():
    def run(build, rows=3):
        with tf.Graph().as_default():
            x = tf.placeholder(tf.float32, [None, 2])
            return tf.Session().run(build(x), {x: np.arange(2 * rows).reshape(-1, 2)}).tolist()

    for _ in range(2):
        assert [run(lambda x: x[1] * [scale, 5]) for scale in (3, 4)] == [[6, 15], [8, 15]]
        assert [run(lambda x: x[row] + 1) for row in (0, 2, -2)] == [[1, 2], [5, 6], [3, 4]]
        assert run(lambda x: x[-2] + 1, rows=4) == [5, 6]


def test_a_stored_plan_brings_its_guards():
    x, weights = tf.placeholder(tf.float32, [None, 1024]), tf.Variable(tf.ones([1024, 1024]))
    y, misses = tf.matmul(x, weights, transpose_b=True), []
    for session in (tf.Session(), tf.Session()):
        session.run(weights.initializer)
        for rows in (2, 3, 200):
            assert (session.run(y, {x: np.ones((rows, 1024))}) == 1024).all()
        misses.append(session.cache_info().misses)
    assert misses == [3, 3]


def test_the_cache_is_private(warm):
    cache, _ = warm
    assert {path.stat().st_mode & 0o077 for path in [cache, *cache.iterdir()]} == {0}


def test_damaged_swapped_and_shared_files_are_misses(warm):
    cache, first = warm
    flipped, cut, swapped, shared, intact, *_ = sorted(cache.glob("*.kernel"), key=os.path.getsize)
    content = flipped.read_bytes()
    flipped.write_bytes(content[:200] + bytes([content[200] ^ 1]) + content[201:])
    cut.write_bytes(cut.read_bytes()[:-9])
    swapped.write_bytes(intact.read_bytes())
    shared.chmod(0o666)
    again = run_script(REPORT, cache)
    assert (again["kernels_compiled"], again["losses"]) == (4, first["losses"])
    assert run_script(REPORT, cache)["kernels_compiled"] == 0


def test_trimming_keeps_the_newest_and_touches_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHJIT_CACHE_DIR", str(tmp_path))
    keys = [f"{n:040x}" for n in range(5)]
    for age, key in enumerate(keys):
        disk_cache.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.kernel", (1e9 - age, 1e9 - age))
    (tmp_path / "notes.kernel").write_bytes(bytes(9000))
    disk_cache.trim(2100)
    assert [disk_cache.read(key) is not None for key in keys] == [True, True, False, False, False]
    assert (tmp_path / "notes.kernel").exists()


@pytest.mark.parametrize(
    "cpu",
    [
        {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi2"},
    ],
    ids=["generic", "avx2"],
)
def test_other_processors_give_the_same_answers_and_share_no_code(warm, cpu):
    if cpu["NUMBA_CPU_FEATURES"] and not host_machine().has("avx2"):
        pytest.skip("this processor cannot run that code")
    cache, first = warm
    other = run_script(REPORT, cache.with_name("other"), **cpu)
    np.testing.assert_allclose(other["losses"], first["losses"], rtol=1e-5)
    names = ({path.name for path in cache.with_name(n).iterdir()} for n in (cache.name, "other"))
    assert not set.intersection(*names)


def test_results_have_the_same_bits_for_any_number_of_threads():
    script = {}
    exec(TRAINING, script)
    for rows in (37, 3000, 20_011):
        one, *others = (script["train"](threads, rows)[1:] for threads in (1, 2, 3, 7))
        assert all(other == one for other in others)


@pytest.mark.parametrize("rows", [2, 43, 59, 707, 1449, 100_003])
@pytest.mark.parametrize("partial", [0, 1000])
def test_blocks_cover_the_rows_and_two_threads_get_halves(rows, partial):
    blocks = cut(Demands(rows, rows << 22, 12 << 20, 500_000, partial), {}, 2)
    grains = [chunk * blocks.chunk // ONE for chunk in range(blocks.chunks + 1)]
    edges = np.array([grain * blocks.grain // ONE for grain in grains])
    assert (grains[-1], edges[-1]) == (blocks.grains, rows)
    assert 0 < np.diff(edges).min() <= np.diff(edges).max() <= blocks.longest_chunk
    assert abs(edges[blocks.chunks // 2] - rows / 2) <= max(1, rows / 16 * (blocks.grains % 2))


def test_a_child_forked_after_a_run_has_threads_of_its_own(warm):
    text = """
        import os
        _, before, _ = train(2)
        if (child := os.fork()) == 0:
            os._exit(0 if train(2)[1] == before else 1)
        print(json.dumps([os.waitpid(child, 0)[1], train(2)[1] == before]))
    """
    assert run_script(text, warm[0]) == [0, True]


def test_an_idle_session_uses_no_cpu(warm):
    text = """
        import time
        train(4)
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """
    assert run_script(text, warm[0]) < 0.05


def test_denormals_are_flushed_in_a_run_and_not_after_it():
    x, tiny = tf.placeholder(tf.float32, [None]), np.float32([1e-30])
    assert tf.Session().run(x * 1e-10, {x: tiny}) == 0
    assert tiny * np.float32(1e-10) > 0


@pytest.mark.parametrize("shape", [(3, 3_000_000), (3_000_000, 3), (1, 9_000_000)])
def test_long_float32_sums_do_not_drift(shape):
    x, value = tf.placeholder(tf.float32, [None, shape[1]]), np.full(shape, 0.1, np.float32)
    axis = int(np.argmax(shape))
    along, whole = tf.Session().run([tf.reduce_sum(x, axis), tf.reduce_sum(x)], {x: value})
    np.testing.assert_allclose([along[0] / shape[axis], whole / value.size], 0.1, rtol=5e-5)


def test_a_step_leaks_no_reference():
    x, sess = tf.placeholder(tf.float32, [None]), tf.Session()
    fetches, value = [tf.check_numerics(x + 1, "x"), tf.reduce_sum(x)], np.ones(3, np.float32)
    feeds = [value, np.ones(3), np.ones(4, np.float32), np.float32([np.nan] * 3)]

    def counts():
        for feed in feeds:
            try:
                sess.run(fetches, {x: feed})
            except tf.errors.InvalidArgumentError as error:
                error.__traceback__ = None
        return [sys.getrefcount(each) for each in (*feeds, value.dtype, NotImplemented)]

    first = [counts() for _ in range(3)][-1]
    assert max(np.subtract([counts() for _ in range(100)][-1], first)) < 50


def endless_loop():
    go, n = ir.parameter("go", (), bool), ir.parameter("n", (), "int32")
    body = ir.Program((), (), (), (go, n), {n: ir.apply("add", n, 1)})
    start, total = ir.parameter("start", (), bool), ir.parameter("total", (), "int32")
    last = ir.loop(body, [start, total], [])[1][1]
    return ir.Program((start,), (), (), (total,), {total: last})


def test_an_exception_while_polling_stops_a_loop_and_changes_no_state():
    def poll():
        if time.monotonic() > deadline:
            raise TimeoutError

    deadline, total = time.monotonic() + 0.3, allocate((), "int32")
    total[...], shared = 7, Resources(poll=poll)
    step = Executable(endless_loop()).bind(
        {}, [total], Signature((Feed(0, np.asarray),), ()), shared
    )
    with pytest.raises(TimeoutError):
        step({0: True})
    assert total == 7 and not shared.lock.locked() and step({0: False}) == []


def test_more_than_two_to_the_31_elements():
    count = ir.Guards().symbol(2**31 + 5)
    program = ir.Program((), (ir.reduce("maximum", ir.iota(count, "int64"), [0]),))
    assert run_compiled(Executable(program), [], [], {"n0": 2**31 + 5}) == [2**31 + 4]


def test_thousands_of_feeds_and_fetches_fit_a_small_stack():
    xs, results = [tf.placeholder(tf.float32, []) for _ in range(6000)], []
    sess, feeds, fetches = tf.Session(), dict.fromkeys(xs, 1.0), [-x for x in xs]
    sess.run(fetches, feeds)
    usual = threading.stack_size(128 << 10)
    try:
        thread = threading.Thread(target=lambda: results.extend(sess.run(fetches, feeds)))
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert results == [-1] * 6000


def test_a_large_result_is_reused_only_once_every_view_of_it_is_gone():
    x, sess = tf.placeholder(tf.float32, []), tf.Session()
    y = tf.fill([100_000], x)
    kept = [sess.run(y, {x: n})[5:][::2] for n in range(40)]
    assert [(part.min(), part.max()) for part in kept] == [(n, n) for n in range(40)]
    assert len({sess.run(y, {x: 0}).ctypes.data for _ in range(10)}) == 1


def test_a_few_large_entries_make_the_cache_trim_itself(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "LARGEST_CACHE", 2500)
    monkeypatch.setattr(disk_cache, "BYTES_BETWEEN_TRIMS", 1000)
    for n in range(5):
        disk_cache.write(f"{n:040}", bytes(1000))
    assert len(disk_cache.entries()) == 2


def test_kernels_are_compiled_here_when_a_worker_dies(monkeypatch, tmp_path):
    (failing := tmp_path / "python").write_text("#!/bin/sh\ntouch $0.ran; echo nonsense; exit 1")
    failing.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(failing))
    texts = {f"k{n}": f"@njit\ndef k{n}(lo, hi):\n    return lo + {n}\n" for n in range(36)}
    codes = dict(compile_kernels(texts, cores=2))
    assert failing.with_suffix(".ran").exists()
    assert codes.keys() == texts.keys() and all(name.encode() in codes[name] for name in codes)


def test_a_large_float64_feed_is_rounded_as_numpy_rounds_it():
    x, sess = tf.placeholder(tf.float32), tf.Session()
    value = np.random.default_rng(0).normal(size=(301, 333))
    value[0, :3] = np.nan, np.inf, -0.0
    y = -x
    results = [sess.run(y, {x: value * n}) for n in (1, 2, 3)]
    expected = np.float32([-value * n for n in (1, 2, 3)])
    np.testing.assert_array_equal(results, expected, strict=True)
