"""Arithmetic, reductions and products."""

from graphjit.ops.math import (
    arithmetic,
    casts,
    complex_numbers,
    contractions,
    counting,
    division,
    elementary,
    logic,
    norms,
    products,
    ranges,
    reductions,
    scans,
    segments,
    sorting,
    special,
)
from graphjit.ops.math import operators as operators
from graphjit.ops.math.arithmetic import *
from graphjit.ops.math.casts import *
from graphjit.ops.math.complex_numbers import *
from graphjit.ops.math.contractions import *
from graphjit.ops.math.counting import *
from graphjit.ops.math.division import *
from graphjit.ops.math.elementary import *
from graphjit.ops.math.logic import *
from graphjit.ops.math.norms import *
from graphjit.ops.math.products import *
from graphjit.ops.math.ranges import *
from graphjit.ops.math.reductions import *
from graphjit.ops.math.scans import *
from graphjit.ops.math.segments import *
from graphjit.ops.math.sorting import *
from graphjit.ops.math.special import *

_MODULES = (
    arithmetic,
    casts,
    complex_numbers,
    contractions,
    counting,
    division,
    elementary,
    logic,
    norms,
    products,
    ranges,
    reductions,
    scans,
    segments,
    sorting,
    special,
)
# These belong to tf.math or tf.linalg, and not to the top level.
_NAMESPACED = {
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "cumulative_logsumexp", "divide_no_nan",
    "erfcinv", "erfinv", "in_top_k", "matvec", "multiply_no_nan", "ndtri", "nextafter", "polyval",
    "reciprocal_no_nan", "reduce_euclidean_norm", "reduce_std", "reduce_variance", "top_k", "xdivy",
    "xlog1py", "xlogy",
}  # fmt: skip
__all__ = [name for module in _MODULES for name in module.__all__ if name not in _NAMESPACED]
