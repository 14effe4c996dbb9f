"""Arithmetic, reductions and products."""

from graphjit.ops.math import (
    arithmetic,
    casts,
    complex_numbers,
    contractions,
    division,
    elementary,
    logic,
    products,
    ranges,
    reductions,
    scans,
    segments,
)
from graphjit.ops.math import operators as operators
from graphjit.ops.math.arithmetic import *
from graphjit.ops.math.casts import *
from graphjit.ops.math.complex_numbers import *
from graphjit.ops.math.contractions import *
from graphjit.ops.math.division import *
from graphjit.ops.math.elementary import *
from graphjit.ops.math.logic import *
from graphjit.ops.math.products import *
from graphjit.ops.math.ranges import *
from graphjit.ops.math.reductions import *
from graphjit.ops.math.scans import *
from graphjit.ops.math.segments import *

_MODULES = (
    arithmetic,
    casts,
    complex_numbers,
    contractions,
    division,
    elementary,
    logic,
    products,
    ranges,
    reductions,
    scans,
    segments,
)
__all__ = [name for module in _MODULES for name in module.__all__]
