"""Time and peak memory for saving and restoring a checkpoint, each engine in its own process."""

from __future__ import annotations

import argparse
import importlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MODULES = {"graphjit": "graphjit", "tf": "tensorflow.compat.v1"}
STEPS = ("save", "save over", "restore, new session", "restore over")


def memory(field: str) -> float:
    """In MB, from Linux's account of this process."""
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024 / 1e6


def measure(action: Callable[[], Any]) -> tuple[float, float]:
    """The seconds that `action` takes, and how far the resident memory rises meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = memory("VmRSS"), time.perf_counter()
    action()
    return time.perf_counter() - start, memory("VmHWM") - before


def work(engine: str, args: argparse.Namespace, folder: str) -> dict[str, list[Any]]:
    tf = importlib.import_module(MODULES[engine])
    getattr(tf, "disable_v2_behavior", int)()
    size = args.megabytes * 10**6 // 4 // args.variables
    variables = [tf.Variable(tf.zeros([size])) for _ in range(args.variables)]
    saver, sess = tf.train.Saver(max_to_keep=1), tf.Session()
    values = np.random.default_rng(0).random(size, np.float32)
    for number, variable in enumerate(variables):
        variable.load(values + number, sess)
    results: dict[str, list[Any]] = {step: [] for step in STEPS}
    for repeat in range(args.repeats):
        prefix, fresh = f"{folder}/model-{repeat}", tf.Session()
        for step, method, session in zip(
            STEPS, [saver.save] * 2 + [saver.restore] * 2, [sess] * 2 + [fresh] * 2, strict=True
        ):
            results[step].append(measure(lambda: method(session, prefix)))  # noqa: B023
        assert np.array_equal(fresh.run(variables[-1]), values + (args.variables - 1))
        fresh.close()
    return results


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--engines", nargs="+", choices=MODULES, default=list(MODULES))
    add("--python-for-peers", default=sys.executable, metavar="PATH")
    add("--megabytes", type=int, default=500)
    add("--variables", type=int, default=50)
    add("--repeats", type=int, default=3)
    add("--folder", metavar="DIR", help="where to write; by default, the temporary folder")
    add("--worker", choices=MODULES, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    args = parse()
    if args.worker:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            print(json.dumps(work(args.worker, args, folder)))
        return
    print(
        f"{args.megabytes} MB in {args.variables} variables: median time, greatest rise in memory\n"
    )
    print("| engine | " + " | ".join(STEPS) + " |\n" + "|---" * (len(STEPS) + 1) + "|")
    for engine in args.engines:
        python = sys.executable if engine == "graphjit" else args.python_for_peers
        command = [python, __file__, *sys.argv[1:], "--worker", engine]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{engine} failed:\n{done.stderr[-2000:]}")
        results = [np.array(trials) for trials in json.loads(done.stdout.splitlines()[-1]).values()]
        cells = (f"{np.median(x[:, 0]):.3f} s, {x[:, 1].max():.0f} MB" for x in results)
        print(f"| {engine} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
