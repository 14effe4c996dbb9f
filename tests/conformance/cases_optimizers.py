"""Optimizers on sparse gradients, their slots and hooks; the step, schedules and averages."""

import numpy as np
from kit import after, attempt, data, f32, run, start, tol


def _optimizers(tf):
    t = tf.train
    return [
        t.GradientDescentOptimizer(0.2),
        t.MomentumOptimizer(0.1, 0.8, use_nesterov=True),
        t.AdamOptimizer(0.1),
        t.RMSPropOptimizer(0.1, 0.7, 0.5, 0.1, centered=True),
        t.AdagradOptimizer(0.3, 0.5),
        t.AdadeltaOptimizer(1.0, 0.9, 1e-3),
        t.AdagradDAOptimizer(0.2, tf.constant(3, tf.int64), 0.1, 0.01, 0.1),
        t.FtrlOptimizer(0.5, -0.4, 0.2, 0.05, 0.1, l2_shrinkage_regularization_strength=0.1),
        t.ProximalGradientDescentOptimizer(0.2, 0.3, 0.1),
        t.ProximalAdagradOptimizer(0.2, 0.1, 0.3, 0.1),
    ]


def _names(variables):
    return [v.name for v in variables]


def _embed(tf, optimizer, dtype=np.float32):
    table, ids = tf.Variable(data(5, 2, dtype=dtype)), tf.placeholder(tf.int32, [None])
    op = optimizer.minimize(tf.reduce_sum(tf.square(tf.gather(table, ids) - 1)))
    sess = start(tf)
    for batch in ([0, 2, 2, 2], [1, 3], [3, 0, 3]):
        sess.run(op, {ids: batch})
    return sess.run([table, [optimizer.get_slot(table, n) for n in optimizer.get_slot_names()]])


def sparse_gradients_with_repeated_rows(tf):
    return [_embed(tf, optimizer) for optimizer in _optimizers(tf)]


def sparse_row_out_of_range(tf):
    table, ids = tf.Variable(data(3, 2)), tf.placeholder(tf.int32, [2])
    grad, t = tf.IndexedSlices(tf.ones([2, 2]), ids), tf.train
    optimizers = [t.GradientDescentOptimizer(1.0), t.AdagradOptimizer(1.0), t.AdamOptimizer()]
    ops = [optimizer.apply_gradients([(grad, table)]) for optimizer in optimizers]
    return [attempt(run, tf, op, {ids: [0, bad]}) for op in ops for bad in (3, -1)]


def slot_names(tf):
    with tf.variable_scope("layer"):
        w = tf.get_variable("w", [2])
    optimizers = _optimizers(tf)
    ops = [optimizer.minimize(tf.reduce_sum(w * w)) for optimizer in optimizers]
    with tf.variable_scope("train"), tf.name_scope("inner"):
        ops.append(tf.train.AdamOptimizer().minimize(w[0], tf.train.get_or_create_global_step()))
    slots = [[each.get_slot_names(), _names(each.variables())] for each in optimizers]
    return [
        _names(tf.global_variables()),
        slots,
        _names(ops),
        _names(tf.get_collection("train_op")),
    ]


def two_optimizers_both_step(tf):
    w, x = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2])
    rates = (0.5, 0.25)
    ops = [tf.train.GradientDescentOptimizer(r, True).apply_gradients([(x, w)]) for r in rates]
    return after(tf, ops, 2, w, {x: [1, -1]})


@tol(1e-6)
def mixed_dtypes_constraint_and_grad_loss(tf):
    a = tf.Variable(data(3), constraint=lambda v: tf.maximum(v, 0.0))
    b = tf.Variable(data(3, dtype=np.float64))
    loss = tf.square(tf.cast(a, tf.float64) - b + 1)
    op = tf.train.AdamOptimizer(lambda: 0.25).minimize(loss, grad_loss=tf.constant(np.arange(3.0)))
    return after(tf, op, 3, [a, b])


