"""Steps that draw random numbers. Each has a seed, and so gives TensorFlow's stream."""

from random_graphs.builder import ending, outer_step
from random_graphs.values import FLOATS, INDICES, WIDE_FLOATS, Value, least, small, tf

DRAWS = [tf.random.uniform, tf.random.normal, tf.random.truncated_normal]
STATELESS_DRAWS = [
    tf.random.stateless_uniform,
    tf.random.stateless_normal,
    tf.random.stateless_truncated_normal,
]
SAMPLERS = [tf.nn.uniform_candidate_sampler, tf.nn.log_uniform_candidate_sampler]
SAMPLERS_WITH_OWN_STREAMS = [
    tf.nn.learned_unigram_candidate_sampler,
    lambda *arguments, seed: tf.nn.fixed_unigram_candidate_sampler(
        *arguments, unigrams=list(range(1, arguments[-1] + 1)), seed=seed
    ),
]


def seed(g):
    return int(g.rng.integers(1, 100))


def seed_pair(g):
    return g.indices((2,), 100)


@outer_step(INDICES)
def integer_noise(g, x):
    shape = tf.shape(x.tensor)
    if g.chance(0.5):
        noise = tf.random.uniform(shape, -3, 4, x.dtype, seed(g))
    else:
        noise = tf.random.stateless_uniform(shape, seed_pair(g), -3, 4, x.dtype)
    return g.tamed(x.tensor + noise, x.shape)


@outer_step(WIDE_FLOATS)
def dropout(g, x):
    return g.tamed(tf.nn.dropout(x.tensor, rate=0.5, seed=seed(g)), x.shape)


@outer_step(WIDE_FLOATS, lambda shape: len(shape) == 2 and least(*shape) > 0)
def categorical(g, x):
    if g.chance(0.5):
        classes = tf.random.categorical(small(x.tensor), 3, seed=seed(g))
    else:
        classes = tf.random.stateless_categorical(small(x.tensor), 3, seed_pair(g))
    return Value(small(classes), (x.shape[0], 3))


@ending(FLOATS, weight=4)
def noise(g, x):
    shape = tf.shape(x.tensor)
    if g.chance(0.5):
        return x.tensor + g.pick(DRAWS)(shape, dtype=x.dtype, seed=seed(g))
    return x.tensor + g.pick(STATELESS_DRAWS)(shape, seed_pair(g), dtype=x.dtype)


@ending(("int64",), weight=2)
def candidates(g, x):
    arguments = tf.reshape(x.tensor % 5, [-1, 1]), 1, 5
    if g.chance(0.2):
        sampled, *counts = tf.nn.all_candidate_sampler(*arguments, True, seed(g))
    else:
        sampler = g.pick(SAMPLERS + SAMPLERS_WITH_OWN_STREAMS)
        g.is_portable &= sampler in SAMPLERS
        sampled, *counts = sampler(*arguments, g.chance(0.5), 11, seed=seed(g))
    for count in counts:
        g.fetch(count)
    return sampled
