"""`tf.dtypes`: the types, and the ops that convert between them."""

# ruff: noqa: F403

from graphjit.graph.dtypes import *
from graphjit.ops.math import cast as cast
from graphjit.ops.math import complex as complex
from graphjit.ops.math import saturate_cast as saturate_cast
