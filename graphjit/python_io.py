"""`tf.python_io`."""

from graphjit.formats.records import *
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
