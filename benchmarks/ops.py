"""Times single operations, small and large, beside TensorFlow, JAX and PyTorch.

A call takes NumPy arrays and gives NumPy arrays. Each engine has a process of its own.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from itertools import repeat
from subprocess import PIPE, Popen
from time import perf_counter
from typing import Any

import numpy as np

from engines import SUBJECT, environment
from ops_cases import CASES, CONVERTED, Case
from worker import step_times
from workloads import Program, aligned

PEERS = ("tf", "jax", "torch")
SCALES = {"small": 1, "large": 16}
BUILDING = "build_and_differentiate"
ROUNDS = 5
ANSWER = "answer: "  # marks a worker's replies among whatever its engine prints
Call = Callable[[], list[Any]]
Ask = Callable[..., Any]


def import_tf(engine: str) -> Any:
    if engine == SUBJECT:
        import graphjit as tf
    else:
        import tensorflow.compat.v1 as tf

        tf.disable_eager_execution()
    return tf


def tf_call(engine: str, case: Case, inputs: list[Any], converted: bool) -> Call:
    tf = import_tf(engine)
    with tf.Graph().as_default():
        arrays = [np.asarray(x, np.float32 if converted else None) for x in inputs]
        # graphjit gets the first dimension as users give it; TensorFlow gets fixed shapes.
        shapes = [x.shape for x in arrays]
        if engine == SUBJECT:
            shapes = [(None, *x[1:]) if x[0] == shapes[0][0] else x for x in shapes]
        xs = [tf.placeholder(x.dtype, shape) for x, shape in zip(arrays, shapes, strict=True)]
        y = case.tf(tf, *xs)
        fetches = tf.gradients(tf.nn.l2_loss(y), xs) if case.differentiate else [y]
        session, feeds = tf.Session(), dict(zip(xs, inputs, strict=True))
    return lambda: session.run(fetches, feeds)


def jax_call(engine: str, case: Case, inputs: list[Any], converted: bool) -> Call:
    import jax

    jax.config.update("jax_enable_x64", not converted and inputs[0].dtype == np.float64)

    def results(*xs: Any) -> Any:
        if not case.differentiate:
            return [case.jax(jax, *xs)]
        return jax.grad(lambda xs: (case.jax(jax, *xs) ** 2).sum() / 2)(xs)

    jitted = jax.jit(results)
    if converted:
        return lambda: [np.asarray(y) for y in jitted(np.asarray(inputs[0], np.float32))]
    return lambda: [np.asarray(y) for y in jitted(*inputs)]


def torch_call(engine: str, case: Case, inputs: list[Any], converted: bool) -> Call:
    import torch

    def call() -> list[Any]:
        xs = [torch.as_tensor(x, dtype=torch.float32 if converted else None) for x in inputs]
        if not case.differentiate:
            return [case.torch(torch, *xs).numpy()]
        y = case.torch(torch, *(x.requires_grad_() for x in xs))
        return [gradient.numpy() for gradient in torch.autograd.grad(y, xs, y.detach())]

    return call


def build_and_differentiate(tf: Any, ops: int) -> list[Any]:
    with tf.Graph().as_default():
        x = y = tf.placeholder(tf.float32, [None, 8])
        for _ in range(ops // 4):
            y = tf.tanh(y * 0.5) + x
        tf.gradients(y, x)
    return []


def prepare(engine: str, name: str, scale: int) -> tuple[Call, list[float]] | None:
    """The call, and the sizes of its results. None if the engine lacks the case."""
    make = {"jax": jax_call, "torch": torch_call}.get(engine, tf_call)
    inputs = [x if isinstance(x, list) else aligned(x) for x in CASES[name].inputs(scale)]
    try:
        call = make(engine, CASES[name], inputs, name in CONVERTED)
        return call, [float(np.sqrt(np.mean(np.square(y, dtype=np.float64)))) for y in call()]
    except Exception as error:
        if engine == SUBJECT:
            raise
        print(f"{engine} cannot run {name}: {error!r:.100}", file=sys.stderr)
        return None


def serve(engine: str) -> None:
    """Answers each request with seconds a call and the sizes of the results, or with None."""
    prepared = lru_cache(maxsize=1)(partial(prepare, engine))
    for line in sys.stdin:
        (name, scale, seconds), answer = json.loads(line), None
        if name == BUILDING and engine in (SUBJECT, "tf"):
            tf, start = import_tf(engine), perf_counter()
            build_and_differentiate(tf, 625 * scale)
            answer = perf_counter() - start, []
        elif name != BUILDING and (found := prepared(name, scale)):
            program = Program(lambda _, call=found[0]: call(), list)
            found[0]()  # wakes its threads and warms the caches
            answer = statistics.median(step_times(program, repeat(()), seconds)), found[1]
        print(f"\n{ANSWER}{json.dumps(answer)}", flush=True)


@contextmanager
def worker(engine: str, python: str) -> Iterator[Ask]:
    """Between requests it is stopped, so that its spinning threads cannot slow another engine."""

    def ask(*request: Any) -> Any:
        process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=process.stdin, flush=True)
        for line in process.stdout:
            if line.startswith(ANSWER):
                process.send_signal(signal.SIGSTOP)
                return json.loads(line.removeprefix(ANSWER))
        raise SystemExit(f"{engine} failed on {request[0]}")

    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | environment(engine, "cpu", False, cache)
        command = [python, __file__, "--worker", engine]
        with Popen(command, stdin=PIPE, stdout=PIPE, env=variables, text=True) as process:
            try:
                ask(next(iter(CASES)), 1, 0)  # so that its start-up disturbs no timing
                yield ask
            finally:
                process.send_signal(signal.SIGCONT)


def measure(workers: dict[str, Ask], name: str, scale: int, seconds: float) -> dict[str, Any]:
    """The engines take turns, so that a change in the machine's speed falls on them all."""
    rounds = [
        {engine: ask(name, scale, seconds / ROUNDS) for engine, ask in workers.items()}
        for _ in range(1 if name == BUILDING else ROUNDS)
    ]
    return {
        engine: (statistics.median(each[engine][0] for each in rounds), first[1])
        for engine, first in rounds[0].items()
        if first
    }


