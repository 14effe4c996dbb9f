"""Times loops beside the peers: 100,000 scalar trips, and a training step of a dynamic_rnn LSTM."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from time import perf_counter
from typing import Any

import numpy as np

from engines import ENGINES, SUBJECT, environment
from workloads import WORKLOADS

Step = Callable[[], Any]

TRIPS = 100_000
CHECK_STEPS = 4
CASES = {
    "scalar integers": "s = (31 s + i) mod 1009",
    "scalar floats": "x = 0.999 x + 0.001 i",
    "lstm unrolled": "ops of its own for each step",
    "lstm static time": "a loop over 28 steps",
    "lstm None time": "a loop over any number of steps",
}
TRIP: dict[str, tuple[Any, Callable[..., Any]]] = {
    "scalar integers": (np.int32(1), lambda i, s, as_float: (s * 31 + i) % 1009),
    "scalar floats": (np.float32(1), lambda i, x, as_float: x * 0.999 + 0.001 * as_float(i)),
}


def tf_steps(engine: str, case: str) -> Iterator[Step]:
    tf: Any = importlib.import_module("graphjit" if engine == SUBJECT else "tensorflow.compat.v1")
    if engine != SUBJECT:
        tf.disable_eager_execution()
    # TensorFlow has two kinds of loop, and can be quicker with one thread between ops.
    settings = [(False, 0)] + [(False, 1)] * (engine == "tf")
    settings += [(True, 0)] * (engine != SUBJECT and "unrolled" not in case)
    for newer_loops, threads in settings:
        if engine != SUBJECT:
            (tf.enable_control_flow_v2 if newer_loops else tf.disable_control_flow_v2)()
        with tf.Graph().as_default():
            config = tf.ConfigProto(inter_op_parallelism_threads=-threads)
            sess = tf.Session(config=config)
            yield tf_scalar(tf, sess, engine, case) if case in TRIP else tf_lstm(tf, sess, case)


def tf_scalar(tf: Any, sess: Any, engine: str, case: str) -> Step:
    (first, trip), n = TRIP[case], tf.placeholder(tf.int32, [])

    def loop(n: Any) -> Any:
        def body(i: Any, x: Any) -> Any:
            return i + 1, trip(i, x, lambda i: tf.cast(i, tf.float32))

        return tf.while_loop(lambda i, _: i < n, body, (0, first))[1]

    result = tf.function(loop, jit_compile=True)(n) if engine == "tf-xla" else loop(n)
    return lambda: sess.run(result, {n: TRIPS})


def tf_lstm(tf: Any, sess: Any, case: str) -> Step:
    problem = WORKLOADS["lstm"].problem(None)
    _, steps, features = problem.batches[0][0].shape
    x = tf.placeholder(tf.float32, [None, None if "None" in case else steps, features])
    labels = tf.placeholder(tf.int32, [None])
    cell = tf.nn.rnn_cell.BasicLSTMCell(len(problem.weights[2]), forget_bias=0.0)
    if "unrolled" in case:
        state = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), dtype=tf.float32)[1]
    else:
        state = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)[1]
    logits = tf.matmul(state.h, tf.Variable(problem.weights[2])) + tf.Variable(problem.weights[3])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    loss, variables = tf.reduce_mean(losses), tf.trainable_variables()
    train = tf.train.AdamOptimizer(problem.lr).minimize(loss)
    sess.run(tf.global_variables_initializer())
    sess.run([v.assign(w) for v, w in zip(variables, problem.weights, strict=True)])
    feeds = cycle({x: batch[0], labels: batch[1]} for batch in problem.batches)
    return lambda: sess.run([loss, train], next(feeds))[0]


def jax_steps(engine: str, case: str) -> Iterator[Step]:
    import jax

    import engine_jax

    if case in TRIP:
        first, trip = TRIP[case]

        def body(state: Any) -> Any:
            return state[0] + 1, trip(*state, lambda i: i.astype(np.float32))

        loop = jax.jit(lambda n: jax.lax.while_loop(lambda s: s[0] < n, body, (0, first))[1])
        yield lambda: np.asarray(loop(TRIPS))
        return
    # JAX compiles for each number of steps, so its loop always knows it.
    problem = WORKLOADS["lstm"].problem(None)
    problem.weights[:2] = map(_gates_for_jax, problem.weights[:2])
    for tuning in engine_jax.tunings(engine, problem, "cpu"):
        if ("unroll" in tuning) == ("unrolled" in case):
            step, batches = (
                engine_jax.build(engine, problem, "cpu", tuning).step,
                cycle(problem.batches),
            )
            yield lambda step=step, batches=batches: step(next(batches))  # type: ignore[misc]


def _gates_for_jax(weight: Any) -> Any:
    i, new, f, o = np.split(weight, 4, axis=-1)
    return np.concatenate([i, f, new, o], axis=-1)


def measure(step: Step, seconds: float) -> tuple[float, list[float]]:
    """The least time that a step took, and its first few results."""
    deadline = None
    results: list[float] = []
    best = np.inf
    while deadline is None or perf_counter() < deadline or len(results) < CHECK_STEPS:
        start = perf_counter()
        results.append(float(np.ravel(step())[0]))
        best = min(best, perf_counter() - start)
        deadline = deadline or perf_counter() + seconds
    return best, results[:CHECK_STEPS]


def work(engine: str, cases: list[str], seconds: float) -> dict[str, Any]:
    if importlib.util.find_spec(ENGINES[engine].package) is None:
        return {}
    steps = jax_steps if engine == "jax" else tf_steps
    return {case: min(measure(step, seconds) for step in steps(engine, case)) for case in cases}


def spawn(args: argparse.Namespace, engine: str) -> dict[str, Any]:
    python = sys.executable if engine == SUBJECT else args.python_for_peers
    job = json.dumps([engine, args.cases, args.seconds])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        env = os.environ | environment(engine, "cpu", False, cache) | {"TF_USE_LEGACY_KERAS": "1"}
        done = subprocess.run(
            [python, __file__, "--job", job], env=env, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(f"{engine} failed:\n{done.stderr[-2000:]}")
    results: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, engines = parser.add_argument, [SUBJECT, "tf", "tf-xla", "jax"]
    add("--engines", nargs="+", choices=engines, default=engines)
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--python-for-peers", default=sys.executable, metavar="PATH")
    add("--seconds", type=float, default=0.4, help="time spent on each measurement")
    add("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print("\n" + json.dumps(work(*json.loads(args.job))))
        return 0
    results = {engine: found for engine in args.engines if (found := spawn(args, engine))}
    print(f"{'least time, ms':18}" + "".join(f"{engine:>10}" for engine in results))
    wrong = []
    for case in args.cases:
        times, answers = zip(*(found[case] for found in results.values()), strict=True)
        print(f"{case:18}" + "".join(f"{1e3 * time:10.3f}" for time in times) + f"  {CASES[case]}")
        wrong += [] if np.allclose(answers, answers[0], rtol=1e-3) else [f"{case}: {answers}"]
    print("\n".join(f"The engines disagree on {each}" for each in wrong) or "The results agree.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
