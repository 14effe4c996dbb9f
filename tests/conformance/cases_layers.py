"""tf.layers, and the parts of tf.nn that layers stand on."""

import numpy as np
from kit import after, attempt, data, dims, f32, fed, grads, i32, inf, run, start


def _names(items):
    return [item.name for item in items]


def _variables(tf):
    return [[v.name, dims(v)] for v in tf.global_variables()]


def _trained_batch_norm(tf, shape, **options):
    """The outputs of two training steps and of inference, then the variables."""
    x, training = tf.placeholder(tf.float32, shape), tf.placeholder(tf.bool, [])
    y = tf.layers.batch_normalization(x, momentum=0.5, training=training, **options)
    updates, sess = tf.get_collection(tf.GraphKeys.UPDATE_OPS), start(tf)
    feeds = [{x: data(*shape, seed=step), training: step < 2} for step in range(3)]
    outputs = [sess.run([y, updates], feed)[0] for feed in feeds]
    return [outputs, _variables(tf), sess.run(tf.global_variables())]


def dense_names_and_reuse(tf):
    x = tf.zeros([1, 2])
    outputs = [tf.layers.dense(x, 3), tf.layers.dense(x, 3, tf.nn.relu, use_bias=False)]
    for reuse in (False, True):
        with tf.variable_scope("net", reuse=reuse):
            outputs += [tf.layers.dense(x, 1), tf.layers.dense(x, 1, name="head", trainable=False)]
    outputs.append(tf.layers.dense(x, 3, reuse=True))
    return [
        _names(outputs),
        _variables(tf),
        _names(tf.trainable_variables()),
        attempt(tf.layers.dense, x, 3, name="dense"),
        attempt(tf.layers.dense, x, 3, name="absent", reuse=True),
    ]


def dense_default_initializer_follows_the_seed(tf):
    tf.set_random_seed(3)
    return grads(tf, lambda x: tf.layers.dense(x, 2, "tanh"), data(2, 2, 3))


def layer_object_shares_its_weights(tf):
    layer = tf.layers.Dense(2, kernel_initializer=tf.ones_initializer())
    built_at_first = layer.built
    outputs = [layer(tf.constant(data(1, 3))), layer.apply(tf.constant(data(2, 3)))]
    return [
        [built_at_first, layer.built, layer.name, layer.scope_name, layer.dtype],
        [_names(outputs), _names(layer.trainable_weights), run(tf, outputs)],
        layer.compute_output_shape([None, 3]).as_list(),
        attempt(layer, tf.zeros([1, 4])),
    ]


def layer_subclass(tf):
    class ScaleBy2D(tf.layers.Layer):
        def build(self, input_shape):
            ones = tf.ones_initializer()
            self.gain = self.add_variable("gain", [input_shape[-1]], initializer=ones)
            self.inner = tf.layers.Dense(1, kernel_initializer=ones)
            self.built = True

        def call(self, inputs, shift=0.0):
            return self.inner(inputs * self.gain) + shift

    layer = ScaleBy2D()
    y = layer(tf.constant(data(2, 3)), shift=1.0)
    return [_variables(tf), _names(layer.trainable_variables), run(tf, y)]


def regularizers_and_constraints(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    options = {
        "kernel_initializer": tf.constant_initializer(data(2, 2)),
        "kernel_regularizer": tf.nn.l2_loss,
        "activity_regularizer": tf.reduce_sum,
        "kernel_constraint": tf.nn.relu,
    }
    for _ in range(2):
        tf.layers.dense(x, 2, name="shared", reuse=tf.AUTO_REUSE, **options)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.losses.get_regularization_loss())
    fetches = [tf.losses.get_regularization_losses(), tf.global_variables()]
    return after(tf, step, 1, fetches, {x: data(3, 2)})


def convolution_layers(tf):
    tf.set_random_seed(1)
    line, image, volume = data(1, 5, 2), data(1, 3, 2, 2), data(1, 2, 2, 1, 1)

    def build(line, image, volume):
        return [
            tf.layers.conv1d(line, 1, 2, padding="causal", dilation_rate=2),
            tf.layers.conv2d(image, 2, (2, 1), 2, "SAME", activation=tf.tanh),
            tf.layers.conv3d(volume, 1, (2, 1, 1)),
            tf.layers.conv2d_transpose(image, 1, (3, 1), 2),
            tf.layers.conv3d_transpose(volume, 1, 2, (2, 1, 1), "same"),
            tf.layers.separable_conv1d(line, 1, 3, 2, depth_multiplier=2),
            tf.layers.separable_conv2d(image, 1, 2, padding="same"),
        ]

    return [fed(tf, build, line, image, volume), _variables(tf)]


def static_shapes_in_both_layouts(tf):
    x = tf.placeholder(tf.float32, [None, 6, 7, 8])
    return [
        [
            dims(tf.layers.conv2d(x, 5, 3, 2, data_format=layout)),
            dims(tf.layers.conv2d_transpose(x, 5, 3, 2, "same", layout)),
            dims(tf.layers.max_pooling2d(x, 2, 3, "same", layout)),
            dims(tf.layers.flatten(x, data_format=layout)),
        ]
        for layout in ("channels_last", "channels_first")
    ]


