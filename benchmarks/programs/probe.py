"""Runs one TF1 program on one engine, and records its losses or its time inside `Session.run`.

`compare.py` starts it, with its orders as JSON. It also runs on Python 3.7, for TensorFlow 1.15.
"""

import functools
import importlib
import json
import math
import os
import random
import runpy
import sys
import threading
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

ORDERS = SimpleNamespace(**json.loads(sys.argv[1]))
PROGRAM = Path(ORDERS.program)


def load_engine():
    """Makes `import tensorflow` give the TF1 API of the engine."""
    if ORDERS.engine == "graphjit":
        importlib.import_module("graphjit").alias_tensorflow()
    tf = importlib.import_module("tensorflow")
    if ORDERS.engine == "tf2":
        tf = sys.modules["tensorflow"] = tf.compat.v1
        tf.disable_v2_behavior()
    return tf


def wrap(owner, name, wrapper):
    """Replaces a function or a method with `wrapper(original, ...)`."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))


def load_local_arrays():
    with np.load(Path(ORDERS.mnist, "mnist.npz")) as arrays:
        return (arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])


def point_reader_at_local_files(tf):
    def read_locally(read, _, *args, **kwargs):
        # A borrowed reader would shift TensorFlow 2's numbering of the random ops that follow.
        with tf.Graph().as_default():
            return read(ORDERS.mnist, *args, **kwargs)

    home = "tensorflow.examples.tutorials.mnist"
    if ORDERS.engine == "tf2":  # it has no reader, so it borrows that of 1.15
        lender = ModuleType("tensorflow.contrib.learn.python.learn.datasets")
        lender.__path__ = [ORDERS.readers]
        sys.modules[lender.__name__], sys.modules[home] = lender, ModuleType(home)
        sys.modules[home].input_data = importlib.import_module(f"{lender.__name__}.mnist")
        sys.modules[f"{home}.input_data"] = sys.modules[home].input_data
    wrap(importlib.import_module(f"{home}.input_data"), "read_data_sets", read_locally)


def accept_latex_preamble_as_list():
    """Matplotlib did until 3.6. No version so old runs on NumPy 2."""
    importlib.import_module("matplotlib").rcParams.validate["pgf.preamble"] = "\n".join


def seed_everything(tf):
    """Seeds that the program sets itself are shifted, so that they too have a spread."""

    def seeded_graph(construct, graph, *args, **kwargs):
        construct(graph, *args, **kwargs)
        graph.seed = ORDERS.seed

    for owner, name in (tf, "set_random_seed"), (np.random, "seed"):
        wrap(owner, name, lambda set_seed, seed=None: set_seed((seed or 0) + ORDERS.seed))
    wrap(tf.Graph, "__init__", seeded_graph)
    tf.set_random_seed(0)
    np.random.seed(0)
    random.seed(ORDERS.seed)


def leaves(fetches):
    """Unlike `tf.nest.flatten`, this takes the dicts of hooks, whose keys cannot be sorted."""
    if isinstance(fetches, dict):
        fetches = list(fetches.values())
    if isinstance(fetches, (list, tuple)):
        return [leaf for fetch in fetches for leaf in leaves(fetch)]
    return [fetches]


class Watch:
    """A training step is a run that fetches an optimizer's op, or the loss that SciPy minimises."""

    def __init__(self, tf, source):
        self.differentiated = None
        self.trainers = {}  # by id: the fetch that marks a step, its loss, and the loss's values
        self.steps, self.seconds, self.seconds_before_training = 0, 0.0, 0.0
        wrap(next(c for c in tf.Session.__mro__ if "run" in vars(c)), "run", self.run)
        wrap(tf, "gradients", self.gradients)
        wrap(tf.train.Optimizer, "compute_gradients", self.compute_gradients)
        wrap(tf.train.Optimizer, "apply_gradients", self.apply_gradients)
        if "ScipyOptimizerInterface" in source:
            wrap(tf.contrib.opt.ScipyOptimizerInterface, "minimize", self.minimize_by_scipy)

    def gradients(self, original, ys, *args, **kwargs):
        self.differentiated = ys
        return original(ys, *args, **kwargs)

    def compute_gradients(self, original, optimizer, loss, *args, **kwargs):
        gradients = original(optimizer, loss, *args, **kwargs)
        self.differentiated = loss
        return gradients

    def apply_gradients(self, original, *args, **kwargs):
        step = original(*args, **kwargs)
        self.trainers[id(step)] = step, self.differentiated, []
        return step

    def minimize_by_scipy(self, original, optimizer, *args, **kwargs):
        self.trainers[id(optimizer._loss)] = optimizer._loss, optimizer._loss, []
        return original(optimizer, *args, **kwargs)

    def run(self, original, session, fetches, *args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            return original(session, fetches, *args, **kwargs)  # a queue runner, which overlaps
        training = [self.trainers[id(f)] for f in leaves(fetches) if id(f) in self.trainers]
        if training and ORDERS.losses:
            fetches = fetches, [loss for _, loss, _ in training]
        start = time.perf_counter()
        results = original(session, fetches, *args, **kwargs)
        self.seconds += time.perf_counter() - start
        if not self.steps:
            self.seconds_before_training = self.seconds
        if training and ORDERS.losses:
            results, losses = results
            for index, loss in enumerate(losses):
                training[index][2].append(float(np.mean(loss)))
        self.steps += bool(training)
        if training and self.is_long_enough():
            self.finish(last_step=self.steps)
        return results

    def is_long_enough(self):
        if ORDERS.last_step:
            return self.steps >= ORDERS.last_step
        return self.steps >= 10 and self.seconds - self.seconds_before_training > ORDERS.seconds

    def finish(self, last_step):
        """A final loss is the mean over the last tenth of an optimizer's steps."""
        curves = [values for _, _, values in self.trainers.values() if values]
        finals = [np.mean(values[-1 - len(values) // 10 :]) for values in curves]
        record = dict(steps=self.steps, last_step=last_step, in_run=self.seconds, losses=finals)
        Path(ORDERS.record).write_text(json.dumps(record))
        os._exit(0)  # not an exception, which the program might catch


def script_of(notebook):
    cells = json.loads(notebook.read_text())["cells"]
    lines = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code").split("\n")
    script = notebook.with_suffix(".py")
    script.write_text("\n".join(line.replace("%", "pass  # ", is_magic(line)) for line in lines))
    return script


def is_magic(line):
    return line.lstrip().startswith("%")


def main():
    tf = load_engine()
    script = script_of(PROGRAM) if PROGRAM.suffix == ".ipynb" else PROGRAM
    source = script.read_text()
    if "tutorials.mnist" in source:
        point_reader_at_local_files(tf)
    if "datasets.mnist" in source:
        tf.keras.datasets.mnist.load_data = load_local_arrays
    if "from plotting import" in source:
        accept_latex_preamble_as_list()
    seed_everything(tf)
    watch = Watch(tf, source)
    sys.argv, sys.path[0] = [script.name], str(script.parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ending:  # as `tf.app.run` always ends
        if ending.code:
            raise
    watch.finish(last_step=math.inf)


main()
