"""Variables, partial updates, feeds and fetches, and runs that pass through the host."""

import collections

import numpy as np
from kit import after, attempt, data, dims, f32, i32, repeat, run, start


def variable_arguments_refused(tf):
    unknown = tf.placeholder(tf.float32, [None])
    return [
        attempt(tf.Variable),
        attempt(tf.Variable, unknown),
        attempt(tf.Variable, 1.5, dtype=tf.int32),
        attempt(tf.Variable, 1, collections="k"),
        attempt(tf.assign, tf.Variable(1), 1.5),
        attempt(tf.assign_add, tf.Variable([1, 2]), 1),
    ]


def variable_changes_shape(tf):
    x = tf.placeholder(tf.float32, [None])
    v = tf.Variable(x, validate_shape=False)
    grow = tf.assign(v, tf.concat([v, x], 0), validate_shape=False)
    total, sess = tf.reduce_sum(v * x[0]), tf.Session()
    sess.run(v.initializer, {x: [1, 2]})
    seen = [sess.run(each, {x: [3]}) for each in (total, grow, total, grow, total)]
    return [dims(v), seen, attempt(sess.run, tf.assign(v, x), {x: [1]}), sess.run(v)]


def variable_loads_and_reports(tf):
    a, b = tf.Variable([1, 2], name="a"), tf.Variable(lambda: tf.ones([2]), name="b")
    report, sess = tf.report_uninitialized_variables(), tf.Session()
    before = [sess.run(report), attempt(sess.run, tf.assert_variables_initialized())]
    a.load([5, 6], sess)
    return [before, sess.run(report), a.eval(sess), b.initial_value.name]


def variables_of_text_and_flags(tf):
    text, flag = tf.Variable(["a", "b"]), tf.Variable(False)
    step = [tf.scatter_update(text, [1], ["c"]), flag.assign(~flag)]
    return after(tf, step, 3, [text, flag])


def initial_values_chain(tf):
    a = tf.Variable(tf.random_uniform([2], seed=1))
    b = tf.Variable(a.initialized_value() * 2)
    return run(tf, [a, b])


def scatters(tf):
    rows, updates = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None, 2])
    names = "update add sub mul div min max".split()
    results = [getattr(tf, "scatter_" + n)(tf.Variable(data(4, 2)), rows, updates) for n in names]
    return [run(tf, results, {rows: r, updates: data(len(r), 2)}) for r in ([3, 0, 3], [])]


def scatter_a_scalar_and_by_coordinates(tf):
    where = tf.placeholder(tf.int32, [2, 2])

    def fresh():
        return tf.Variable(i32(np.arange(6).reshape(3, 2)))

    results = [
        tf.scatter_add(fresh(), where, 10),
        tf.scatter_div(fresh(), where[0], -2),
        tf.scatter_nd_update(fresh(), where, [7, 8]),
        tf.scatter_nd_add(fresh(), where[:, :1], [[1, 2], [3, 4]]),
        tf.scatter_nd_sub(fresh(), where, [7, 8]),
    ]
    return run(tf, results, {where: [[2, 1], [0, 1]]})


def scatter_out_of_range(tf):
    v, rows = tf.Variable([1.0, 2.0]), tf.placeholder(tf.int32)
    by_row, by_place = tf.scatter_add(v, rows, 1.0), tf.scatter_nd_add(v, rows, [1.0])
    sess = start(tf)
    failures = [attempt(sess.run, by_row, {rows: r}) for r in ([2], [-1])]
    return [failures, attempt(sess.run, by_place, {rows: [[5]]}), sess.run(v)]


def sliced_assignment(tf):
    v, i = tf.Variable(np.zeros([3, 4], np.int32)), tf.placeholder(tf.int32, [])
    steps = [v[i].assign([1, 2, 3, 4]), v[::-2, 1:3].assign([[5, 6], [7, 8]])]
    steps += [tf.assign(v[0, -1], 9), v[..., None, 0].assign([[1], [1], [1]])]
    sess = start(tf)
    return [sess.run(step, {i: 1}) for step in steps] + [attempt(sess.run, steps[0], {i: 3})]


