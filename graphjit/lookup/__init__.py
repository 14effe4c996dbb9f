"""`tf.lookup`: tables that are filled once. It is also `tf.contrib.lookup`."""

from graphjit.lazy import lacking as _lacking
from graphjit.lookup.tables import *
from graphjit.lookup.vocabularies import *

__getattr__ = _lacking(globals())