def report(results: dict[str, dict[str, Any]], peers: list[str]) -> bool:
    """Prints microseconds a call, worst speed-up first. Gives whether all engines agreed."""
    rows, agreed = [], True
    for label, measured in results.items():
        ours, sizes = measured[SUBJECT]
        theirs = {peer: measured[peer] for peer in peers if peer in measured}
        tolerance = 0.05 if getattr(CASES.get(label.split()[0]), "random", False) else 1e-3
        same = all(np.allclose(sizes, other, rtol=tolerance) for _, other in theirs.values())
        speed_up = min((time for time, _ in theirs.values()), default=np.nan) / ours
        times = [f"{theirs[peer][0] * 1e6:,.0f}" if peer in theirs else "-" for peer in peers]
        cells = [label, f"{ours * 1e6:,.0f}", *times, f"{speed_up:.2f}x" if same else "WRONG"]
        rows.append((speed_up, cells))
        agreed &= same
    header = ["operation", SUBJECT, *peers, "speed-up"]
    for first, *rest in [header, ["---"] * len(header), *(cells for _, cells in sorted(rows))]:
        print(f"| {first:38} | {' | '.join(cell.rjust(9) for cell in rest)} |")
    print(f"\nGeometric mean: {np.exp(np.mean([np.log(ratio) for ratio, _ in rows])):.2f}x")
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default=[""], nargs="+", metavar="TEXT", help="only names with TEXT")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--python-for-peers", default=sys.executable, metavar="PATH")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each measurement")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        serve(args.worker)
        return 0
    for ending in (signal.SIGTERM, signal.SIGHUP):  # a stopped worker must be woken to end
        signal.signal(ending, signal.default_int_handler)
    names = [name for name in (*CASES, BUILDING) if any(text in name for text in args.k)]
    pythons = {SUBJECT: sys.executable} | dict.fromkeys(args.peers, args.python_for_peers)
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(worker(engine, x)) for engine, x in pythons.items()}
        results = {
            f"{name} {size}": measure(workers, name, scale, args.seconds)
            for name in names
            for size, scale in SCALES.items()
        }
    return 0 if report(results, args.peers) else 1


if __name__ == "__main__":
    sys.exit(main())
