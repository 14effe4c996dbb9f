"""Many threads and processes, forks, kills, a full disk, and long lives in flat memory."""

import gc
import os
import random
import resource
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from effort import EFFORT, SEED

import graphjit as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

# Children are forked from a process that has imported the compiler, but has not used it.
PRELUDE = f"""
import os, random, resource, signal, threading, time, traceback
import numpy as np
import graphjit as tf
import graphjit.codegen.compiler
from graphjit.runtime import disk_cache

EFFORT, rng = {EFFORT}, random.Random({SEED!r})

def forked(work):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child

def succeeds(child):
    return os.waitpid(child, 0)[1] == 0

def compute(number=0):
    with tf.Graph().as_default():
        x = tf.placeholder(tf.int32, [None, number + 2])
        sums = tf.Session().run(tf.reduce_sum(x * x, 1), {{x: np.full([3, number + 2], 2)}})
    assert sums.tolist() == [4 * (number + 2)] * 3
"""


def run_script(text, folder):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(text)]
    environment = {**os.environ, "GRAPHJIT_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=250)
    assert done.returncode == 0, done.stderr


def counter(size=1 << 16):
    variables = [tf.Variable(tf.zeros([size], tf.int32), name=name) for name in "ab"]
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    return sess, variables, tf.group([x.assign_add(tf.ones_like(x)) for x in variables])


def test_sixteen_threads_run_build_and_save(tmp_path):
    sess, variables, step = counter()
    x, saver, rounds = tf.placeholder(tf.int32, [None]), tf.train.Saver(), 8 * EFFORT
    doubled = x * 2

    def work(number):
        rng = random.Random(f"{SEED} {number}")
        for _ in range(rounds):
            value = np.full(rng.choice([0, 1, rng.randrange(99), 50_000]), number)
            assert np.array_equal(sess.run([doubled, step], {x: value})[0], value * 2)
            if (chance := rng.random()) < 0.05:
                with sess.graph.as_default():
                    assert sess.run(tf.constant(number) + 1) == number + 1
            elif chance < 0.06:
                prefix = saver.save(sess, tmp_path / f"{number}", None, None, "", False, False)
                assert np.ptp([tf.train.load_variable(prefix, name) for name in "ab"]) == 0

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert np.unique(sess.run(variables)).tolist() == [16 * rounds]


def status_of(work):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            os._exit(work())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_forked_child_has_the_session_or_is_told_why_not():
    sess, (a, _), step = counter()

    def go_on():
        try:
            sess.run(step)
        except RuntimeError as error:
            sess.close()
            return 77 if "forked" in str(error) else 99
        return int(sess.run(a)[0])

    assert status_of(go_on) == 1  # before the step has run here
    sess.run(step)
    assert status_of(go_on) == 2
    held, forked = threading.Event(), threading.Event()

    def hold():
        with sess.storage():
            held.set(), forked.wait()

    with ThreadPoolExecutor() as pool:
        pool.submit(hold), held.wait()
        status = status_of(go_on)
        forked.set()
    assert (status, go_on()) == (77, 2)


def test_processes_share_a_cache_that_is_pruned_killed_and_full(tmp_path):
    text = """
        def fill():
            for number in range(1 + EFFORT // 10):
                compute(number)

        def prune():
            while True:
                disk_cache.trim(rng.choice([0, 10_000]))
                time.sleep(0.01)

        def killed(child):
            os.kill(child, signal.SIGKILL)
            return not succeeds(child)

        def with_a_full_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
            compute(100)

        from graphjit.runtime.loader import load_entry
        load_entry()
        pruner = forked(prune)
        outcomes = list(map(succeeds, [forked(fill) for _ in range(8)]))
        assert killed(pruner) and all(outcomes)
        for _ in range(1 + EFFORT // 10):
            disk_cache.trim(0)
            child = forked(lambda: [compute(number) for number in range(999)])
            time.sleep(rng.uniform(0, 0.4))
            assert killed(child) and succeeds(forked(fill))
        assert succeeds(forked(with_a_full_disk)) and succeeds(forked(lambda: compute(100)))
        for entry in disk_cache.entries():
            assert entry.is_partial or disk_cache.checked_content(entry.path, entry.key)
    """
    run_script(text, tmp_path)


@pytest.mark.parametrize("is_numbered", [False, True])
def test_a_killed_save_leaves_a_whole_checkpoint(tmp_path, is_numbered):
    (sess, variables, step), rng = counter(), random.Random(SEED)
    saver = tf.train.Saver(max_to_keep=1)
    sess.run(step), saver.save(sess, tmp_path / "model")

    def save_until_killed():
        threading.Timer(delay, os.kill, [os.getpid(), signal.SIGKILL]).start()
        for number in range(1 << 30):
            sess.run(step), saver.save(sess, tmp_path / "model", number if is_numbered else None)

    for _ in range(3 + EFFORT):
        delay = rng.uniform(0, 0.06)
        assert status_of(save_until_killed) == -signal.SIGKILL
        saver.restore(sess, tf.train.latest_checkpoint(tmp_path))
        assert np.ptp(sess.run(variables)) == 0


def test_a_save_reaches_the_disk_before_it_replaces_another(tmp_path, monkeypatch):
    sess, saver, calls = counter()[0], tf.train.Saver(max_to_keep=1), []
    saver.save(sess, tmp_path / "model", 1)

    def noted(call):
        return lambda *arguments: (call(*arguments), calls.append(call.__name__))

    for call in (os.fsync, os.replace, os.remove):
        monkeypatch.setattr(os, call.__name__, noted(call))
    saver.save(sess, tmp_path / "model", 2)
    assert calls == ["fsync"] * 4 + ["replace"] * 4 + ["fsync"] + ["remove"] * 3


def test_a_full_disk_loses_nothing(tmp_path):
    sess, saver = counter()[0], tf.train.Saver()
    saver.save(sess, tmp_path / "model")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def write():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(tf.errors.ResourceExhaustedError):
            saver.save(sess, tmp_path / "model")
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        records = tf.io.TFRecordWriter(tmp_path / "records")
        with pytest.raises(tf.errors.ResourceExhaustedError), records:
            records.write(bytes(2000))
        writer = tf.summary.FileWriter(tmp_path / "logs")
        with pytest.raises(tf.errors.ResourceExhaustedError):
            writer.add_graph(sess.graph)
        writer.add_summary(tf.Summary(), 7)
        return list(tf.train.summary_iterator(next(tmp_path.glob("logs/*"))))[-1].step

    assert status_of(write) == 7


def footprint():
    """Resident bytes, Python's blocks, and open files."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    counts = pages * resource.getpagesize(), sys.getallocatedblocks(), len(os.listdir("/dev/fd"))
    return np.array(counts)


@pytest.mark.parametrize(("kind", "count"), [("steps", 10_000), ("shapes", 100), ("sessions", 10)])
def test_memory_stays_flat(kind, count):
    x, weights = tf.placeholder(tf.float32, [None, 4]), tf.Variable(tf.ones([4]))
    loss = tf.reduce_mean(tf.square(x * weights))
    fetches, sess = [loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)], tf.Session()
    sess.run(weights.initializer)
    rows = np.ones([count * EFFORT + 9 if kind == "shapes" else 9, 4], np.float32)

    def work(number):
        if kind != "sessions":
            return sess.run(fetches, {x: rows[number:] if kind == "shapes" else rows})
        with tf.Session() as other:
            other.run(weights.initializer), other.run(fetches, {x: rows})

    began, marks = time.monotonic(), []
    for numbers in (range(min(count, 40)), range(count * EFFORT)):
        for number in numbers:
            work(number)
        marks.append(footprint())
    print(kind, "grew by", marks[1] - marks[0], f"in {time.monotonic() - began:.1f} s")
    assert (marks[1] - marks[0] < [8 << 20, 3000, 1]).all()
