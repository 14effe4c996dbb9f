"""`tf.keras`, of which graphjit has only the initializers."""

from graphjit.keras import initializers as initializers
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
