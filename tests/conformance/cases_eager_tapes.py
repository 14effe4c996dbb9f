"""Eager tensors, variables, tapes and optimizers. Here tf is compat.v2, in eager mode."""

import copy
import pickle

import numpy as np
from kit import attempt, data, f32, i32

EAGER = True


def texts(tf):
    values = [tf.constant(x) for x in (0.1, True, "a", [1.5, 2], [[1, 2], [3, 4]])]
    variables = [tf.Variable(1.0), tf.Variable([[1, 2], [3, 4]], name="a")]
    with tf.name_scope("layer"):
        variables.append(tf.Variable([0.5], name="w"))
    shape = tf.TensorShape([None, 3])
    return [
        [[repr(x), str(x), f"{x}"] for x in values],
        [repr(x) for x in variables],
        [f"{values[0]:.3f}", repr(shape), str(shape), list(shape), repr(tf.TensorSpec([None, 2]))],
    ]


def python_protocols(tf):
    x, v = tf.constant([1, 2, 3]), tf.Variable([1.0, 2.0])
    return [
        [10, 20, 30][x[0]],
        list(range(x[1])),
        [x != 2, x == tf.constant([1, 2]), x == None, v == 2.0],  # noqa: E711
        [x[1:], x[::-1], x[-1], x[None, :2], x[x > 1], v[0], list(v)],
        [np.sum(x), np.sqrt(v), np.float32([1, 2]) * v, np.array([x, x])],
        [pickle.loads(pickle.dumps(x)), copy.deepcopy(v), v.ref().deref() is v],
        [attempt(bool, x), attempt(len, x[0]), attempt(list, x[0]), attempt(lambda: x[3])],
        [tf.constant(x), tf.constant(v, shape=[2, 1]), tf.zeros(x[:2]), tf.stack([v, v])],
    ]


def bad_arguments(tf):
    one, v = tf.constant(1), tf.Variable([1.0, 2.0])
    return [
        attempt(lambda: one + tf.constant(1.0)),
        attempt(lambda: one * 1.5),
        attempt(tf.matmul, tf.ones([2, 3]), tf.ones([2, 3])),
        attempt(tf.reshape, [1, 2, 3], [2]),
        attempt(tf.reduce_sum, [1, 2], 3),
        attempt(tf.concat, [[[1]], [1]], 0),
        attempt(tf.sqrt, one),
        attempt(lambda: one // 0),
        attempt(v.assign, [1.0]),
        attempt(v.assign_add, [1.0, 2.0, 3.0]),
        attempt(v.scatter_nd_update, [[5]], [1.0]),
        attempt(tf.gradients, one, one),
        attempt(tf.compat.v1.placeholder, tf.float32),
        attempt(tf.Assert, False, ["no"]),
        v,
    ]


def variable_updates(tf):
    v, free = tf.Variable(np.arange(6, dtype="f").reshape(3, 2)), tf.Variable([1], shape=[None])
    v[0].assign([7, 8])
    v[1:, 1].assign([-1, -2])
    v.scatter_add(tf.IndexedSlices(f32([[1, 1], [2, 2]]), [2, 2]))
    v.assign_sub(tf.ones([3, 2])).assign_add(v)
    grow = tf.function(lambda: free.assign(tf.concat([free, [9]], 0)))
    free.assign([1, 2])
    grow()
    free.assign(free[1:])
    grow()
    return [v, free, free.shape.as_list(), tf.Variable(lambda: tf.ones([2])), tf.Variable(v)]


def version_2_signatures(tf):
    x, images = data(2, 3), data(1, 4, 4, 2)
    labels = tf.constant(f32([[0, 1, 0], [1, 0, 0]]))
    with tf.GradientTape() as tape:
        tape.watch(labels)
        loss = tf.nn.softmax_cross_entropy_with_logits(labels, x)
    return [
        tf.where([True, False, True], x, 0.0),
        [tf.argmax(x, 1, tf.int32), tf.math.argmin(x, 1), tf.reduce_max(x, 1, True)],
        [tf.gather(x, [2, 0], None, 1), tf.boolean_mask(x, [True, False, True], 1)],
        [tf.pad(x, [[0, 0], [1, 0]], "CONSTANT", 5), tf.shape(x, tf.int64), tf.zeros_like(input=x)],
        [tf.nn.dropout(x, 0.25, seed=3) != 0, tf.nn.in_top_k([1, 2], x, 1), tf.nn.gelu(x)],
        [loss, tape.gradient(loss, labels), tf.nn.moments(x, [0], None, True)],
        tf.nn.conv2d(images, filters=data(2, 2, 2, 1), strides=2, padding="SAME"),
        tf.nn.convolution(images, data(3, 3, 2, 1)),
        tf.nn.max_pool(images[0], 2, 2, "VALID"),
        tf.nn.pool(images, [2, 2], "AVG", [2, 2]),
        tf.nn.embedding_lookup([x, x + 1], [1, 2]),
        tf.math.confusion_matrix([0, 1], [1, 1], 2, [3, 4]),
    ]


def control_flow(tf):
    x = tf.Variable([1.0, 2.0, 3.0])
    with tf.GradientTape(persistent=True) as tape:
        chosen = tf.cond(x[0] > 0, lambda: [x * x], lambda: [x])
        looped = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), (0, x))
        scanned = tf.scan(lambda total, row: total * row, x)
        mapped = tf.map_fn(tf.exp, x)
    ys = [chosen, looped[1], scanned, mapped]
    case = tf.case([(x[0] > 5, lambda: x[0]), (x[1] > 1, lambda: x[1])], lambda: x[2])
    return [ys, [tape.gradient(y, x) for y in ys], case]


