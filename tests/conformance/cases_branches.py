"""cond and case: effects, shapes, nesting and gradients. Gradients of one's own."""

import numpy as np
from kit import after, attempt, data, f32, fed, grads, run, start


def structures(tf):
    def build(x):
        return [
            tf.cond(x > 0, lambda: {"a": x, "b": (1, [x])}, lambda: {"a": -x, "b": (2, [x * 3])}),
            tf.cond(x > 0, lambda: [x], lambda: [-x]),
            tf.cond(x > 0, lambda: [x], lambda: [-x], strict=True),
            tf.cond(x > 0, tf.no_op, tf.no_op),
            tf.cond(x > 0, lambda: "yes", lambda: "no"),
        ]

    return [fed(tf, build, f32(v)) for v in (2, -2)]


def refused(tf):
    p = tf.placeholder(tf.bool, [])
    inner = []
    tf.cond(p, lambda: inner.append(tf.constant(1) + 1) or 1, lambda: 2)
    return [
        attempt(tf.cond, True, lambda: 1, lambda: 2),
        attempt(tf.cond, p, 1, 2),
        attempt(tf.cond, p, lambda: 1, lambda: 2.0),
        attempt(tf.cond, p, lambda: (1, 2), lambda: (1, 2, 3)),
        attempt(tf.cond, p, lambda: None, lambda: 1),
        attempt(tf.cond, tf.constant([True, False]), lambda: 1, lambda: 2),
        attempt(run, tf, inner[0], {p: True}),
    ]


def effects_under_a_computed_predicate(tf):
    n, evens, odds = tf.Variable(0), tf.Variable(0), tf.Variable([0.0, 0.0])

    def on_even():
        return tf.cond(now > 3, lambda: evens.assign_add(now).op, tf.no_op)

    now = n.assign_add(1)
    step = tf.cond(tf.equal(now % 2, 0), on_even, lambda: tf.group(odds.assign_add([1, 2])))
    return after(tf, step, 7, [n, evens, odds])


def shapes_differ_under_a_computed_predicate(tf):
    x, sess = tf.placeholder(tf.float32, [None]), tf.Session()
    y = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.concat([x, x * x], 0), lambda: x[:1])
    slope = tf.gradients(y * y, x)
    return [sess.run([y, slope], {x: v}) for v in ([1, 2], [-1, -2], [1, 2, 3])]


def untaken_branch_does_not_fit(tf):
    x, sess = tf.placeholder(tf.float32, [None]), tf.Session()
    y = tf.cond(x[0] > 0, lambda: tf.reduce_sum(tf.reshape(x, [2, 2])), lambda: x[0])
    return [attempt(sess.run, y, {x: v}) for v in ([-1, 2, 3], [1, 2, 3], [1, 2, 3, 4])]


def host_op_in_a_branch(tf):
    x, sess = tf.placeholder(tf.float32, [2, 2]), tf.Session()
    y = tf.cond(x[0, 0] > 0, lambda: tf.matrix_inverse(x * 2) + 1, lambda: x * 3)
    fetches = [y, tf.gradients(y * y, x)]
    return [sess.run(fetches, {x: v}) for v in (np.zeros([2, 2]), [[1, 2], [3, 5]])]


def assertion_in_a_branch(tf):
    x, sess = tf.placeholder(tf.float32, []), tf.Session()

    def checked():
        with tf.control_dependencies([tf.Assert(x > 5, ["too small", x])]):
            return tf.identity(x)

    y = tf.cond(x > 0, checked, lambda: -x)
    return [attempt(sess.run, y, {x: v}) for v in (-1, 1, 6)]


def variable_made_in_a_branch(tf):
    def scaled():
        return tf.Variable(lambda: tf.constant(3.0)) * x

    x = tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, scaled, lambda: x)
    fetches, sess = [y, tf.gradients(y, tf.trainable_variables())], start(tf)
    return [sess.run(fetches, {x: v}) for v in (2, -2)]


def random_draws_in_a_branch(tf):
    x, sess = tf.placeholder(tf.float32, [3]), tf.Session()
    y = tf.cond(x[0] > 0, lambda: x * tf.random_uniform([3], seed=4), lambda: x)
    fetches = [y, tf.gradients(y, x)]
    return [sess.run(fetches, {x: [v, 1, 1]}) for v in (1, -1, 1)]


