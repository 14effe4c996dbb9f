"""tf.manip: an old home of some of the array ops."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops.array import batch_to_space_nd as batch_to_space_nd
from graphjit.ops.array import gather_nd as gather_nd
from graphjit.ops.array import reshape as reshape
from graphjit.ops.array import reverse as reverse
from graphjit.ops.array import roll as roll
from graphjit.ops.array import scatter_nd as scatter_nd
from graphjit.ops.array import space_to_batch_nd as space_to_batch_nd
from graphjit.ops.array import tile as tile

__getattr__ = _lacking(globals())
