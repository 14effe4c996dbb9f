"""The library in use, sets of dtypes, and tensors whose shape in every run is known.

An extent is an integer, or where it changes between runs, a tuple with its size in each.
"""

import importlib
import math
import os
from typing import Any, NamedTuple

tf = importlib.import_module(os.environ.get("RANDOM_GRAPHS_LIBRARY", "graphjit"))

RUNS = 4

# The usual types come up more often. Steps keep to those that TensorFlow has CPU kernels for.
WIDE_FLOATS = ("float32",) * 6 + ("float64",) * 2
HALVES = ("float16", "bfloat16")
FLOATS = WIDE_FLOATS + HALVES
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX
INDICES = ("int32", "int64")
SIGNED = ("int8", "int16", "int32", *INDICES)
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ANY = (*NUMBERS, "bool", "bool")


class Value(NamedTuple):
    tensor: Any
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def dtype(self):
        return self.tensor.dtype.base_dtype.name


def in_run(extent, run):
    return extent if isinstance(extent, int) else extent[run]


def shape_in_run(shape, run):
    return tuple(in_run(extent, run) for extent in shape)


def each(function, *extents):
    """The extent that `function` makes of others, run by run."""
    sizes = tuple(int(function(*shape_in_run(extents, run))) for run in range(RUNS))
    return sizes[0] if len(set(sizes)) == 1 else sizes


def product(*extents):
    return each(lambda *sizes: math.prod(sizes), *extents)


def total(*extents):
    return each(lambda *sizes: sum(sizes), *extents)


def least(*extents):
    """The smallest that any of them is in any run."""
    return min(in_run(extent, run) for extent in extents for run in range(RUNS))


def most(*extents):
    return max(in_run(extent, run) for extent in extents for run in range(RUNS))


def is_fixed(*extents):
    return all(isinstance(extent, int) for extent in extents)


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def small(tensor):
    """Brings any number back within a few steps of zero."""
    dtype = tensor.dtype.base_dtype.name
    if dtype in COMPLEX:
        return tf.complex(small(tf.real(tensor)), small(tf.imag(tensor)))
    if dtype in FLOATS:
        return tf.clip_by_value(tensor, -4, 4)
    if dtype in INTEGERS:
        return tensor % 5 if dtype in UNSIGNED else tensor % 7 - 3
    return tensor


def converted(tensor, dtype):
    """A cast that C defines: of a small number, and of no negative float to an unsigned type."""
    tensor = small(tensor)
    if tensor.dtype.base_dtype.name in COMPLEX and dtype not in COMPLEX:
        tensor = tf.real(tensor) + tf.imag(tensor)
    if tensor.dtype.is_floating and dtype in UNSIGNED:
        tensor = tf.abs(tensor)
    tensor = tf.cast(tensor, dtype)
    return small(tensor) if dtype in UNSIGNED else tensor
