"""Steps that round, so that nothing but a gradient may follow them."""

from random_graphs.builder import ending, has_axes, has_elements
from random_graphs.values import COMPLEX, FLOATS, INEXACT, WIDE_FLOATS, least, small, tf


def within_one(function):
    return lambda x: function(x / 8)


def off_zero(function):
    """Keeps clear of poles, of branch cuts, and of the sign of a zero."""
    return lambda x: function(x + (0.5 + 0.25j if x.dtype.is_complex else 0.5))


def positive(function):
    return lambda x: function(x * x + 1.5)


UNARY = {
    INEXACT: [
        *(tf.exp, tf.expm1, tf.sin, tf.cos, tf.sinh, tf.cosh),
        *map(off_zero, (tf.tanh, tf.sigmoid, tf.reciprocal, tf.sqrt, tf.rsqrt, tf.log, tf.log1p)),
        within_one(tf.tan),
    ],
    FLOATS: [
        *(tf.atan, tf.asinh, tf.erf, tf.erfc, tf.nn.l2_loss),
        off_zero(tf.nn.elu),  # whose second derivative jumps at 0
        *(tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.log_sigmoid),
        *map(within_one, (tf.asin, tf.acos, tf.atanh)),
        *map(positive, (tf.acosh, tf.lgamma)),
    ],
    COMPLEX: [off_zero(tf.abs), off_zero(tf.angle), off_zero(tf.sign)] * 2,
}
BINARY = {
    INEXACT: [lambda x, y: x / (y + 0.5), lambda x, y: tf.pow(x + 4.5, y)],
    WIDE_FLOATS: [
        tf.div_no_nan,
        lambda x, y: tf.math.nextafter(x + 0.5, y),
        lambda x, y: tf.atan2(x + 0.5, y),
        lambda x, y: tf.math.xdivy(x, y + 0.5),
        lambda x, y: tf.math.xlogy(x, y + 5),
        lambda x, y: tf.math.xlog1py(x, y + 5),
    ],
}


@ending(INEXACT, weight=20)
def smooth(g, x):
    return g.pick_for(x, UNARY)(small(x.tensor))


@ending(INEXACT, weight=6)
def smooth_pair(g, x):
    return g.pick_for(x, BINARY)(small(x.tensor), small(g.partner(x)))


@ending(FLOATS, has_axes, weight=3)
def softmax(g, x):
    return g.pick([tf.nn.softmax, tf.nn.log_softmax])(small(x.tensor), g.axis(x))


@ending(WIDE_FLOATS, has_elements, weight=3)
def statistic(g, x):
    functions = [tf.reduce_mean, tf.reduce_mean, tf.reduce_logsumexp, tf.math.reduce_variance]
    return g.pick(functions)(small(x.tensor), g.axes(x), g.chance(0.5))


@ending(WIDE_FLOATS, lambda shape: len(shape) > 1 and least(shape[-1]) > 0, weight=3)
def cross_entropy(g, x):
    logits = small(x.tensor)
    if g.chance(0.5):
        labels = g.indices(x.shape[:-1], x.shape[-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    labels = tf.nn.softmax(small(g.like(x.shape, x.dtype)))
    return tf.nn.softmax_cross_entropy_with_logits_v2(labels=labels, logits=logits)
