"""Random graphs give their NumPy meaning when compiled, as their None dimensions change."""

import subprocess
import sys
from pathlib import Path

import pytest
from random_graphs import LARGE, SMALL, TINY, RandomGraph

TESTS = Path(__file__).parent
LEFT_OUT = {
    "Add",  # joins strings, which are never compiled
    "UninitializedVariables",  # gives strings
    "HorovodAllreduce",  # in the random programs of test_collectives.py
    "HorovodBroadcast",
    "PartitionedCall",  # stands for the ops of a tf.function
}
LIST_COMPILED_OPS = """
import catalogue
from graphjit.ops.definition import DEFINITIONS
catalogue.namespaces()
print(*(name for name, op in DEFINITIONS.items() if op.lower or not op.host))
"""


@pytest.mark.parametrize("seed", [*range(20), 90227])  # the last has a kernel that stores nothing
def test_compiled_graph_matches_numpy(seed):
    RandomGraph(seed, SMALL if seed % 12 else LARGE).check(fences=(None, "start", "end")[seed % 3])


def test_every_op_is_generated_or_runs_on_the_host():
    """The ops are listed by another process, since tests define some of their own."""
    listing = subprocess.check_output([sys.executable, "-c", LIST_COMPILED_OPS], cwd=TESTS)
    missing = set(listing.decode().split()) - LEFT_OUT
    missing = {name for name in missing if not name.endswith("Adjoint")}  # these are derived
    for seed in range(10_000):
        missing -= {op.type for op in RandomGraph(seed, TINY).graph.get_operations()}
        if not missing:
            break
    assert not missing
