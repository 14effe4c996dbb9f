"""`tf.estimator`: training, evaluation and prediction around a `model_fn`."""

from graphjit.estimator import export as export
from graphjit.estimator import inputs as inputs
from graphjit.estimator.estimator import *
from graphjit.estimator.settings import *
from graphjit.estimator.specs import *
from graphjit.estimator.training import *
from graphjit.lazy import lacking as _lacking
from graphjit.train.hooks import *
from graphjit.train.saving_hooks import *

__getattr__ = _lacking(globals())
