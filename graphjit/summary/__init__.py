"""`tf.summary`: ops that summarise tensors, and the files in which TensorBoard finds them."""

from graphjit.formats import messages as _messages
from graphjit.lazy import lacking as _lacking
from graphjit.summary.ops import *
from graphjit.summary.writer import *

Event, SessionLog, Summary = _messages.Event, _messages.SessionLog, _messages.Summary
TaggedRunMetadata = _messages.TaggedRunMetadata

__getattr__ = _lacking(globals())
