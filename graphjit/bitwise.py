"""tf.bitwise: logic on the bits of integers."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops.math.logic import bitwise_and as bitwise_and
from graphjit.ops.math.logic import bitwise_or as bitwise_or
from graphjit.ops.math.logic import bitwise_xor as bitwise_xor
from graphjit.ops.math.logic import invert as invert
from graphjit.ops.math.logic import left_shift as left_shift
from graphjit.ops.math.logic import right_shift as right_shift

__getattr__ = _lacking(globals())
