"""`tf.random`: the random ops under their newer names."""

from graphjit.ops.random.choices import categorical, multinomial
from graphjit.ops.random.choices import random_shuffle as shuffle
from graphjit.ops.random.distributions import random_gamma as gamma
from graphjit.ops.random.distributions import random_normal as normal
from graphjit.ops.random.distributions import random_poisson as poisson
from graphjit.ops.random.distributions import random_uniform as uniform
from graphjit.ops.random.distributions import truncated_normal
from graphjit.ops.random.streams import get_seed, set_random_seed

__all__ = [
    "categorical",
    "gamma",
    "get_seed",
    "multinomial",
    "normal",
    "poisson",
    "set_random_seed",
    "shuffle",
    "truncated_normal",
    "uniform",
]
