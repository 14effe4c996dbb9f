"""Linear algebra through LAPACK."""

from graphjit.ops.linalg.decompositions import *
from graphjit.ops.linalg.derived import *
from graphjit.ops.linalg.functions import *
from graphjit.ops.linalg.solvers import *
