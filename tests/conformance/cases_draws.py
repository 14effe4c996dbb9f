"""More of the random ops and the initializers: dtypes, sizes set by feeds, and bad input."""

import numpy as np
from kit import attempt, data, dims, f32, fed, i32, inf, nan, repeat, run, tol


def _as_double(tf, x):
    return tf.cast(x, tf.float64)


@tol(2e-3, 1e-3)
def sixteen_bit_floats(tf):
    draws = (tf.random.uniform, tf.random.normal, tf.random.truncated_normal)
    xs = [draw([9], dtype=t, seed=3) for draw in draws for t in (tf.float16, tf.bfloat16)]
    return repeat(tf, [_as_double(tf, x) for x in xs], 2)


def truncated_normal_in_float64(tf):
    return [x[::40] for x in repeat(tf, tf.truncated_normal([401], dtype=tf.float64, seed=1), 2)]


def position_follows_the_fed_batch(tf):
    x, sess = tf.placeholder(tf.float32, [None, 3]), tf.Session()
    ys = [
        x + tf.random_normal(tf.shape(x), seed=1),
        tf.random_uniform(tf.shape(x)[:1], -5, 5, tf.int32, seed=2),
        tf.truncated_normal(tf.shape(x), seed=3),
        tf.random_shuffle(x, seed=4),
        tf.random.categorical(x, 2, tf.int32, seed=5),
    ]
    return [[dims(y) for y in ys], [sess.run(ys, {x: data(n, 3)}) for n in (2, 1, 0, 3)]]


def widest_integer_ranges(tf):
    bounds = [(t.min, t.max, t) for t in (tf.int32, tf.int64)]
    return run(tf, [tf.random_uniform([4], low, high, t, seed=1) for low, high, t in bounds])


def multinomial_of_many_and_of_non_finite_logits(tf):
    many = fed(tf, lambda x: tf.multinomial(x, 6, seed=1), data(2, 1000) * 5)
    odd = f32([[nan, 0, 0], [inf, 0, -inf], [1e30, 1e30, 0]])
    return [many, fed(tf, lambda x: tf.multinomial(x, 6, seed=1), odd)]


def seeds_wrap(tf):
    tf.set_random_seed(0)
    return run(tf, [tf.random_uniform([2], seed=s) for s in (0, -1, 2**40, None, None)])


def gradients_reach_the_parameters(tf):
    def build(mean, stddev):
        y = tf.random_normal([3], mean, stddev, seed=1) * tf.random_uniform([3], mean, 4, seed=2)
        return tf.gradients(y, [mean, stddev])

    return fed(tf, build, f32([1, 2, 3]), f32(0.5))


def poisson_has_right_moments(tf):
    x = run(tf, tf.random_poisson([0.5, 30.0], [100000], tf.int32, seed=1))
    moments = [np.allclose(moment, [0.5, 30], rtol=0.03) for moment in (x.mean(0), x.var(0))]
    return [x.shape, x.dtype.name, moments]


def op_names(tf):
    xs = [tf.random_uniform([1]), tf.random_uniform([1], 0, 2), tf.random_uniform([1], 1, 2)]
    xs += [tf.random_uniform([1], 0, 2, tf.int32), tf.random_normal([1]), tf.truncated_normal([1])]
    xs += [tf.random_shuffle([1]), tf.multinomial([[1.0]], 1), tf.random_crop([1, 2], [1])]
    return [[x.name, x.op.type, dims(x)] for x in xs]


def bad_arguments(tf):
    return [
        attempt(tf.random_uniform, [2], dtype=tf.int32),
        attempt(tf.random_uniform, [2], 0, 2, tf.uint8),
        attempt(tf.random_normal, [2], dtype=tf.int32),
        attempt(tf.random_normal, 2),
        attempt(tf.multinomial, [1.0, 2.0], 1),
        attempt(fed, tf, tf.random_normal, i32([2, -1])),
        attempt(fed, tf, tf.truncated_normal, i32([-2])),
        attempt(fed, tf, lambda n: tf.random_uniform([2], 3, n, tf.int32), i32(3)),
        attempt(fed, tf, lambda x: tf.random_crop(x, [4]), data(3), dynamic=True),
        attempt(fed, tf, lambda x: tf.multinomial(x, 1), data(2, 0), dynamic=True),
        attempt(tf.variance_scaling_initializer, mode="fan"),
        attempt(tf.random_normal_initializer, dtype=tf.int32),
        attempt(tf.constant_initializer, tf.constant(1.0)),
    ]


def more_initializers(tf):
    i = tf.initializers
    seeded = [i.he_normal, i.he_uniform, i.lecun_normal, i.lecun_uniform, i.uniform_unit_scaling]
    made = [make(seed=1)([3, 2]) for make in seeded]
    made += [i.orthogonal(2.0, seed=2)(shape) for shape in ([2, 2, 3], [2, 3], [3, 3])]
    made += [i.variance_scaling(1.0, "fan_out", "untruncated_normal", 3)(s) for s in ([], [3])]
    made += [i.identity(2.0)([2, 3]), i.ones()([2], tf.int32), i.constant([1, 2])([2, 2])]
    return [run(tf, made), i.glorot_uniform(1).get_config(), i.random_normal(1.0).get_config()]
