"""tf.contrib.opt: SciPy's optimizers, and variants of TensorFlow's."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.opt.external import *
from graphjit.contrib.opt.variants import *

_add_modules(__name__, {"python.training.external_optimizer": "tf.contrib.opt"})
