"""tf.math: every function of numbers, with those that the top level lacks."""

# ruff: noqa: F403

from graphjit.lazy import lacking as _lacking
from graphjit.nn import l2_normalize as l2_normalize
from graphjit.nn import log_softmax as log_softmax
from graphjit.nn import softmax as softmax
from graphjit.nn import softplus as softplus
from graphjit.nn import softsign as softsign
from graphjit.nn import zero_fraction as zero_fraction
from graphjit.ops.array import invert_permutation as invert_permutation
from graphjit.ops.math.arithmetic import *
from graphjit.ops.math.complex_numbers import *
from graphjit.ops.math.counting import *
from graphjit.ops.math.division import *
from graphjit.ops.math.elementary import *
from graphjit.ops.math.logic import *
from graphjit.ops.math.reductions import *
from graphjit.ops.math.scans import *
from graphjit.ops.math.segments import *
from graphjit.ops.math.sorting import *
from graphjit.ops.math.special import *

__getattr__ = _lacking(globals())
