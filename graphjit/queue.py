"""`tf.queue`."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops.queues import *

__getattr__ = _lacking(globals())