def subclass_with_hooks(tf):
    class SignOfMomentum(tf.train.Optimizer):
        def _create_slots(self, var_list):
            for v in var_list:
                self._zeros_slot(v, "m", self._name)

        def _prepare(self):
            self._rate = tf.constant(0.1)

        def _apply_dense(self, grad, var):
            m = self.get_slot(var, "m")
            return tf.assign_sub(var, self._rate * tf.sign(m.assign(0.5 * m + grad)))

        def _apply_sparse(self, grad, var):
            return tf.scatter_sub(var, grad.indices, self._rate * tf.square(grad.values))

    w = tf.Variable(data(3), name="w")
    op = SignOfMomentum(False, "Sign").minimize(tf.reduce_sum(w * w))
    dense = after(tf, op, 3, tf.global_variables())
    return [dense, _embed(tf, SignOfMomentum(False, "Sign")), _names(tf.global_variables())]


def bad_arguments(tf):
    t, sgd = tf.train, tf.train.GradientDescentOptimizer(0.1)
    nothing_to_train = attempt(sgd.minimize, tf.constant(1.0))
    w, fed = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32)
    return [
        nothing_to_train,
        attempt(sgd.minimize, tf.constant(1)),
        attempt(sgd.apply_gradients, []),
        attempt(sgd.apply_gradients, [(None, w)]),
        attempt(sgd.apply_gradients, [(tf.ones([1]), w)]),
        attempt(sgd.apply_gradients, [(tf.ones([2], tf.float64), w)]),
        attempt(run, tf, sgd.apply_gradients([(fed, w)]), {fed: [1.0]}),
        attempt(t.GradientDescentOptimizer([0.1, 0.2]).minimize, w[0]),
        attempt(t.AdagradOptimizer, 0.1, 0.0),
        attempt(t.FtrlOptimizer, 0.1, 0.5),
    ]


def global_step(tf):
    t = tf.train
    before = t.get_global_step()
    with tf.name_scope("ignored"):
        step = t.create_global_step()
    sess = start(tf)
    sess.run(step.assign_add(3))
    found = [t.get_global_step() is step, t.get_or_create_global_step() is step]
    return [before, repr(step), found, attempt(t.create_global_step), t.global_step(sess, step)]


def more_schedules(tf):
    step, sess, t = tf.placeholder(tf.int64, []), tf.Session(), tf.train
    rates = [
        t.natural_exp_decay(1.0, step, 4, 0.5, staircase=True),
        t.polynomial_decay(1.0, step, 8, 0.1, 0.5, cycle=True),
        t.piecewise_constant(step, [3, 8], [1.0, 0.5, 0.1]),
        t.cosine_decay_restarts(1.0, step, 5, 2.0, 0.5, 0.1),
        t.cosine_decay_restarts(1.0, step, 4, 1.0),
        t.linear_cosine_decay(1.0, step, 10, 1.5, 0.1),
        t.noisy_linear_cosine_decay(1.0, step, 10, initial_variance=0.0),
    ]
    errors = [
        attempt(t.piecewise_constant, step, [3], [1.0]),
        attempt(t.piecewise_constant, step, [3.0], [1.0, 2.0]),
        attempt(t.piecewise_constant, step, [3], [1.0, 2]),
    ]
    return [f32([sess.run(rates, {step: s}) for s in (0, 3, 8, 9, 21)]), errors]


def averages_of_tensors(tf):
    x, w = tf.placeholder(tf.float32, [2], name="x"), tf.Variable([1.0, 2.0], name="w")
    averagers = [tf.train.ExponentialMovingAverage(0.8, zero_debias=z) for z in (False, True)]
    with tf.control_dependencies([w.assign_add(x)]):
        ops = [ema.apply([x, w]) for ema in averagers]
    restored = {name: v.name for name, v in averagers[0].variables_to_restore().items()}
    averages = [ema.average(each) for ema in averagers for each in (x, w)]
    return [after(tf, ops, 3, averages, {x: [1, -3]}), _names(tf.global_variables()), restored]
