"""`tf.random`: the random ops under their newer names."""

from graphjit.ops.random import choices as _choices
from graphjit.ops.random import distributions as _distributions
from graphjit.ops.random import streams as _streams

get_seed = _streams.get_seed
set_random_seed = _streams.set_random_seed

gamma = _distributions.random_gamma
normal = _distributions.random_normal
poisson = _distributions.random_poisson
truncated_normal = _distributions.truncated_normal
uniform = _distributions.random_uniform

categorical = _choices.categorical
multinomial = _choices.multinomial
shuffle = _choices.random_shuffle
