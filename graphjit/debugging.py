"""tf.debugging: assertions and tests of values."""

# ruff: noqa: F403

from graphjit.lazy import lacking as _lacking
from graphjit.ops.assertions import *
from graphjit.ops.checks import Assert as Assert
from graphjit.ops.checks import check_numerics as check_numerics
from graphjit.ops.checks import verify_tensor_all_finite
from graphjit.ops.math import is_finite as is_finite
from graphjit.ops.math import is_inf as is_inf
from graphjit.ops.math import is_nan as is_nan
from graphjit.ops.math import is_non_decreasing as is_non_decreasing
from graphjit.ops.math import is_strictly_increasing as is_strictly_increasing

assert_all_finite = verify_tensor_all_finite


__getattr__ = _lacking(globals())
