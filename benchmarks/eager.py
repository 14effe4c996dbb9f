"""Eager mode and tf.function beside TensorFlow's: one program, each engine in its own process."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

ENGINES = {"graphjit": "graphjit.compat.v2", "tensorflow": "tensorflow.compat.v2"}
Epoch = Callable[[], list[Any]]  # takes some steps, and gives values that must agree


def per_sample_sgd(tf: Any, compiled: bool) -> tuple[Epoch, int]:
    """A line fitted to one point at a time."""
    xs = np.linspace(-1, 1, 50, dtype=np.float32)
    samples = [(tf.constant(x), tf.constant(2 * x + 1)) for x in xs]
    w, b, optimizer = tf.Variable([0.3]), tf.Variable([0.0]), tf.optimizers.SGD(0.01)

    def step(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x * w + b - y))
        optimizer.apply_gradients(zip(tape.gradient(loss, [w, b]), [w, b], strict=True))
        return loss

    run = tf.function(step) if compiled else step

    def epoch() -> list[Any]:
        for x, y in samples:
            loss = run(x, y)
        return [loss, w, b]

    return epoch, len(samples)


def convnet(tf: Any) -> tuple[Epoch, int]:
    """The gradients of a small network on 64 images, where each op is large."""
    rng = np.random.default_rng(0)
    images = tf.constant(rng.random((64, 28, 28, 1), np.float32))
    labels = tf.constant(rng.integers(0, 10, 64))
    shapes = [(3, 3, 1, 32), (3, 3, 32, 64), (7 * 7 * 64, 256), (256, 10)]
    weights = [tf.Variable(rng.normal(0, 0.05, shape).astype(np.float32)) for shape in shapes]

    def epoch() -> list[Any]:
        with tf.GradientTape() as tape:
            x = images
            for filters in weights[:2]:
                x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME")), 2, 2, "SAME")
            logits = tf.nn.relu(tf.reshape(x, [64, -1]) @ weights[2]) @ weights[3]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return [loss, *(grad[0] for grad in tape.gradient(loss, weights))]

    return epoch, 1


# Each with the speed-up that is aimed at.
WORKLOADS: dict[str, tuple[Callable[[Any], tuple[Epoch, int]], float | None]] = {
    "per-sample SGD, eager": (lambda tf: per_sample_sgd(tf, compiled=False), 5),
    "per-sample SGD, tf.function": (lambda tf: per_sample_sgd(tf, compiled=True), 20),
    "convnet gradients, eager": (convnet, None),
}


def measure(engine: str, seconds: float) -> dict[str, Any]:
    """For each workload, the values after one epoch and the least time of a step."""
    tf = importlib.import_module(ENGINES[engine])
    tf.enable_v2_behavior()
    results = {}
    for name, (build, _) in WORKLOADS.items():
        epoch, steps = build(tf)
        values = np.concatenate([x.numpy().ravel()[:16] for x in epoch()]).tolist()
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            epoch()
            times.append(time.perf_counter() - start)
        results[name] = {"values": values, "seconds": min(times) / steps}
    return results


def spawn(python: str, engine: str, seconds: float) -> dict[str, Any]:
    command = [python, __file__, "--worker", engine, "--seconds", str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{engine} failed:\n{done.stderr[-2000:]}")
    results: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-for-peers", default=sys.executable, metavar="PATH")
    parser.add_argument("--seconds", type=float, default=2.0, help="time spent on each measurement")
    parser.add_argument("--worker", choices=ENGINES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(measure(args.worker, args.seconds)))
        return 0
    if not os.access(args.python_for_peers, os.X_OK):
        parser.error(f"--python-for-peers: {args.python_for_peers} is not an executable file")
    ours = spawn(sys.executable, "graphjit", args.seconds)
    theirs = spawn(args.python_for_peers, "tensorflow", args.seconds)
    print("| µs a step | graphjit | TensorFlow | speed-up | target |\n|---|--:|--:|--:|--:|")
    wrong = False
    for name, (_, target) in WORKLOADS.items():
        a, b = ours[name], theirs[name]
        agree = np.allclose(a["values"], b["values"], rtol=1e-3, atol=1e-5)
        wrong |= not agree
        ratio = f"{b['seconds'] / a['seconds']:.1f}x" if agree else "results differ"
        times = f"{a['seconds'] * 1e6:,.1f} | {b['seconds'] * 1e6:,.1f}"
        print(f"| {name} | {times} | {ratio} | {f'{target}x' if target else ''} |")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