def nested_gradients_to_third_order(tf):
    def build(x):
        def positive():
            return tf.cond(x > 1, lambda: x * x * x * x, lambda: tf.sqrt(x))

        out = [tf.cond(x > 0, positive, lambda: tf.exp(x)) * x]
        for _ in range(3):
            out += tf.gradients(out[-1], x)
        return out

    return [fed(tf, build, np.float64(v)) for v in (2, 0.25, -1)]


def costly_branches(tf):
    def build(x, w, s):
        def deep():
            h = tf.tanh(x @ w)
            return tf.cond(s > 1, lambda: tf.tanh(h @ w), lambda: h * 2)

        return tf.reduce_sum(tf.cond(s > 0, deep, lambda: tf.sigmoid(x @ w)), 0)[:3]

    results = [grads(tf, lambda x, w, s: build(x, w, s) * s, data(40, 24), data(24, 24) / 4, f32(s))
               for s in (2, 0.5, -1)]  # fmt: skip
    return [[y, dx[0, :3], dw[0, :3], ds] for y, dx, dw, ds in results]


def training_inside_a_branch(tf):
    w, x = tf.Variable([1.0, -2.0]), tf.placeholder(tf.float32, [])
    loss = tf.reduce_sum(tf.square(w * x))
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    step, sess = tf.cond(loss > 2, lambda: optimizer.minimize(loss), tf.no_op), start(tf)
    return [[sess.run(step, {x: 1}), sess.run(w)][1] for _ in range(5)]


def sparse_gradient_leaves_a_branch(tf):
    table, x = tf.Variable(data(3, 2)), tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: tf.reduce_sum(tf.gather(table, [2, 2]) * x), lambda: x)
    slope = tf.convert_to_tensor(tf.gradients(y, table)[0])
    return [run(tf, slope, {x: v}) for v in (2, -2)]


def exclusive_case(tf):
    x, sess = tf.placeholder(tf.int32, []), tf.Session()
    y = tf.case([(x > 0, lambda: 1), (x > 5, lambda: 2), (x < -5, lambda: 3)], exclusive=True)
    return [attempt(sess.run, y, {x: v}) for v in (1, -9, 9, 0)]


def overridden_gradient(tf):
    @tf.RegisterGradient(name := f"Doubled{id(tf.get_default_graph())}")
    def doubled(op, grad):
        return grad * 2 + op.inputs[0]

    def build(x):
        with x.graph.gradient_override_map({"Identity": name, "Sign": "Identity"}):
            return tf.identity(x) + tf.sign(x)

    return grads(tf, build, f32([1, -3]))


def custom_gradient_with_a_variable(tf):
    w = tf.Variable(3.0, use_resource=True)

    @tf.custom_gradient
    def scaled(x):
        def gradient(grad, variables=None):
            return grad * 10, [tf.reduce_sum(grad) * 100 for _ in variables]

        return x * w, gradient

    return fed(tf, lambda x: [scaled(x), tf.gradients(scaled(x), [x, w])], f32([1, 2]))


def hessian_of_a_matrix(tf):
    return fed(tf, lambda x: tf.hessians(tf.reduce_sum(tf.exp(x @ x)), x), data(2, 2))


def gradient_arguments_refused(tf):
    x = tf.constant([1.0, 2.0])
    return [
        attempt(tf.gradients, [x, x], x, grad_ys=[x]),
        attempt(tf.gradients, x * 2, x, grad_ys=tf.constant([1, 2])),
        attempt(tf.gradients, tf.complex(x, x), x),
        attempt(tf.gradients, x, x, unconnected_gradients="one"),
        tf.gradients(tf.constant(1) * 2, x),
    ]


def switch_case_by_index(tf):
    index, x = tf.placeholder(tf.int32, []), tf.placeholder_with_default(3.0, [])
    functions = [lambda: x * x, lambda: -x]
    chosen = [
        tf.switch_case(index, functions),
        tf.switch_case(index, {1: functions[0], 0: functions[1]}, default=lambda: x + 1),
    ]
    fetches, sess = [chosen, tf.gradients(chosen, x)], tf.Session()
    refused = [(0, functions), (x, functions), (index, []), (index, {1: functions[0]})]
    return [
        [sess.run(fetches, {index: n}) for n in (-1, 0, 1, 2)],
        [attempt(tf.switch_case, *arguments) for arguments in refused],
    ]
