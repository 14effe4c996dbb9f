"""`tf.queue`."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops.queues import FIFOQueue as FIFOQueue
from graphjit.ops.queues import PaddingFIFOQueue as PaddingFIFOQueue
from graphjit.ops.queues import PriorityQueue as PriorityQueue
from graphjit.ops.queues import QueueBase as QueueBase
from graphjit.ops.queues import RandomShuffleQueue as RandomShuffleQueue

__getattr__ = _lacking(globals())