def tape_options(tf):
    x, unused, c = tf.Variable([1.0, 2.0]), tf.Variable(1.0), tf.constant(3.0)
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        early = x * c
        tape.watch([x, c])
        with tape.stop_recording():
            hidden = x * x
        y = early + hidden * x * c + tf.stop_gradient(x) + unused
        whole = tf.cast(tf.cast(x, tf.int32), tf.float32)
    return [
        tape.gradient(y, [x, c, unused]),
        tape.gradient([y, y], x, [tf.constant([1.0, 0.0]), tf.ones([2])]),
        tape.gradient(y, unused, unconnected_gradients=tf.UnconnectedGradients.ZERO),
        [tape.gradient(whole, x), tape.gradient(x, x), len(tape.watched_variables())],
        [attempt(tape.watch, 1.0), attempt(tape.gradient, None, x)],
    ]


def sparse_gradients(tf):
    table = tf.Variable(data(4, 2))
    with tf.GradientTape(persistent=True) as tape:
        rows = tf.reduce_sum(tf.gather(table, [1, 3, 1]) ** 2)
        both = rows + tf.reduce_sum(table)
    grad = tape.gradient(rows, table)
    return [grad.indices, grad.values, tf.convert_to_tensor(tape.gradient(both, table))]


def jacobians(tf):
    x, w = tf.constant(data(2, 3)), tf.Variable(data(3, 2))
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            y = tf.tanh(x @ w)
            loss = tf.reduce_sum(y * y)
        slope = inner.gradient(loss, w)
    return [outer.jacobian(y, [x, w]), outer.batch_jacobian(y, x), outer.jacobian(slope[0], w)]


def custom_gradients(tf):
    w, x = tf.Variable(2.0), tf.constant([1.0, 3.0])

    @tf.custom_gradient
    def scaled(x):
        return x * w, lambda grad, variables: (grad * 10, [tf.reduce_sum(grad * x) + 100])

    def slopes():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = scaled(x) ** 2
        return tape.gradient(y, [x, w])

    return [slopes(), tf.function(slopes)()]


def _fit(tf, optimizer, sparse=False):
    w, b = tf.Variable(data(3, 2)), tf.Variable(0.5)
    for step in range(3):
        with tf.GradientTape() as tape:
            rows = tf.gather(w, [step, 0, 0]) if sparse else w
            loss = tf.reduce_sum((rows - b * 3) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, [w, b]), [w, b], strict=True))
    return [w, b]


def optimizers(tf):
    kinds = tf.keras.optimizers
    return [
        _fit(tf, optimizer)
        for optimizer in (
            kinds.SGD(kinds.schedules.ExponentialDecay(0.01, 2, 0.5), 0.9, nesterov=True),
            kinds.SGD(kinds.schedules.PiecewiseConstantDecay([0], [0.1, 0.01]), clipnorm=1.0),
            kinds.Adam(0.1, 0.5, 0.5, amsgrad=True, global_clipnorm=5.0),
            kinds.AdamW(0.1, 0.5, clipvalue=1.0),
            kinds.RMSprop(0.1),
            kinds.RMSprop(0.1, 0.5, 0.5, centered=True),
            kinds.Adagrad(0.1),
        )
    ]


def optimizers_on_rows(tf):
    kinds = tf.optimizers
    return [_fit(tf, x, sparse=True) for x in (kinds.SGD(), kinds.SGD(0.01, 0.9), kinds.Adam(0.1))]


def minimize_and_change_the_rate(tf):
    w, optimizer = tf.Variable(1.0, constraint=lambda w: tf.maximum(w, 0.3)), tf.optimizers.SGD(0.1)
    values = []
    for rate in (0.1, 0.2, 0.4):
        optimizer.learning_rate = rate
        optimizer.minimize(lambda: w * w, [w])
        values.append(w.numpy())
    return [values, attempt(optimizer.apply_gradients, [(None, w)])]


def version_1_optimizers(tf):
    train, results = tf.compat.v1.train, []
    for kind in (train.GradientDescentOptimizer, train.AdamOptimizer, train.RMSPropOptimizer):
        w, step = tf.Variable([1.0, 2.0]), tf.Variable(0, dtype=tf.int64)
        optimizer = kind(train.exponential_decay(0.1, step, 1, 0.5))
        for _ in range(2):
            optimizer.minimize(lambda: tf.reduce_sum(w * w), step)
        results += [w, step, attempt(optimizer.minimize, w * w)]
    return [results, _fit(tf, train.MomentumOptimizer(0.01, 0.9), sparse=True)]


def streams(tf):
    tf.random.set_seed(7)
    return [
        [tf.random.uniform([2], seed=1), tf.random.uniform([1, 3], seed=1)],
        [tf.random.uniform([2], seed=1, dtype=tf.float64), tf.random.normal([2], seed=1)],
        [tf.random.uniform([3], 0, 10, tf.int32), tf.random.truncated_normal([3])],
        [tf.random.shuffle(i32([1, 2, 3, 4]), seed=2) for _ in range(2)],
        [tf.random.uniform([20_000], seed=1)[-2:], tf.random.uniform([2], seed=1)],
        tf.nn.dropout(tf.ones([6]), 0.5),
    ]


def modules(tf):
    class DenseLayer(tf.Module):
        def __init__(self, inner=None):
            super().__init__()
            with self.name_scope:
                self.w, self.count = tf.Variable(1.0, name="w"), tf.Variable(0, False, name="n")
            self.inner = {"layers": [inner, inner]}

    model = DenseLayer(DenseLayer())
    names = [[v.name for v in vs] for vs in (model.variables, model.trainable_variables)]
    return [model.name, names, len(model.submodules)]