def counts_up_to_a_limit(tf):
    v = tf.Variable(1)
    step, sess = v.count_up_to(3), start(tf)
    return [attempt(sess.run, step) for _ in range(3)] + [sess.run(v)]


def chained_assignments(tf):
    v = tf.Variable(1)
    return repeat(tf, tf.assign_add(tf.assign_sub(v, 10), 3) * 2, 2)


def gradient_sees_the_value_read_after_a_write(tf):
    v, x = tf.Variable(2.0, use_resource=True), tf.placeholder(tf.float32, [])
    with tf.control_dependencies([v.assign(5.0)]):
        y = x * v
    return run(tf, [y, tf.gradients(y, [x, v])], {x: 3})


def shape_comes_from_a_variable(tf):
    n = tf.Variable(1)
    ones, sess = tf.ones([n.assign_add(1)]) * 2, start(tf)
    return [sess.run([ones, tf.range(tf.reduce_sum(ones))]) for _ in range(3)] + [sess.run(n)]


def update_depends_on_a_host_op(tf):
    v, x = tf.Variable(f32([[2, 0], [1, 4]])), tf.placeholder(tf.float32, [2, 2])
    step = v.assign(tf.matrix_inverse(v.assign_add(x)) * 2)
    return after(tf, step, 2, v, {x: np.eye(2)})


def feeds_of_tuples_and_slices(tf):
    State = collections.namedtuple("State", "c h")
    a, b, c = (tf.placeholder(tf.int32, []) for _ in range(3))
    size = tf.placeholder(tf.int32, [1])
    rows = tf.IndexedSlices(tf.placeholder(tf.float32), tf.placeholder(tf.int32), size)
    sess = tf.Session()
    value = sess.run(-rows, {rows: ([1, 2], [2, 2], [3])})
    return [
        sess.run(a * 100 + b * 10 + c, {(a, State(b, c)): [1, (2, 3)]}),
        attempt(sess.run, a, {(a, b): [1]}),
        list(value),
        sess.run(tf.convert_to_tensor(rows), {rows: value}),
    ]


def feeds_refused(tf):
    i, sess = tf.placeholder(tf.int32), tf.Session()
    return [attempt(sess.run, i + 1, feed) for feed in ({i: None}, {i.op: 1}, {i: [[1], []]})]


def fetches_keep_their_containers(tf):
    x, sess = tf.placeholder(tf.int32, []), tf.Session()
    y = x + 1
    Pair = collections.namedtuple("Pair", "left right")
    containers = [[y, y], (y, y), Pair(y, y), collections.OrderedDict(b=y, a=y), {1: y, "k": y}]
    return [type(sess.run(each, {x: 1})).__name__ for each in containers * 2]


def placeholder_as_a_control_input(tf):
    x = tf.placeholder(tf.float32, [])
    with tf.control_dependencies([x]):
        y = tf.constant(1) + 1
    sess = tf.Session()
    return [sess.run(y, {x: 1}), attempt(sess.run, y)]


def one_output_of_several_is_fed(tf):
    x = tf.placeholder(tf.float32, [2])
    a, b = tf.unstack(x)
    return run(tf, a * 10 + b, {x: [1, 2], a: 5})


def callables(tf):
    x, sess = tf.placeholder(tf.float32, []), tf.Session()
    call = sess.make_callable({"y": x * 2}, [x])
    return [call(1), call(2), sess.make_callable(tf.constant(3))(), attempt(sess.make_callable, 4)]


def shapes_are_ensured(tf):
    x, sess = tf.placeholder(tf.float32), tf.Session()
    y = tf.ensure_shape(x, [None, 2]) + 1
    return [dims(y)] + [attempt(sess.run, y, {x: v}) for v in ([[1, 2]], [1, 2], [[1]])]
