"""tf.distributions: probability distributions whose parameters are tensors."""

from graphjit.distributions.base import *
from graphjit.distributions.discrete import *
from graphjit.distributions.gammas import *
from graphjit.distributions.located import *
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
