"""Runs a few IR nodes compiled and in NumPy."""

from random_programs import run_compiled, run_interpreted

from graphjit import ir
from graphjit.runtime.executable import Executable


def run_both(build, *arrays, compile_program=Executable):
    """The values of the nodes that `build` makes from the arrays: compiled, and interpreted."""
    inputs = tuple(ir.parameter("x", array.shape, array.dtype) for array in arrays)
    program = ir.Program(inputs, tuple(build(*inputs)))
    compiled = run_compiled(compile_program(program), arrays, [], {})
    return compiled, run_interpreted(program, arrays, [], {})
