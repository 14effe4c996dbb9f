"""tf.contrib.distributions: all of tf.distributions, and more."""

from graphjit.contrib.distributions.compound import *
from graphjit.contrib.distributions.multivariate import *
from graphjit.contrib.distributions.others import *
from graphjit.distributions import *
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
