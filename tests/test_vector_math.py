"""The compiled transcendental functions keep to the errors that docs/numerics.md states."""

import math
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from both_ways import run_both

from graphjit import ir
from graphjit.codegen.host import host_machine

# The largest error in float32 and in float64, in units of the last place.
ULPS = {
    "exp": (1.5, 1.5), "expm1": (2, 2.5), "log": (1.5, 2), "log1p": (2, 2), "power": (1, 1),
    "tanh": (3, 3.5), "sigmoid": (3, 3), "erf": (7, 2), "erfc": (6, 5), "lgamma": (8, None),
    "sin": (3, 2), "cos": (3, 2), "tan": (4.5, 3.5),
    "asin": (3, 1), "acos": (3, 1), "atan": (2.5, 1), "atan2": (2.5, 1),
    "sinh": (2.5, 3), "cosh": (2, 2), "asinh": (2.5, 3), "acosh": (3, 3), "atanh": (3, 3),
}  # fmt: skip
BINARY = ("power", "atan2")
# Around the arguments at which functions overflow, underflow or saturate.
EDGES = [0, 1e-20, 0.5, 1, 2, 3, 4, 9.1, 20, 87.33, 88.72, 88.73, 89.41, 89.42, 708.39, 709.78]
EDGES += [709.79, 710.47, 710.48, math.inf, math.nan]
SAMPLES = 20_000
OTHER_CPUS = {"generic": "", "haswell": "+avx,+avx2,+fma,+f16c,+bmi2"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(dtype, rng):
    def uniform(low, high):
        return rng.uniform(low, high, SAMPLES)

    info = np.finfo(dtype)
    spreads = [
        rng.integers(0, 256, SAMPLES * info.bits // 8, np.uint8).view(dtype),
        uniform(-5, 5),
        uniform(-1, 1) * 10 ** uniform(-3, 3),
        uniform(-1, 1) * 2 ** uniform(0, info.nmant),
        uniform(-1, 1) * 10 ** uniform(-7, 0) + 1,
        np.rint(2 ** uniform(0, info.nmant - 4)) * (math.pi / 2),
    ]
    x = np.concatenate(spreads).astype(dtype)
    return np.where(abs(x) < info.tiny, 0, x)


@cache
def arguments(dtype):
    """Random pairs, and every pair of edges."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edges = np.array([*EDGES, info.tiny, info.max], dtype)
    edges = np.concatenate([edges, -edges])
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    return np.append(x, samples(dtype, rng)), np.append(y, rng.permutation(samples(dtype, rng)))


def every_function(x, y):
    return [ir.apply(name, x, y) if name in BINARY else ir.apply(name, x) for name in ULPS]


@cache
def results(dtype):
    """For each function, its compiled values and its meaning in a wider dtype."""
    wider = np.float64 if dtype == "float32" else np.longdouble
    compiled = run_both(every_function, *arguments(dtype))[0]
    exact = every_function(*(ir.constant(x, wider) for x in arguments(dtype)))
    exact = ir.interpret(ir.Program((), tuple(exact)), [], [], {})[0]
    return dict(zip(ULPS, zip(compiled, exact, strict=True), strict=True))


def errors_in_ulps(got, exact):
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    errors = abs(got - exact) / np.spacing(np.minimum(abs(rounded), np.nextafter(info.max, 0)))
    errors[np.isinf(got) & (got == rounded) | np.isnan(got) & np.isnan(exact)] = 0
    errors[(got == 0) & (abs(exact) < info.tiny * (1 + 4 * info.eps))] = 0
    errors[np.isnan(errors) | (exact == 0) & (np.signbit(got) != np.signbit(exact))] = np.inf
    return errors


@pytest.mark.parametrize(
    ("name", "dtype", "bound"),
    [
        (name, dtype, bound)
        for name, bounds in ULPS.items()
        for dtype, bound in zip(("float32", "float64"), bounds, strict=True)
        if bound
    ],
)
def test_error_is_within_its_bound(name, dtype, bound):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this platform has no wider float to compare with")
    errors = errors_in_ulps(*results(dtype)[name])
    worst = errors.argmax()
    assert errors[worst] <= bound, [x[worst] for x in (*arguments(dtype), *results(dtype)[name])]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "erf", "sin", "cos"])
def test_bounded_function_stays_within_one(name, dtype):
    assert np.nanmax(abs(results(dtype)[name][0])) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_limits_and_roots_are_exact(dtype):
    x, y = arguments(dtype)
    edge = np.isin(abs(x), [0, np.inf]) & np.isin(abs(y), [0, 1, np.inf])
    for name, (got, exact) in results(dtype).items():
        np.testing.assert_array_equal(got[edge], exact[edge].astype(dtype), name)


def test_denormal_argument_counts_as_zero():
    tiny = np.resize(np.float32([1e-40, -1e-40]), len(arguments("float32")[0]))
    got, _ = run_both(every_function, tiny, np.full_like(tiny, 0.5))
    _, at_zero = run_both(every_function, tiny * 0, np.full_like(tiny, 0.5))
    for name, values, wanted in zip(ULPS, got, at_zero, strict=True):
        if name != "lgamma":  # the C library looks at the bits
            np.testing.assert_allclose(values[:2], wanted[:2], atol=1e-39, err_msg=name)


@pytest.mark.parametrize(("dtype", "count"), [("float32", 1), ("float32", 3), ("float64", 7)])
def test_result_does_not_depend_on_the_lanes(dtype, count):
    for start in np.random.default_rng(1).integers(6 * SAMPLES, size=10):
        window = slice(start, start + count)
        few = run_both(every_function, *(x[window] for x in arguments(dtype)))[0]
        for (name, (many, _)), got in zip(results(dtype).items(), few, strict=True):
            np.testing.assert_array_equal(got, many[window], name)


@pytest.mark.parametrize("cpu", OTHER_CPUS)
def test_other_cpu(cpu):
    needed = ["sse2", *OTHER_CPUS[cpu].replace("+", "").replace(",", " ").split()]
    if not all(map(host_machine().has, needed)):
        pytest.skip(f"this machine cannot run code for {cpu}")
    files = [__file__, Path(__file__).with_name("test_legalise.py")]
    chosen = "bound or limits or denormal or conversion"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files],
        env={**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": OTHER_CPUS[cpu]},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
