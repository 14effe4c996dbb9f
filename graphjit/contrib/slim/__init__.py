"""tf.contrib.slim: tf.contrib's layers and framework under one name."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib import losses as losses
from graphjit.contrib import metrics as metrics
from graphjit.contrib.framework import *
from graphjit.contrib.layers import *
from graphjit.contrib.slim import learning as learning
from graphjit.contrib.slim import model_analyzer as model_analyzer

_add_modules(
    __name__,
    {
        "python.slim.learning": "tf.contrib.slim.learning",
        "python.slim.model_analyzer": "tf.contrib.slim.model_analyzer",
        "layers": "tf.contrib.layers",
        "utils": "tf.contrib.layers.parts tf.python.building",
    },
)
