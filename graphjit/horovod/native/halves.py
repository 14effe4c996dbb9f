"""The sum of float16 values, which MPI lacks."""

# ruff: noqa: F722
from graphjit.codegen.memory import first_lanes, load, store
from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import c_int
from graphjit.codegen.vector_math.halves import from_float16, to_float16

LANES = 16


@njit
def add_halves(terms: "uint16*", totals: "uint16*", count: "int32*") -> None:  # type: ignore[valid-type]
    """An MPI_User_function."""
    length = c_int(count[0])
    for start in range(0, length, LANES):
        live = first_lanes(length - start, LANES)
        total = from_float16(load(totals, start, live)) + from_float16(load(terms, start, live))
        store(totals, start, to_float16(total), live)
