"""`tf.random`: the random ops under their newer names."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use
from graphjit.ops.random import choices as _choices
from graphjit.ops.random import draws as _draws
from graphjit.ops.random import streams as _streams

get_seed = _streams.get_seed
set_random_seed = _streams.set_random_seed

gamma = _draws.random_gamma
normal = _draws.random_normal
poisson = _draws.random_poisson
truncated_normal = _draws.truncated_normal
uniform = _draws.random_uniform

categorical = _choices.categorical
multinomial = _choices.multinomial
shuffle = _choices.random_shuffle

if _TYPE_CHECKING:
    from graphjit.nn.sampling import all_candidate_sampler as all_candidate_sampler
    from graphjit.nn.sampling import (
        fixed_unigram_candidate_sampler as fixed_unigram_candidate_sampler,
    )
    from graphjit.nn.sampling import (
        learned_unigram_candidate_sampler as learned_unigram_candidate_sampler,
    )
    from graphjit.nn.sampling import log_uniform_candidate_sampler as log_uniform_candidate_sampler
    from graphjit.nn.sampling import uniform_candidate_sampler as uniform_candidate_sampler
    from graphjit.ops.random.stateless import *  # noqa: F403

__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "nn.sampling": "all_candidate_sampler fixed_unigram_candidate_sampler "
        "learned_unigram_candidate_sampler log_uniform_candidate_sampler uniform_candidate_sampler",
        "ops.random.stateless": "stateless_categorical stateless_multinomial stateless_normal "
        "stateless_truncated_normal stateless_uniform",
    },
)
