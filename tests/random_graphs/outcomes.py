"""Runs a random graph several times in one session, and compares two accounts of those runs."""

import copy
import os
from contextlib import nullcontext
from unittest import mock

import numpy as np
from fences import fenced, fences_everywhere

from random_graphs.values import shape_in_run, tf

ENGINES = INTERPRETER, COMPILER = "GRAPHJIT_INTERPRET", "GRAPHJIT_ALWAYS_COMPILE"
TOLERANCES = {"bfloat16": 6e-2, "float16": 8e-3, "float32": 5e-5, "float64": 1e-10}
TOLERANCES |= {"complex64": TOLERANCES["float32"], "complex128": TOLERANCES["float64"]}
FAILED = "failed"


def outcomes(g, engine=COMPILER, config=None):
    """For each run, a dict of its results, or of its failure, and then of the variables."""
    found, variables = [], {f"variable {n}": x.tensor for n, x in enumerate(g.variables)}
    switches = {name: str(int(name == engine)) for name in ENGINES}
    with mock.patch.dict(os.environ, switches), tf.Session(graph=g.graph, config=config) as session:
        with mock.patch.dict(os.environ, GRAPHJIT_INTERPRET="1"):
            session.run(g.initializer)
        for run, feed in enumerate(g.feeds):
            for array in feed.values():
                array.setflags(write=False)
            try:
                found.append(taken(session.run(g.fetches, feed)))
            except tf.errors.InvalidArgumentError as error:
                found.append({FAILED: error.message})
            else:
                check_shapes(g, found[-1], run)
            with mock.patch.dict(os.environ, GRAPHJIT_INTERPRET="1"):
                found[-1] |= session.run(variables)
    return found


def taken(results):
    """Copies. The results are then overwritten, which no variable or later run may notice."""
    copies = copy.deepcopy(results)
    for result in results.values():
        if isinstance(result, np.ndarray) and result.flags.writeable:
            result[...] = 1
    return copies


def check_shapes(g, results, run):
    for name, shape in g.shapes.items():
        actual = np.shape(results[name])
        assert actual == shape_in_run(shape, run), f"{name} is {actual}, not {shape}, in run {run}"
    for name, result in results.items():
        assert result is None or g.fetches[name].shape.is_compatible_with(np.shape(result)), name


def check_against_numpy(g, fences):
    expected = outcomes(g, INTERPRETER)
    if fences:
        g.feeds = [{x: fenced(a, fences == "end") for x, a in feed.items()} for feed in g.feeds]
    with fences_everywhere(fences == "end") if fences else nullcontext():
        actual = outcomes(g, COMPILER)
    for run, pair in enumerate(zip(actual, expected, strict=True)):
        assert_same_run(g, run, *pair)


def check_against_tensorflow(g, recorded, engine):
    """Leaves out the last run, whose NaNs and overflows TensorFlow treats by no fixed rule."""
    pairs = zip(outcomes(g, engine)[:-1], recorded[:-1], strict=True)
    for run, (actual, expected) in enumerate(pairs):
        if FAILED in expected:  # it may have changed variables, and refuses some empty tensors
            return
        assert_same_run(g, run, actual, expected)


def assert_same_run(g, run, actual, expected):
    failures = actual.get(FAILED), expected.get(FAILED)
    assert (FAILED in actual) == (FAILED in expected), f"only one failed run {run}: {failures}"
    for name in sorted(expected.keys() - {FAILED}):
        tolerance = coarsest_tolerance(g) if name.startswith("gradient") else None
        assert_close(actual[name], expected[name], tolerance, f"{name} in run {run}")


def coarsest_tolerance(g):
    """A gradient may be rounded to any of the graph's types on its way, and then cancel."""
    dtypes = {y.dtype.base_dtype for op in g.graph.get_operations() for y in op.outputs}
    return min(0.06, 10 * max(TOLERANCES.get(dtype.name, 0) for dtype in dtypes))


def assert_close(got, wanted, tolerance, label):
    if wanted is None:
        assert got is None, label
        return
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{label}: {got!r}, {wanted!r}"
    if tolerance := tolerance or TOLERANCES.get(wanted.dtype.name):
        got, wanted = (x.astype(np.result_type(x, np.float64)) for x in (got, wanted))
        largest = np.abs(wanted).max(initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * largest, err_msg=label)
    else:
        np.testing.assert_array_equal(got, wanted, label)
