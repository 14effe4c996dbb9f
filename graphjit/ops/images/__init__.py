"""The ops behind `tf.image` that are not composites."""

from graphjit.ops.images import codecs as codecs
from graphjit.ops.images import resizing as resizing
from graphjit.ops.images import sampling as sampling
from graphjit.ops.images import suppression as suppression
