"""Random IR programs give exactly their NumPy meaning when compiled, at several batch sizes."""

from hypothesis import given, settings
from hypothesis import strategies as st
from random_programs import RandomProgram


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_compiled_program_matches_numpy(seed):
    RandomProgram(seed).check()
