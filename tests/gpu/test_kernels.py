"""Each primitive and each scalar function gives its NumPy meaning on a GPU."""

import numpy as np
import pytest
from both_ways import run_both
from on_gpu import for_gpu, needs_hardware
from random_programs import RandomProgram

from graphjit import ir
from graphjit.gpu.discovery import count_gpus, is_simulated
from graphjit.ir.devices import CPU
from graphjit.ir.functions import FUNCTIONS
from graphjit.session.compiling import compile_program

rng = np.random.default_rng(0)
UNARY = (
    "negative abs floor ceil rint sqrt exp expm1 log log1p sigmoid sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh erf erfc lgamma"
).split()
BINARY = (
    "add subtract multiply maximum minimum remainder power equal not_equal less less_equal".split()
)
BITWISE = "and or xor truncate_divide".split()


class Tiny(RandomProgram):
    extents, batches, first_batch, largest = [1, 2, 3, 4, 5, 8, 17], [0, 1, 2, 20], 7, 400


Program = Tiny if is_simulated() else RandomProgram


def agree(build, *arrays, tolerance=0):
    for got, wanted in zip(*run_both(build, *arrays, compile_program=for_gpu), strict=True):
        if tolerance:
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


def whole(*shape, dtype="float32"):
    return rng.integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("seed", range(25 if is_simulated() else 300))
def test_random_program(seed):
    Program(seed).check(for_gpu)


@pytest.mark.parametrize("seed", range(1000, 1010 if is_simulated() else 1060))
def test_random_program_with_each_node_on_a_random_device(seed):
    program, devices = Program(seed), [CPU, *range(count_gpus())]
    placed = {node: program.pick(devices) for node in program.program.nodes()}
    program.check(lambda whole: compile_program(whole, placed.get))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_functions_of_floats(dtype, tolerance):
    x = np.array([0, -0.0, 0.3, -0.7, 1, 2.5, -9, 30, np.inf, -np.inf, np.nan], dtype)
    binary = [*BINARY, "divide", "atan2"]
    agree(lambda x: [ir.apply(name, x) for name in UNARY], x, tolerance=tolerance)
    agree(
        lambda *xs: [ir.apply(name, *xs) for name in binary], x, np.roll(x, 3), tolerance=tolerance
    )


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_functions_of_integers(dtype):
    x = np.array([0, 1, 2, 7, 100, -1, -128, 5]).astype(dtype)

    def build(x, y):
        shifts = [ir.apply(name, x, 3) for name in ("shift_left", "shift_right")]
        return [*(ir.apply(name, x, y) for name in BINARY + BITWISE), *shifts, ir.apply("not", x)]

    agree(build, x, np.roll(x, 3))


def test_every_function_is_covered():
    others = "divide atan2 shift_left shift_right not select philox cast bitcast real imag complex"
    assert {x for x in FUNCTIONS if "float16" not in x} == {
        *UNARY,
        *BINARY,
        *BITWISE,
        *others.split(),
    }


def test_casts_halves_and_complex_numbers():
    x = np.float32([0, 1.5, -2.5, 300, 1e10, 1e-6, np.nan])
    dtypes = ["bool", "int8", "int32", "int64", "uint32", "float16", "float64", "complex64"]
    agree(lambda x: [ir.cast(x, np.dtype(dtype)) for dtype in dtypes], x)
    agree(lambda x: [ir.apply("multiply", x, x)], whole(5, dtype="float16"))
    agree(lambda x: [ir.apply("multiply", x, x)], whole(5, dtype="complex64") + 2j)


def test_a_product_with_two_readers_is_rounded():
    def build(x, s):
        scaled = ir.apply("multiply", x, s)
        return [ir.apply("subtract", scaled, ir.reduce("maximum", scaled, [0]))]

    agree(build, np.float32([1e10 / 3, 1, 2]), np.float32(1 / 7))


def large(*arguments):
    return pytest.param(*arguments, marks=needs_hardware)


@pytest.mark.parametrize("function", ["add", "maximum"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2100,), [0]),
        ((3, 900), [1]),
        ((230, 4), [0]),
        ((3, 5, 6), [0, 2]),
        large((3_000_001,), [0]),
        large((50_000, 20), [0]),
        large((5000, 512), [0]),
        large((5000, 512), [1]),
        large((64, 1001, 33), [1]),
    ],
)
def test_long_folds(function, shape, axes):
    agree(lambda x: [ir.reduce(function, x, axes)], whole(*shape))


@pytest.mark.parametrize(
    ("m", "k", "n", "turned", "dtype"),
    [
        (5, 3, 7, "", "float32"),
        (3, 150, 2, "a", "float64"),
        (3, 40, 2, "b", "float32"),
        (18, 30, 17, "b", "int32"),
        large(100, 784, 10, "", "float32"),
        large(20, 20_000, 20, "a", "float32"),
        large(129, 783, 255, "b", "float32"),
        large(700, 300, 401, "ab", "float64"),
        large(40_000, 600, 30, "", "float32"),
        large(1500, 700, 900, "", "int32"),
        *(large(513, 700, 900, turned, "float32") for turned in ("", "a", "b", "ab")),
        large(513, 700, 900, "a", "float64"),
    ],
)
def test_products_with_an_epilogue(m, k, n, turned, dtype):
    left, right = ("km" if "a" in turned else "mk"), ("nk" if "b" in turned else "kn")
    a, b = (
        whole(*({"m": m, "k": k, "n": n}[x] for x in labels), dtype=dtype)
        for labels in (left, right)
    )
    agree(
        lambda a, b, c: [ir.apply("add", ir.contract(a, left, b, right, "mn"), c)],
        a,
        b,
        whole(n, dtype=dtype),
    )


@pytest.mark.parametrize("function", ["add", "maximum"])
@pytest.mark.parametrize(("shape", "axis"), [((1030,), 0), large((3, 1_000_001, 2), 1)])
def test_long_scans(function, shape, axis):
    agree(lambda x: [ir.scan(function, x, axis)], whole(*shape))


def test_the_state_changes_only_after_the_last_decision():
    """The host leads from one stretch to the next, and may be interrupted between them."""
    x, inner, count, total = (ir.parameter(name, (), np.int32) for name in "xyct")
    branches = [ir.Program((inner,), (ir.apply(name, inner),)) for name in ("abs", "negative")]
    _, (chosen,) = ir.cond(ir.apply("less", x, count), *branches, [x])
    updates = {count: ir.apply("add", count, x), total: chosen}
    stretches = for_gpu(ir.Program((x,), (), (), (count, total), updates)).stretches.values()
    for stretch in stretches:
        targets = [each.target for kernel in stretch.kernels for each in kernel.statements]
        changes = sum(target.buffer.storage.role == "state" for target in targets)
        assert changes == (0 if stretch.flag else 2)
    assert len(stretches) == 3


@needs_hardware
def test_a_large_batch_of_products():
    agree(
        lambda a, b: [ir.contract(a, "zmk", b, "znk", "zmn")],
        whole(9, 300, 200),
        whole(9, 250, 200),
    )


@pytest.mark.parametrize("function", [None, "add", "maximum"])
def test_scatters_with_many_repeats(function):
    indices = rng.integers(-1, 6, 70 if is_simulated() else 5000)
    agree(lambda *xs: [ir.scatter(function, *xs)], whole(5, 2), whole(len(indices), 2), indices)
