"""Idioms from published TensorFlow 1 programs."""

import numpy as np
from kit import attempt, data


def sparse_dropout_with_a_fed_count(tf):
    x, count = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.int32)
    mask = tf.cast(tf.floor(0.5 + tf.random_uniform(count, seed=3)), tf.bool)
    kept = tf.sparse_retain(x, mask)
    product = tf.sparse_tensor_dense_matmul(kept * 2.0, data(4, 2))
    entries = np.argwhere(np.ones((3, 4))), data(12), (3, 4)
    return tf.Session().run([kept.indices, kept.values, product], {x: entries, count: (12,)})


def keras_dense_in_a_graph(tf):
    tf.set_random_seed(1)
    keras, x = tf.keras, tf.placeholder(tf.float64, [None, 3])
    penalties = keras.regularizers.L1(l1=0.5), keras.regularizers.l2(0.25)
    with tf.variable_scope("net", reuse=True):
        first = keras.layers.Dense(4, keras.activations.swish, kernel_regularizer=penalties[0])
        second = keras.layers.Dense(2, "tanh", False, "he_normal", kernel_regularizer=penalties[1])
        third = keras.layers.Dense(2, bias_initializer="ones", input_shape=(2,), name="out")
        y = third(third(second(first(x))))
    weights = tf.trainable_variables()
    sess = tf.Session()
    sess.run([weight.assign(data(*weight.shape.as_list())) for weight in weights])
    return [
        [[weight.name, weight.shape.as_list()] for weight in weights],
        sess.run([y, first.losses, second.losses], {x: data(5, 3)}),
        len(tf.losses.get_regularization_losses()),
    ]


def keras_regularizers_and_floatx(tf):
    x, kinds, backend = tf.placeholder(tf.float32, [3]), tf.keras.regularizers, tf.keras.backend
    penalties = [kinds.L1L2(0.5, 2.0), kinds.l1_l2(), kinds.l2(l=3.0), kinds.L1(), kinds.L1L2()]
    return [
        tf.Session().run([penalty(x) for penalty in penalties], {x: data(3)}),
        [backend.floatx(), attempt(backend.set_floatx, "int32"), attempt(kinds.l1, np.inf)],
    ]


def attention_over_the_edges_of_a_large_graph(tf):
    nodes = 1_000_000
    edges, scores = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.float32, [None, 1])
    logits = tf.sparse_add(edges * scores, edges / tf.transpose(scores))
    values = [tf.sparse_softmax(logits).values, (edges * scores[:, 0]).values]
    (gradient,) = tf.gradients((edges * scores).values, scores)
    pairs = [[0, 1], [0, nodes - 1], [2, 0], [2, 2]]
    feeds = {edges: (pairs, data(4), (nodes, nodes)), scores: 2 + data(nodes, 1)}
    sess = tf.Session()
    return [
        sess.run([values, gradient[:3]], feeds),
        attempt(sess.run, values[1], {**feeds, scores: data(3, 1)}),
    ]
