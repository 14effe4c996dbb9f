"""Random ops, with TensorFlow's seeded streams."""

from graphjit.ops.random.choices import *
from graphjit.ops.random.draws import *
from graphjit.ops.random.streams import *
