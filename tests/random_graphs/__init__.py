"""Builds random graphs with the public API, and checks what they give when compiled.

Values are small whole numbers, so that any order of arithmetic gives the same result, and no
comparison can fall either way. Functions that round are applied only to what is fetched.

A seed builds the same graph on graphjit and on TensorFlow. `python -m random_graphs --help`, from
`tests/`, shows how to run many.
"""

# Importing these fills the table of steps.
from random_graphs import arithmetic, control, draws, endings, indexing, movement, windows
from random_graphs.builder import LARGE, SMALL, TINY, RandomGraph

__all__ = [
    "LARGE",
    "SMALL",
    "TINY",
    "RandomGraph",
    "arithmetic",
    "control",
    "draws",
    "endings",
    "indexing",
    "movement",
    "windows",
]
