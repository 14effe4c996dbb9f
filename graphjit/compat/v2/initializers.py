"""`tf.initializers` and `tf.keras.initializers`, with TensorFlow 2's names and defaults."""

from dataclasses import dataclass as _dataclass
from typing import Any as _Any

from graphjit.ops import initializers as _v1


@_dataclass(eq=False)
class RandomNormal(_v1.RandomNormal):
    stddev: _Any = 0.05


@_dataclass(eq=False)
class TruncatedNormal(_v1.TruncatedNormal):
    stddev: _Any = 0.05


@_dataclass(eq=False)
class RandomUniform(_v1.RandomUniform):
    minval: _Any = -0.05
    maxval: _Any = 0.05


random_normal, random_uniform, truncated_normal = RandomNormal, RandomUniform, TruncatedNormal

Initializer = _v1.Initializer
Constant = constant = _v1.Constant
GlorotNormal = glorot_normal = _v1.GlorotNormal
GlorotUniform = glorot_uniform = _v1.GlorotUniform
HeNormal = he_normal = _v1.HeNormal
HeUniform = he_uniform = _v1.HeUniform
Identity = identity = _v1.Identity
LecunNormal = lecun_normal = _v1.LecunNormal
LecunUniform = lecun_uniform = _v1.LecunUniform
Ones = ones = _v1.Ones
Orthogonal = orthogonal = _v1.Orthogonal
VarianceScaling = variance_scaling = _v1.VarianceScaling
Zeros = zeros = _v1.Zeros
