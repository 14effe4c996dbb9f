"""Native functions that only a profile or a failed run needs. Each is compiled by itself."""

from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import (
    Word,
    atomic_add,
    c_call,
    c_function,
    flush_denormals,
    set_float_mode,
    ticks,
    words,
)

call_python = c_function("PyObject_CallNoArgs")


@njit
def read_ticks() -> Word:
    return ticks()


@njit
def time_kernel(arguments: Word) -> None:
    """Stands in for a kernel. After `lo` and `hi` come that kernel and a counter, then its own."""
    passed = words(arguments)
    lo, hi, kernel, counter = passed[0], passed[1], passed[2], words(passed[3])
    passed[2], passed[3] = lo, hi
    began = ticks()
    c_call(kernel, passed + 2)
    atomic_add(counter, ticks() - began)
    atomic_add(counter + 1, hi - lo)


@njit
def call_without_denormals(function: Word) -> Word:
    """Calls a Python function in the float mode of the kernels."""
    mode = flush_denormals()
    result = call_python(function)
    set_float_mode(mode)
    return result
