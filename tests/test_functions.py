"""Every scalar function, in every dtype that it takes, gives its NumPy meaning when compiled."""

import ml_dtypes
import numpy as np
import pytest
from both_ways import run_both

from graphjit import ir
from graphjit.ir.functions import CONVERSIONS, FUNCTIONS, is_float, is_half
from graphjit.ir.philox import CHUNK, philox

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]

# The kinds of dtype, the number of operands, the tolerance in ulps, and the functions.
TABLE = [
    ("biufc", 2, 0, "equal not_equal"),
    ("biufc", 3, 0, "select"),
    ("biu", 1, 0, "not"),
    ("biu", 2, 0, "and or xor"),
    ("iu", 2, 0, "truncate_divide shift_left shift_right"),
    ("iuf", 2, 0, "remainder maximum minimum less less_equal"),
    ("iufc", 1, 0, "negative abs"),
    ("iufc", 2, 0, "add subtract multiply"),
    ("iufc", 2, 4, "power"),
    ("f", 1, 0, "floor ceil rint"),
    ("f", 1, 8, "erf erfc"),
    ("f", 1, 256, "lgamma"),  # Python's is the rough one, near its roots
    ("f", 2, 0, "complex"),
    ("f", 2, 4, "atan2"),
    ("fc", 1, 0, "sqrt"),
    ("fc", 1, 8, "exp expm1 log log1p sigmoid sin cos tan asin acos atan"),
    ("fc", 1, 8, "sinh cosh tanh asinh acosh atanh"),
    ("fc", 2, 0, "divide"),
    ("c", 1, 0, "real imag"),
]
COMPLEX_ULPS = 32

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def values(dtype):
    rng = np.random.default_rng(0)
    if dtype.kind == "c":
        return (rng.normal(0, 2, 40) + rng.normal(0, 2, 40) * 1j).astype(dtype)
    if is_float(dtype):
        edges = [0, 0.5, 1, 1.5, 2, 2.5, 300, 7e4, 2.0**31, 3e9, 2.0**63, 1e19, np.inf, np.nan]
        return np.array([*edges, *np.negative(edges), *rng.normal(0, 3, 12)]).astype(dtype)
    edges = [0, 1, 2, 3, 7, 127, 128, 2049, 2**15, 2**24 + 1, 2**31 - 1, 2**31, 2**63 - 1]
    return np.array([*edges, *(~n for n in edges), *rng.integers(-(2**63), 2**63, 14)]).astype(
        dtype
    )


def assert_same(got, wanted, name, ulps=0):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, wanted, name)
    else:
        info = ml_dtypes.finfo(got.dtype)
        got, wanted = (x.astype(np.float32) if is_half(x.dtype) else x for x in (got, wanted))
        tolerance = {"rtol": ulps * float(info.eps), "atol": float(info.tiny) * bool(ulps)}
        np.testing.assert_allclose(got, wanted, err_msg=name, **tolerance)


def call(name, count, x, y):
    if name == "select":
        return ir.apply(name, ir.apply("equal", x, ir.reverse(y, [0])), x, y)
    if name.startswith("shift"):
        y = ir.apply("and", y, 8 * y.dtype.itemsize - 1)
    return ir.apply(name, *(x, y)[:count])


def test_table_has_every_function():
    listed = {name for *_, names in TABLE for name in names.split()}
    on_bits = {name for name in FUNCTIONS if name.endswith("float16")}
    assert listed == set(FUNCTIONS) - {*CONVERSIONS, *on_bits, "philox"}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions(dtype):
    kind = "f" if is_float(dtype) else dtype.kind
    rows = [
        (name, count, COMPLEX_ULPS if kind == "c" else min(ulps, 1) if is_half(dtype) else ulps)
        for kinds, count, ulps, names in TABLE
        for name in names.split()
        if kind in kinds and not (name == "complex" and is_half(dtype))
    ]
    pairs = (grid.ravel() for grid in np.meshgrid(values(dtype), values(dtype)))
    both = run_both(lambda x, y: [call(name, count, x, y) for name, count, _ in rows], *pairs)
    for (name, _, ulps), got, wanted in zip(rows, *both, strict=True):
        assert_same(got, wanted, name, ulps)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(dtype):
    twins = [t for t in DTYPES[1:] if t.itemsize == dtype.itemsize and dtype.kind != "b"]
    both = run_both(
        lambda x: [ir.cast(x, t) for t in DTYPES] + [ir.bitcast(x, t) for t in twins], values(dtype)
    )
    for target, got, wanted in zip(DTYPES + twins, *both, strict=True):
        assert_same(got, wanted, str(target))


def test_philox_gives_the_published_block():
    zeros = np.zeros(4, np.uint32)
    words = philox(np.zeros(4, np.uint64), np.arange(4, dtype=np.uint32), zeros, zeros)
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_philox_takes_scalars_and_vectors():
    index = np.arange(CHUNK + 99, dtype=np.uint64)
    block, word = 2**32 - 9 + index // 4, index.astype(np.uint32)

    def mixtures(block, word, key, first):
        rows = [(block, word, key, key), (block, key, word, key), (first, word, key, word)]
        return [ir.apply("philox", *row) for row in [*rows, (first, key, key, key)]]

    seeds = np.array(2**32 - 3, np.uint32), np.array(2**40, np.uint64)
    for got, wanted in zip(*run_both(mixtures, block, word, *seeds), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