def pooling_layers_and_flatten(tf):
    def build(x):
        return [
            tf.layers.max_pooling1d(x[0], 2, 1),
            tf.layers.average_pooling2d(x, 2, 2, "same"),
            tf.layers.max_pooling3d(x[..., None], (1, 2, 2), 2),
            tf.layers.flatten(x, data_format="channels_first"),
        ]

    return fed(tf, build, data(1, 2, 3, 2), dynamic=True)


def dropout_layer(tf):
    x, training = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.bool, [])
    outputs = [
        tf.layers.dropout(x, 0.5, seed=1),
        tf.layers.dropout(x, 0.5, seed=1, training=True),
        tf.layers.dropout(x, 0.25, [None, 1], seed=2, training=training),
    ]
    sess = start(tf)
    return [sess.run(outputs, {x: data(3, 4), training: flag}) for flag in (False, True)]


def batch_norm_of_images_keeps_the_unbiased_variance(tf):
    return _trained_batch_norm(tf, (2, 1, 2, 2))


def batch_norm_on_a_middle_axis(tf):
    return _trained_batch_norm(tf, (2, 2, 2), axis=1, center=False)


def batch_renorm(tf):
    return _trained_batch_norm(tf, (4, 2), renorm=True, renorm_clipping={"rmin": 0.7, "dmax": 0.1})


def batch_norm_in_virtual_batches(tf):
    return _trained_batch_norm(tf, (4, 2), virtual_batch_size=2)


def layer_errors(tf):
    image = tf.zeros([1, 4, 4, 1])
    return [
        attempt(tf.layers.dense, tf.placeholder(tf.float32, [2, None]), 1),
        attempt(tf.layers.dense, tf.zeros([2]), 1),
        attempt(tf.layers.dense, tf.zeros([2, 2], tf.int32), 1),
        attempt(tf.layers.dense, tf.zeros([2, 2]), 1, "no_such_activation"),
        attempt(tf.layers.conv2d, image[0], 1, 2),
        attempt(tf.layers.conv2d, image, 1, (2, 2, 2)),
        attempt(tf.layers.conv2d, image, 1, 2, padding="wide"),
        attempt(tf.layers.max_pooling2d, image, 2, 2, data_format="NHWC"),
        attempt(tf.layers.batch_normalization, image, axis=4),
    ]


def fused_batch_norm_with_given_moments(tf):
    inputs = data(2, 1, 2, 2), data(2), data(2, seed=1), data(2, seed=2), data(2, seed=3) + 1
    return [
        fed(tf, lambda *a: list(tf.nn.fused_batch_norm(*a, is_training=False)), *inputs),
        fed(tf, lambda *a: list(tf.nn.fused_batch_norm(*a, exponential_avg_factor=0.25)), *inputs),
    ]


def other_moments(tf):
    def build(x, w):
        statistics = tf.nn.sufficient_statistics(x, [0], shift=0.5)
        return [
            *tf.nn.weighted_moments(x, [0], w, keep_dims=True),
            *tf.nn.normalize_moments(*statistics),
            *tf.nn.moments(tf.cast(x, tf.float16), [-1]),
        ]

    return fed(tf, build, data(3, 2), f32([[1], [0], [2]]), dynamic=True)


def activations_second_order(tf):
    names = "relu relu6 leaky_relu elu selu softplus softsign swish softmax log_softmax".split()
    return [
        grads(tf, lambda x, f=f: tf.gradients(tf.square(f(x)), x)[0], f32([-2, -0.5, 0.5, 7]))
        for f in (getattr(tf.nn, name) for name in names)
    ]


def cross_entropy_second_order(tf):
    losses = [
        lambda z: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[2, 0], logits=z),
        lambda z: tf.nn.softmax_cross_entropy_with_logits_v2(f32([[0, 0, 1], [0.5, 0.5, 0]]), z),
        lambda z: tf.nn.sigmoid_cross_entropy_with_logits(
            labels=np.eye(2, 3, dtype="f4"), logits=z
        ),
    ]
    logits = f32([[0, 1, -2], [3, 0.5, 0]])
    return [grads(tf, lambda z, f=f: tf.gradients(f(z), z)[0], logits) for f in losses]


def cross_entropy_with_masked_classes(tf):
    def loss(z, y):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=z)

    return fed(tf, loss, f32([[1, -inf], [-inf, 1]]), np.int64([0, 0]))


def embedding_lookup_in_shards(tf):
    def lookup(strategy):
        return lambda a, b, ids: tf.nn.embedding_lookup([a, b], ids, strategy, max_norm=0.8)

    shards = data(3, 2), data(2, 2)
    return [
        *(grads(tf, lookup(how), *shards, i32([[4, 0], [3, 0]])) for how in ("mod", "div")),
        attempt(fed, tf, lookup("mod"), *shards, i32([5])),
    ]


def embedding_lookup_sparse(tf):
    def lookup(table, weights, combiner):
        ids = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], np.int64([3, 1, 3]), [3, 2])
        weights = None if weights is None else tf.SparseTensor(ids.indices, weights, [3, 2])
        return tf.nn.embedding_lookup_sparse(table, ids, weights, combiner=combiner)

    return [
        grads(tf, lambda table, how=how: lookup(table, *how), data(4, 2))
        for how in [(None, None), (f32([1, 2, 3]), "sum"), (f32([1, 2, 3]), "sqrtn")]
    ]


def infinite_gradient_into_a_closed_relu(tf):
    return grads(tf, lambda x: tf.sqrt(tf.nn.relu(x)), f32([-1, 0, 4]))
