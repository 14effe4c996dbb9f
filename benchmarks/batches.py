"""Times two ways of feeding mini-batches to a small regression, each beside its peer.

`run_batches` is set against the Python loop that it replaces, and a tf.data pipeline against the
same pipeline in TensorFlow. Each engine has its own process, and their losses must agree.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from engines import SUBJECT, environment

ROWS, FEATURES, EPOCHS, SEED = 10_000, 8, 3, 7
COMPARISONS = {
    "run_batches": [(SUBJECT, "run_batches"), (SUBJECT, "python_loop")],
    "tf.data": [(SUBJECT, "pipeline"), ("tf", "pipeline")],
}

Training = Callable[[], Any]  # from the initial weights to the loss at every step


def examples() -> tuple[Any, Any]:
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(ROWS, FEATURES))
    targets = inputs @ generator.normal(size=(FEATURES, 1)) + generator.normal(size=(ROWS, 1))
    return inputs.astype(np.float32), targets.astype(np.float32)


def regression(tf: Any, x: Any, y: Any) -> list[Any]:
    weights, bias = tf.Variable(tf.zeros([FEATURES, 1])), tf.Variable(0.0)
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights) + bias - y))
    with tf.control_dependencies([loss]):
        return [loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)]


def python_loop(tf: Any, sess: Any, size: int) -> Training:
    x, y = tf.placeholder(tf.float32, [None, FEATURES]), tf.placeholder(tf.float32, [None, 1])
    step, (inputs, targets) = regression(tf, x, y), examples()

    def train() -> Any:
        orders, losses = tf.data.epoch_orders(ROWS, SEED), []
        for _ in range(EPOCHS):
            order = next(orders)
            for start in range(0, ROWS, size):
                rows = order[start : start + size]
                losses.append(sess.run(step, {x: inputs[rows], y: targets[rows]})[0])
        return losses

    return train


def run_batches(tf: Any, sess: Any, size: int) -> Training:
    x, y = tf.placeholder(tf.float32, [None, FEATURES]), tf.placeholder(tf.float32, [None, 1])
    step, feeds = regression(tf, x, y), dict(zip((x, y), examples(), strict=True))
    return lambda: sess.run_batches(step, feeds, size, EPOCHS, seed=SEED, progress=False)[0]


def pipeline(tf: Any, sess: Any, size: int) -> Training:
    dataset = tf.data.Dataset.from_tensor_slices(examples()).shuffle(ROWS, SEED).batch(size)
    iterator = tf.data.make_initializable_iterator(dataset.repeat(EPOCHS))
    step = regression(tf, *iterator.get_next())

    def train() -> Any:
        losses = []
        sess.run(iterator.initializer)
        try:
            while True:
                losses.append(sess.run(step)[0])
        except tf.errors.OutOfRangeError:
            return losses

    return train


def measure(engine: str, method: str, size: int, seconds: float) -> dict[str, Any]:
    """The best time for a step. TensorFlow gets the better of its pool and the calling thread."""
    if engine == SUBJECT:
        import graphjit as tf
    else:
        import tensorflow.compat.v1 as tf

        tf.disable_v2_behavior()
    times = []
    for threads in [0] if engine == SUBJECT else [0, -1]:
        config = tf.ConfigProto(inter_op_parallelism_threads=threads)
        with tf.Graph().as_default(), tf.Session(config=config) as sess:
            train = globals()[method](tf, sess, size)
            initializer, deadline = tf.global_variables_initializer(), None
            while deadline is None or perf_counter() < deadline:
                sess.run(initializer)
                started = perf_counter()
                losses = train()
                times.append((perf_counter() - started) / len(losses))
                deadline = deadline or perf_counter() + seconds  # the first pass compiles
    return {"step_s": min(times), "losses": np.asarray(losses).tolist()}


def spawn(args: argparse.Namespace, engine: str, method: str) -> dict[str, Any]:
    python = sys.executable if engine == SUBJECT else args.python_for_peers
    job = json.dumps([engine, method, args.batch_size, args.seconds])
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | environment(engine, "cpu", False, cache)
        command = [python, __file__, "--job", job]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{method} failed on {engine}:\n{done.stderr[-2000:]}")
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=COMPARISONS, help="default: both; tf.data needs TensorFlow")
    add("--python-for-peers", default=sys.executable, metavar="PATH")
    add("--batch-size", type=int, default=32)
    add("--seconds", type=float, default=1.0, help="time spent on each measurement")
    add("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print(json.dumps(measure(*args.job)))
        return 0
    print("| feeding | µs a step | peer | µs a step | speed-up |\n|---|--:|---|--:|--:|")
    wrong = False
    for name in [args.only] if args.only else COMPARISONS:
        ours, theirs = (spawn(args, *each) for each in COMPARISONS[name])
        same = len(ours["losses"]) == len(theirs["losses"])
        same = same and np.allclose(ours["losses"], theirs["losses"], rtol=1e-3)
        verdict = f"{theirs['step_s'] / ours['step_s']:.1f}x" if same else "WRONG"
        a, b, peer = ours["step_s"] * 1e6, theirs["step_s"] * 1e6, " ".join(COMPARISONS[name][1])
        print(f"| {name} | {a:.2f} | {peer} | {b:.2f} | {verdict} |")
        wrong |= not same
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
