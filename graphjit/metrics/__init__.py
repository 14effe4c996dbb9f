"""tf.metrics: measures that accumulate over batches, in local variables.

Each gives two tensors: its value so far, and an update that takes in one more batch.
"""

from graphjit.lazy import lacking as _lacking
from graphjit.metrics.classes import *
from graphjit.metrics.means import *
from graphjit.metrics.ranks import *

__getattr__ = _lacking(globals())
