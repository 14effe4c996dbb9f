"""tf.contrib.layers: layers as functions, with their initializers, regularizers and summaries."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.layers.initializers import *
from graphjit.contrib.layers.normalization import *
from graphjit.contrib.layers.regularizers import *
from graphjit.contrib.layers.simple import *
from graphjit.contrib.layers.summaries import *
from graphjit.contrib.layers.weighted import *
from graphjit.contrib.training.steps import OPTIMIZER_CLS_NAMES as OPTIMIZER_CLS_NAMES
from graphjit.contrib.training.steps import OPTIMIZER_SUMMARIES as OPTIMIZER_SUMMARIES
from graphjit.contrib.training.steps import optimize_loss as optimize_loss
from graphjit.nn import safe_embedding_lookup_sparse as safe_embedding_lookup_sparse

_add_modules(
    __name__,
    {
        "python.layers": "tf.contrib.layers",
        "python.layers.initializers layers normalization optimizers regularizers": (
            "tf.contrib.layers"
        ),
        "python.layers.utils": "tf.contrib.layers.parts tf.python.building",
    },
)
