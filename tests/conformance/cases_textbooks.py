"""Programs in the style of TF1 courses and books, each trained for a few steps."""

import numpy as np
from kit import data, start


def _trained(tf, steps, feed, fetches=None):
    with start(tf) as sess:
        for _ in range(3):
            for step in steps:
                sess.run(step, feed)
        return sess.run(fetches or {v.name: v for v in tf.global_variables()}, feed)


def deep_net_with_batch_norm_dropout_and_clipping(tf):
    tf.set_random_seed(42)
    x, y = tf.placeholder(tf.float32, (None, 4)), tf.placeholder(tf.int32, (None))
    training = tf.placeholder_with_default(False, shape=())
    he = tf.variance_scaling_initializer()
    hidden = tf.layers.dense(x, 3, use_bias=False, kernel_initializer=he, name="hidden1")
    hidden = tf.nn.elu(tf.layers.batch_normalization(hidden, training=training, momentum=0.9))
    logits = tf.layers.dense(tf.layers.dropout(hidden, 0.3, training=training), 2, name="outputs")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
    step = tf.Variable(0, trainable=False, name="global_step")
    rate = tf.train.exponential_decay(0.1, step, 2, 0.5)
    optimizer = tf.train.MomentumOptimizer(rate, 0.9, use_nesterov=True)
    capped = [(tf.clip_by_value(g, -0.1, 0.1), v) for g, v in optimizer.compute_gradients(loss)]
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = optimizer.apply_gradients(capped, step)
    return _trained(tf, [train], {x: data(6, 4), y: [0, 1, 1, 0, 1, 1], training: True})


def variational_autoencoder(tf):
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, 3])
    mean, log_variance = tf.layers.dense(x, 1), tf.layers.dense(x, 1)
    codes = mean + tf.exp(0.5 * log_variance) * tf.random_normal(tf.shape(mean))
    errors = tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=tf.layers.dense(codes, 3))
    latent = 0.5 * tf.reduce_sum(tf.exp(log_variance) + tf.square(mean) - 1 - log_variance)
    train = tf.train.RMSPropOptimizer(0.01).minimize(tf.reduce_sum(errors) + latent)
    return _trained(tf, [train], {x: abs(data(5, 3))}, tf.trainable_variables())


def embeddings_and_their_nearest_neighbours(tf):
    table = tf.Variable(tf.truncated_normal([6, 2], seed=1))
    words = tf.placeholder(tf.int32, [None, 2])
    pairs = tf.nn.embedding_lookup(table, words)
    loss = tf.reduce_sum(tf.nn.softplus(-tf.reduce_sum(pairs[:, 0] * pairs[:, 1], 1)))
    clipped, _ = tf.clip_by_global_norm(tf.gradients(loss, [table]), 0.5)
    train = tf.train.AdagradOptimizer(0.5).apply_gradients(zip(clipped, [table], strict=True))
    unit = table / tf.sqrt(tf.reduce_sum(tf.square(table), 1, keep_dims=True))
    nearest = tf.nn.top_k(tf.matmul(unit, unit, transpose_b=True), k=3).indices
    return _trained(tf, [train], {words: [[0, 1], [1, 4], [0, 5]]}, [table, nearest])


def k_means(tf):
    points, centres = tf.placeholder(tf.float32, [None, 2]), tf.Variable(data(3, 2))
    gaps = tf.expand_dims(points, 1) - centres
    groups = tf.argmin(tf.reduce_sum(tf.square(gaps), reduction_indices=2), 1)
    sizes = tf.unsorted_segment_sum(tf.ones_like(points), groups, 3)
    step = tf.assign(centres, tf.unsorted_segment_sum(points, groups, 3) / sizes)
    return _trained(tf, [step], {points: data(20, 2)}, [centres, groups])


def huber_regression_on_a_moving_window(tf):
    rows, start_row = tf.constant(data(8, 2)), tf.Variable(0, trainable=False)
    w = tf.get_variable("weight", initializer=tf.constant(0.0))
    x, y = tf.unstack(rows[start_row : start_row + 2], 2, axis=1)
    residual = tf.reduce_sum(tf.abs(y - w * x))
    loss = tf.cond(residual < 1.0, lambda: 0.5 * tf.square(residual), lambda: residual - 0.5)
    train = tf.train.GradientDescentOptimizer(np.float32(0.1)).minimize(loss)
    return _trained(tf, [train, start_row.assign_add(2)], None)
