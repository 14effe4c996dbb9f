"""tf.layers: layers that make their own variables, as classes and as functions."""

from graphjit.layers.base import *
from graphjit.layers.basic import *
from graphjit.layers.convolutional import *
from graphjit.layers.normalization import *
from graphjit.layers.pooling import *
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
