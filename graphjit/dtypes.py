"""`tf.dtypes`: the types, and the ops that convert between them."""

# ruff: noqa: F403

from graphjit.graph.dtypes import *
from graphjit.lazy import lacking as _lacking
from graphjit.ops.math import cast as cast
from graphjit.ops.math import complex as complex
from graphjit.ops.math import saturate_cast as saturate_cast
from graphjit.ops.strings import as_string as as_string

__getattr__ = _lacking(globals())
