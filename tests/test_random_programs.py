"""Random IR programs give exactly their NumPy meaning when compiled, at several batch sizes."""

import numpy as np
from effort import EFFORT
from hypothesis import given, settings
from hypothesis import strategies as st
from random_programs import RandomProgram, run_compiled, run_interpreted

from graphjit import ir
from graphjit.runtime.executable import Executable


@settings(max_examples=100 * EFFORT, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_compiled_program_matches_numpy(seed):
    RandomProgram(seed).check()


def test_a_scatter_folds_repeated_indices_in_order_with_any_function():
    x, updates = (ir.parameter("x", (2,), "int32") for _ in range(2))
    divided = ir.scatter("truncate_divide", x, updates, ir.constant([1, 1]))
    program, inputs = ir.Program((x, updates), (divided,)), np.int32([[5, -100], [3, 4]])
    assert run_interpreted(program, inputs, [], {})[0].tolist() == [5, -8]
    assert run_compiled(Executable(program), inputs, [], {})[0].tolist() == [5, -8]
