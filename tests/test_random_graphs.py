"""Random graphs give their NumPy meaning when compiled, as their None dimensions change."""

from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import LARGE, RandomGraph

SEEDS = st.integers(0, 2**32)
REPEATABLE = settings(derandomize=True, deadline=None, database=None)


@settings(REPEATABLE, max_examples=40)
@given(SEEDS)
def test_compiled_graph_matches_numpy(seed):
    RandomGraph(seed).check()


@settings(REPEATABLE, max_examples=10)
@given(SEEDS)
def test_compiled_graph_matches_numpy_in_blocks_and_threads(seed):
    RandomGraph(seed, LARGE).check()
