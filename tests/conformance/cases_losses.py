"""tf.losses and tf.metrics."""

import numpy as np
from kit import attempt, data, f32, fed, grads, i32, run

LABELS = f32([[1, 0], [0, 1], [1, 0]])
SCORES = f32([[0.9, 0.2], [0.6, 0.5], [0.1, 0.3]])
WEIGHTS = f32([[2], [0], [1]])


def _streamed(tf, build, *batches):
    """What each metric's update gives on each batch, its final value, and the variables' names."""
    inputs = [tf.placeholder(a.dtype, (None, *a.shape[1:])) for a in batches[0]]
    values, updates = zip(*build(*inputs), strict=True)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        steps = [sess.run(list(updates), dict(zip(inputs, b, strict=True))) for b in batches]
        return [steps, sess.run(list(values)), [v.name for v in tf.local_variables()]]


def every_reduction(tf):
    def build(y, p, w):
        return [
            tf.losses.mean_squared_error(y, p, weights, reduction=reduction)
            for reduction in tf.losses.Reduction.all()
            for weights in (w, 0.5, 0.0)
        ]

    return fed(tf, build, LABELS, SCORES, WEIGHTS, dynamic=True)


def gradients_of_the_losses(tf):
    losses = [
        tf.losses.hinge_loss,
        tf.losses.huber_loss,
        tf.losses.mean_pairwise_squared_error,
        lambda y, p, w: tf.losses.cosine_distance(y, p, 1, w),
        lambda y, p, w: tf.losses.sigmoid_cross_entropy(y, p, w, label_smoothing=0.2),
    ]
    return [grads(tf, lambda p, w, f=f: f(LABELS, p, w), SCORES * 3, WEIGHTS) for f in losses]


def sparse_labels_may_be_a_column(tf):
    return fed(tf, tf.losses.sparse_softmax_cross_entropy, i32([[1], [0], [1]]), SCORES, WEIGHTS)


def inputs_of_unknown_rank(tf):
    y, p, w = tf.placeholder(tf.int32), tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.losses.sparse_softmax_cross_entropy(y, p, w)
    return [
        run(tf, [loss, tf.gradients(loss, p)], {y: labels, p: SCORES, w: weights})
        for labels, weights in [([1, 0, 1], 2), ([[1], [0], [1]], WEIGHTS)]
    ]


def losses_of_an_empty_batch(tf):
    return fed(tf, tf.losses.mean_squared_error, data(0, 2), data(0, 2), dynamic=True)


def loss_collections(tf):
    first = tf.losses.absolute_difference(LABELS, SCORES)
    tf.losses.log_loss(LABELS, SCORES, loss_collection=None)
    tf.losses.add_loss(tf.constant(2.0))
    none_yet = tf.losses.get_regularization_loss()
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.constant(10.0))
    totals = [tf.losses.get_total_loss(), tf.losses.get_total_loss(False), none_yet]
    return [first.name, len(tf.losses.get_losses()), run(tf, totals)]


def loss_errors(tf):
    loss = tf.losses.mean_squared_error
    return [
        attempt(loss, LABELS, SCORES[:, 0]),
        attempt(loss, None, SCORES),
        attempt(loss, LABELS, SCORES, f32([1, 2])),
        attempt(loss, LABELS, SCORES, reduction="average"),
        attempt(fed, tf, loss, LABELS[:1], SCORES[:1], WEIGHTS, dynamic=True),
        attempt(tf.losses.cosine_distance, LABELS, SCORES),
    ]


def other_nn_losses(tf):
    return [
        grads(tf, lambda z: tf.nn.weighted_cross_entropy_with_logits(LABELS, z, 3.0), SCORES - 0.5),
        grads(tf, lambda z: tf.nn.log_poisson_loss(LABELS * 3, z, True), SCORES),
    ]


def metrics_of_errors(tf):
    def build(y, p, w):
        return [
            tf.metrics.mean(p, w),
            tf.metrics.mean(p),
            tf.metrics.mean_absolute_error(y, p),
            tf.metrics.root_mean_squared_error(y, p, w[:, 0]),
            tf.metrics.mean_relative_error(y, p, y),
            tf.metrics.mean_cosine_distance(y, p, 1),
            tf.metrics.percentage_below(p, 0.4),
            tf.metrics.mean_tensor(tf.reshape(p[0], [2])),
        ]

    return _streamed(tf, build, (LABELS, SCORES, WEIGHTS), (LABELS[:1], SCORES[2:], WEIGHTS[:1]))


def metrics_of_classes(tf):
    def build(y, p):
        return [
            tf.metrics.accuracy(y, p),
            tf.metrics.accuracy(y[:, None], tf.cast(p, tf.int64), weights=2.0),
            tf.metrics.precision(y, p),
            tf.metrics.recall(y, p),
            tf.metrics.true_negatives(y, p),
            tf.metrics.mean_per_class_accuracy(y, p, 4),
            tf.metrics.mean_iou(y, p, 4),
        ]

    return _streamed(tf, build, (i32([0, 1, 2, 0]), i32([0, 2, 2, 1])), (i32([1]), i32([0])))


def metrics_at_thresholds(tf):
    def build(y, p):
        return [
            tf.metrics.auc(y, p),
            tf.metrics.auc(
                y, p, num_thresholds=9, curve="PR", summation_method="careful_interpolation"
            ),
            tf.metrics.precision_at_thresholds(y, p, [0.25, 0.55]),
            tf.metrics.false_negatives_at_thresholds(y, p, [0.25, 0.55]),
            tf.metrics.sensitivity_at_specificity(y, p, 0.6),
            tf.metrics.specificity_at_sensitivity(y, p, 0.6),
        ]

    return [
        _streamed(tf, build, (LABELS, SCORES)),
        attempt(
            _streamed, tf, lambda y, p: [tf.metrics.auc(y, p)], (LABELS, SCORES * np.float32(2))
        ),
    ]
