"""Steps that slide a window over one to three axes: convolutions, pools and patches."""

from typing import NamedTuple

from random_graphs.builder import ending, step
from random_graphs.values import (
    FLOATS,
    WIDE_FLOATS,
    Value,
    each,
    is_fixed,
    least,
    product,
    tf,
)


def images(*ranks):
    """Shapes with a batch, this many axes of space, and a fixed number of channels."""
    return lambda shape: len(shape) - 2 in ranks and least(*shape[1:]) > 0 and is_fixed(shape[-1])


class Window(NamedTuple):
    sizes: list[int]
    strides: list[int]
    rates: list[int]
    padding: str
    places: tuple  # the batch and the extents of the output's axes of space


def window(g, x, dilates=False, strides_alike=False):
    space, padding = x.shape[1:-1], g.pick(["SAME", "VALID"])
    strides, rates = [g.pick([1, 1, 2, 3]) for _ in space], [1] * len(space)
    if strides_alike:
        strides = strides[:1] * len(space)
    if dilates and g.chance(0.25):
        strides, rates = rates, [g.pick([1, 2]) for _ in space]
    sizes, places = [], [x.shape[0]]
    for extent, stride, rate in zip(space, strides, rates, strict=True):
        size = g.pick([1, 2, 3, 3, 5] if len(space) < 3 else [1, 2, 3])
        if padding == "VALID":
            size = min(size, (least(extent) - 1) // rate + 1)
        lost = (size - 1) * rate if padding == "VALID" else 0
        sizes.append(size)
        places.append(each(lambda n, lost, stride: -((lost - n) // stride), extent, lost, stride))
        # The documentation lists this difference.
        g.is_portable &= not (len(space) == 3 and padding == "SAME" and stride > size)
    return Window(sizes, strides, rates, padding, tuple(places))


def padded(values):
    return [1, *values, 1]


def declared(x):
    return tf.ensure_shape(x.tensor, [*[None] * (x.rank - 1), x.shape[-1]])


def filters(g, shape, dtype):
    return tf.ensure_shape(g.like(shape, dtype), shape)


def channels(g):
    return max(1, g.extent(changing=0))


@step(FLOATS, images(1, 2, 2, 3), weight=5)
def convolution(g, x):
    w = window(g, x, dilates=x.rank < 5)
    groups = 2 if x.rank == 4 and x.shape[-1] % 2 == 0 and g.chance(0.15) else 1
    shape = (*w.sizes, x.shape[-1] // groups, channels(g) * groups)
    if not g.fits(shape):
        return None
    convolve = (tf.nn.conv1d, tf.nn.conv2d, tf.nn.conv3d)[x.rank - 3]
    operands = declared(x), filters(g, shape, x.dtype)
    y = convolve(*operands, padded(w.strides), w.padding, dilations=padded(w.rates))
    return g.tamed(y, (*w.places, shape[-1]))


@step(WIDE_FLOATS, images(2))
def channels_first(g, x):
    """TensorFlow has no CPU kernels for these."""
    w, depth, g.is_portable = window(g, x), x.shape[-1], False
    y, options = tf.transpose(declared(x), [0, 3, 1, 2]), ([1, 1, *w.strides], w.padding)
    if g.chance(0.5):
        y = tf.nn.conv2d(y, filters(g, (*w.sizes, depth, depth), x.dtype), *options, True, "NCHW")
    else:
        y = tf.nn.max_pool(y, [1, 1, *w.sizes], *options, "NCHW")
    y = tf.nn.bias_add(y, g.like((depth,), x.dtype), "NCHW")
    return g.tamed(y, (x.shape[0], depth, *w.places[1:]))


@step(WIDE_FLOATS, images(2, 3), weight=2)
def transposed_convolution(g, x):
    w, depth = window(g, x), channels(g)
    shapes = (*w.places, depth), (*w.sizes, x.shape[-1], depth)
    if not all(map(g.fits, shapes)):
        return None
    transpose = tf.nn.conv2d_transpose if x.rank == 4 else tf.nn.conv3d_transpose
    operands = g.like(shapes[0], x.dtype), filters(g, shapes[1], x.dtype)
    y = transpose(*operands, tf.shape(x.tensor), padded(w.strides), w.padding)
    return g.tamed(y + x.tensor, x.shape)


@step(FLOATS, images(2), weight=2)
def depthwise_convolution(g, x):
    w, multiplier = window(g, x, strides_alike=True), g.pick([1, 1, 2, 3])
    weights = filters(g, (*w.sizes, x.shape[-1], multiplier), x.dtype)
    g.is_portable &= least(x.shape[0]) > 0  # else TensorFlow leaves the filter's gradient unwritten
    y = tf.nn.depthwise_conv2d_native(declared(x), weights, padded(w.strides), w.padding)
    return g.tamed(y, (*w.places, x.shape[-1] * multiplier))


@step(WIDE_FLOATS, images(2))
def dilation(g, x):
    w = window(g, x)
    weights = filters(g, (*w.sizes, x.shape[-1]), x.dtype)
    y = tf.nn.dilation2d(declared(x), weights, padded(w.strides), padded(w.rates), w.padding)
    return g.tamed(y, (*w.places, x.shape[-1]))


@step(FLOATS, images(2), weight=3)
def max_pool(g, x):
    w = window(g, x)
    arguments = declared(x), padded(w.sizes), padded(w.strides), w.padding
    if g.chance(0.7):
        return Value(tf.nn.max_pool(*arguments), (*w.places, x.shape[-1]))
    y, positions = tf.nn.max_pool_with_argmax(*arguments, include_batch_in_index=g.chance(0.5))
    g.fetch(positions)
    return Value(y, (*w.places, x.shape[-1]))


@step(("float32",), images(3))
def max_pool_3d(g, x):
    w = window(g, x)
    y = tf.nn.max_pool3d(declared(x), padded(w.sizes), padded(w.strides), w.padding)
    return Value(y, (*w.places, x.shape[-1]))


@step(WIDE_FLOATS, images(2, 3))
def patches(g, x):
    w = window(g, x, dilates=x.rank == 4)
    arguments = declared(x), padded(w.sizes), padded(w.strides)
    if x.rank == 4:
        y = tf.extract_image_patches(*arguments, padded(w.rates), w.padding)
    else:
        y = tf.extract_volume_patches(*arguments, w.padding)
    return Value(y, (*w.places, product(*w.sizes, x.shape[-1])))


@ending(("float32",), images(2, 3), weight=3)
def average_pool(g, x):
    w, pool = window(g, x), tf.nn.avg_pool if x.rank == 4 else tf.nn.avg_pool3d
    return pool(declared(x), padded(w.sizes), padded(w.strides), w.padding)


@ending(("float32",), images(2), weight=3)
def resize(g, x):
    size, method = [g.pick([1, 2, 5, 9]) for _ in range(2)], g.pick(RESIZES)
    return method(x.tensor, size, align_corners=g.chance(0.3))


RESIZES = [
    tf.image.resize_area,
    tf.image.resize_bicubic,
    tf.image.resize_bilinear,
    tf.image.resize_nearest_neighbor,
]


@ending(("float32",), images(2))
def response_normalization(g, x):
    return tf.nn.lrn(declared(x), g.pick([1, 2, 5]), 2.0, 0.1, g.pick([0.5, 0.75, 1.0]))


@ending(("float32",), lambda shape: images(2)(shape) and least(shape[0]) > 0, weight=2)
def batch_normalization(g, x):
    scale, offset, mean, spread = (g.like(x.shape[-1:], x.dtype) for _ in range(4))
    moments = {} if g.chance(0.6) else {"mean": mean, "variance": spread * spread + 1}
    y, *found = tf.nn.fused_batch_norm(
        declared(x), scale, offset, **moments, epsilon=0.5, is_training=not moments
    )
    for moment in () if moments else found:
        g.fetch(moment)
    return y
