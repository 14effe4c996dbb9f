"""`ops.init_ops`: the initializers by the names of their classes."""

# ruff: noqa: F401

from graphjit.initializers import he_normal, he_uniform, lecun_normal, lecun_uniform
from graphjit.ops.initializers import (
    Constant,
    GlorotNormal,
    GlorotUniform,
    Identity,
    Initializer,
    Ones,
    Orthogonal,
    RandomNormal,
    RandomUniform,
    TruncatedNormal,
    UniformUnitScaling,
    VarianceScaling,
    Zeros,
)
