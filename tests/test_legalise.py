"""Programs in half and complex dtypes, which kernels see only as integers and real floats."""

import ml_dtypes
import numpy as np
import pytest
from both_ways import run_both
from random_programs import RandomProgram, run_compiled, run_interpreted

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.ir.functions import UPDATES
from graphjit.passes.legalise import legalise
from graphjit.passes.plan import make_plan
from graphjit.runtime import arrays
from graphjit.runtime.executable import Executable

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class HalfProgram(RandomProgram):
    DTYPES = HALVES

    def pick(self, options):
        """The first choice that a program makes is its dtype."""
        return super().pick(options if hasattr(self, "dtype") else self.DTYPES)


class ComplexProgram(HalfProgram):
    """Complex numbers have no order, so whatever needs one uses the parts."""

    DTYPES = COMPLEX

    def array(self, shape, dtype):
        real, imag = super().array(shape, dtype), super().array(shape, dtype)
        return np.asarray(real + imag * 1j, dtype) if dtype.kind == "c" else real

    def small(self, x):
        parts = [RandomProgram.small(self, ir.apply(part, x)) for part in ("real", "imag")]
        return ir.apply("complex", *parts)


@pytest.fixture
def ordered_by_real_part(monkeypatch):
    """Lets the steps of a random program compare complex numbers, and turns maxima into sums."""

    def unordered(build):
        def replacement(function, *operands):
            if function == "less":
                operands = [ir.apply("real", x) if is_complex(x) else x for x in operands]
            ordering = function in ("maximum", "minimum") and is_complex(operands[0])
            return build("add" if ordering else function, *operands)

        return replacement

    def is_complex(x):
        return isinstance(x, ir.Node) and x.dtype.kind == "c"

    for name in ("apply", "reduce", "scan"):
        monkeypatch.setattr(ir, name, unordered(getattr(ir, name)))


@pytest.fixture
def nan_in_new_memory(monkeypatch):
    """So that a read of memory that nothing has written shows in every run."""
    block = arrays._block

    def filled(size):
        memory, offset = block(size)
        memory[:] = 0xFF
        return memory, offset

    monkeypatch.setattr(arrays, "_block", filled)


@pytest.mark.parametrize("seed", range(20))
def test_random_half_program(seed):
    HalfProgram(seed).check()


@pytest.mark.parametrize("seed", range(15))
def test_random_complex_program(seed, ordered_by_real_part, nan_in_new_memory):
    ComplexProgram(seed).check()


def test_other_programs_are_left_alone():
    program = RandomProgram(0).program
    assert legalise(program) is program


def assert_same_bits(got, wanted):
    is_nan, bits = np.isnan(wanted), f"u{got.itemsize}"
    np.testing.assert_array_equal(np.isnan(got), is_nan)
    np.testing.assert_array_equal(got[~is_nan].view(bits), wanted[~is_nan].view(bits))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_conversion_of_every_half_and_every_tie(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    wide = every.astype(np.float32).view(np.uint32)
    ties = wide[:-1] + (wide[1:] - wide[:-1]) // 2
    beyond = np.float32([65519.996, 65520, 1e10, 2**-25, 2.9802326e-08]).view(np.uint32)
    anything = np.random.default_rng(0).integers(2**32, size=50_000, dtype=np.uint32)
    floats = np.concatenate([wide, wide + 1, ties - 1, ties, ties + 1, beyond, anything])
    both = run_both(
        lambda x, y: [ir.cast(x, np.float32), ir.cast(y, half)], every, floats.view(np.float32)
    )
    for got, wanted in zip(*both, strict=True):
        assert_same_bits(got, wanted)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_half_sums_round_once(half):
    def sums(x):
        folds = [ir.reduce("add", x, [0]), ir.contract(x, "k", x, "k", ""), ir.scan("add", x, 0)]
        return [*folds, ir.spread(x, (), ((),))]

    for total in run_both(sums, np.ones(4096, half))[0]:
        assert total.ravel()[-1] == 4096


def updating(dtype, function):
    table = ir.parameter("table", (1000, 5), dtype)
    rows, indices = ir.parameter("rows", (3, 5), dtype), ir.parameter("indices", (3,), np.int32)
    updates = {table: ir.scatter(function, table, rows, indices)}
    return ir.Program((rows, indices), (), state=(table,), updates=updates)


@pytest.mark.parametrize(
    ("dtype", "function"),
    [(HALVES[n % 2], function) for n, function in enumerate([None, *UPDATES])]
    + [(COMPLEX[0], function) for function in (None, "add", "subtract", "multiply", "divide")],
    ids=str,
)
def test_scatter_into_state(dtype, function):
    program, rng = updating(dtype, function), np.random.default_rng(0)
    numbers = np.array([1, -2, 4, 2j if dtype.kind == "c" else 0.5], dtype)
    arguments = (
        [rng.choice(numbers, (3, 5)), np.int32([7, -1, 7])],
        [rng.choice(numbers, (1000, 5))],
    )
    (got,) = run_compiled(Executable(program), *arguments, {})
    np.testing.assert_array_equal(got, run_interpreted(program, *arguments, {})[0], strict=True)


@pytest.mark.parametrize("dtype", [*HALVES, *COMPLEX], ids=str)
def test_scatter_into_state_touches_only_its_rows(dtype):
    chains = make_plan(updating(dtype, "add"), host_machine()).chains
    assert max(ir.size_of(k.leader.shape) for chain in chains for k in chain.kernels) <= 30


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_products(dtype):
    parts = np.random.default_rng(0).normal(size=(2, 4, 9))
    z = (parts[0] + parts[1] * 1j).astype(dtype)
    z[0], z[1, 4] = [1j, -2, 3, 1j, -1j, -1, 2j, 1, 1j], 0
    both = run_both(lambda z: [ir.reduce("multiply", z, [1]), ir.scan("multiply", z, 1)], z)
    for got, wanted in zip(*both, strict=True):
        np.testing.assert_array_equal(got[0], wanted[0])
        np.testing.assert_allclose(got, wanted, rtol=32 * np.finfo(dtype).eps)


def test_complex_functions_at_extremes_and_on_branch_cuts():
    sizes = np.float32([0, 1e-30, 1e-4, 0.5, 2, 50, 1e30])
    real, imag = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)
    z = np.stack([real.ravel(), imag.ravel()], 1).view(np.complex64)[:, 0]
    names = "abs sqrt log expm1 tanh tan asin acos atan asinh acosh atanh".split()

    def functions(z):
        return [ir.apply("divide", z, ir.reverse(z, [0])), *(ir.apply(name, z) for name in names)]

    compiled = run_both(functions, z)[0]
    exact = ir.Program((), tuple(functions(ir.constant(z, np.complex128))))
    for name, got, wanted in zip(
        ["divide", *names], compiled, ir.interpret(exact, [], [], {})[0], strict=True
    ):
        fits = np.isfinite(wanted.astype(np.complex64))
        np.testing.assert_allclose(got[fits], wanted[fits], rtol=2e-6, atol=1e-37, err_msg=name)
