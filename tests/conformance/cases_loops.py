"""while_loop, the loops over rows, and TensorArray, with their gradients and their errors."""

import collections

import numpy as np
from kit import after, attempt, data, dims, f32, fed, grads, i32, repeat, run, start

Pair = collections.namedtuple("Pair", "left right")


def while_results_keep_their_structure(tf):
    def body(*values):
        stepped = tf.nest.map_structure(lambda x: x + 1, values)
        return stepped if len(values) > 1 else stepped[0]

    def count(start, **options):
        result = tf.while_loop(lambda i, *_: i < 3, body, start, **options)
        return [type(result).__name__ in ("list", "tuple"), run(tf, tf.nest.flatten(result))]

    return [
        count([0]),
        count([0], return_same_structure=True),
        count([0], maximum_iterations=2),
        count((0, 5), maximum_iterations=0),
        count([1, Pair(1.0, {"b": 2, "a": 3})], parallel_iterations=1, swap_memory=True),
    ]


def while_refuses_bad_bodies(tf):
    def loop(body, start=(0, 1.0), cond=lambda i, x: i < 3, **options):
        return attempt(lambda: run(tf, tf.while_loop(cond, body, start, **options)))

    return [
        loop(lambda i, x: (i + 1,)),
        loop(lambda i, x: (i + 1, tf.stack([x, x]))),
        loop(None),
        loop(lambda: (), start=()),
        loop(lambda i, x: (i + 1, x), parallel_iterations=0),
        loop(lambda i, x: (i + 1, x), maximum_iterations=[1, 2]),
        loop(lambda i, x: (i + 1, x + tf.Variable(x))),
    ]


def body_cannot_be_fetched(tf):
    inner = []
    tf.while_loop(lambda i: i < 3, lambda i: inner.append(i + 1) or inner[0], [0])
    return attempt(run, tf, inner[0])


def unneeded_loop_variables_are_not_computed(tf):
    unfed, v = tf.placeholder(tf.float32, []), tf.Variable(0)
    i, x, _ = tf.while_loop(
        lambda i, *_: i < 3, lambda i, x, n: (i + 1, x + unfed, n + v.assign_add(1)), (0, 0.0, 0)
    )
    return [after(tf, i, 1, [i, v]), attempt(run, tf, x)]


def errors_count_only_on_a_trip(tf):
    n, x = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [None])
    sess = tf.Session()
    picks = tf.while_loop(lambda i, s: i < n, lambda i, s: (i + 1, s + tf.gather(x, i)), (0, 0.0))
    clash = tf.while_loop(
        lambda i, s: i < n, lambda i, s: (i + 1, s + tf.reduce_sum(x + [1.0, 2.0])), (0, 0.0)
    )
    return [
        attempt(sess.run, y[1], {n: count, x: data(size)})
        for y in (picks, clash)
        for count, size in [(0, 3), (4, 3), (2, 2)]
    ]


def loop_in_a_branch_not_taken_does_not_run(tf):
    def climb(x):
        return tf.while_loop(lambda y: y < 10, lambda y: y * 2, [x])

    return [
        grads(tf, lambda x: tf.cond(x > 0, lambda: climb(x), lambda: -x), f32(v)) for v in (-1, 1)
    ]


def gradient_through_a_computed_trip_count(tf):
    def grow(x):
        return tf.while_loop(lambda y: tf.reduce_sum(y) < 50, lambda y: y + 0.1 * tf.sqrt(y), [x])

    return [grads(tf, grow, f32(x), dynamic=True) for x in ([1, 2], [60, 1])]


def gradient_of_nested_loops_and_conds(tf):
    def outer(i, x, w):
        def inner(j, y):
            return j + 1, tf.cond(y[0] > y[1], lambda: tf.sin(y * w), lambda: y[::-1] * w + 0.3)

        return i + 1, tf.while_loop(lambda j, _: j < i, inner, (0, x))[1] + x, w

    return grads(
        tf,
        lambda x, w: tf.while_loop(lambda i, *_: i < 4, outer, (0, x, w))[1],
        data(2),
        f32([1, 2]),
    )


def gradient_of_a_growing_shape(tf):
    def build(x):
        body = lambda y: tf.concat([tf.sin(y), x * tf.reduce_sum(y)], 0)  # noqa: E731
        return tf.while_loop(lambda y: tf.size(y) < 7, body, [x], [tf.TensorShape([None])])

    return grads(tf, build, data(2))


def gradient_of_reads_by_the_counter(tf):
    def build(x):
        def body(t, s):
            picked = tf.cond(s[0] > 0, lambda: x[:, t], lambda: tf.gather(x, t, axis=1) * x[0, t])
            return t + 1, tf.tanh(s + picked)

        return tf.while_loop(lambda t, _: t < tf.shape(x)[1], body, (0, tf.zeros([2])))[1]

    return grads(tf, build, data(2, 5))


def gradient_of_a_lookup_stays_sparse(tf):
    table, ids = tf.Variable(data(6, 2)), tf.constant([[1, 4], [4, 2], [5, 1]])
    total = tf.foldl(lambda s, row: tf.tanh(s + tf.gather(table, row)), ids, tf.zeros([2, 2]))
    (grad,) = tf.gradients(total, table)
    return [isinstance(grad, tf.IndexedSlices), run(tf, tf.convert_to_tensor(grad))]


def gradients_that_do_not_exist(tf):
    x, w, unused = tf.constant(2.0), tf.constant(3.0), tf.constant(4.0)
    body = lambda i, a, b: (i + 1, a * w, b * unused)  # noqa: E731
    results = [
        tf.while_loop(lambda i, *_: i < 2, body, (0, x, x), back_prop=flag)[1]
        for flag in (True, False)
    ]
    return [[g is None for g in tf.gradients(y, [x, w, unused])] for y in results]


def gradient_inside_a_body(tf):
    def descend(i, x):
        return i + 1, x - 0.1 * tf.gradients(tf.reduce_sum(tf.sin(x) * x), x)[0]

    return grads(tf, lambda x: tf.while_loop(lambda i, _: i < 5, descend, (0, x))[1], data(3))


def optimizer_inside_a_body(tf):
    w = tf.Variable([1.0, -2.0], use_resource=True)
    optimizer = tf.train.GradientDescentOptimizer(0.1)

    def body(i):
        with tf.control_dependencies([optimizer.minimize(tf.reduce_sum(w * w))]):
            return i + 1

    return after(tf, tf.while_loop(lambda i: i < 4, body, [0], parallel_iterations=1), 2, w)


def each_trip_draws_new_numbers(tf):
    draws = tf.map_fn(
        lambda x: x + tf.random_uniform([2], seed=7), tf.zeros([3, 2]), parallel_iterations=1
    )
    return repeat(tf, draws, 2)


def gradient_sees_the_same_draws(tf):
    x = tf.ones([40])
    y = tf.while_loop(
        lambda i, y: i < 2,
        lambda i, y: (i + 1, tf.nn.dropout(y, 0.5)),
        (0, x),
        parallel_iterations=1,
    )[1]
    return np.array_equal(*run(tf, [y, tf.gradients(y, x)[0]]))


def python_inside_a_loop(tf):
    seen = []

    def body(i, x):
        doubled = tf.py_func(lambda n: seen.append(int(n)) or np.float32(2 * n), [i], tf.float32)
        return i + 1, tf.sin(x) * tf.reshape(doubled, []) + x

    build = lambda x: tf.while_loop(lambda i, _: i < 3, body, (0, x), parallel_iterations=1)[1]  # noqa: E731
    return [grads(tf, build, data(2)), seen]


def strings_inside_a_loop(tf):
    words = np.array([b"a", b"bc", b""], object)
    return fed(tf, lambda x: [tf.map_fn(lambda s: s + "!", x), tf.scan(tf.add, x)], words)


def scan_over_nests(tf):
    def build(x, y):
        step = lambda s, e: Pair(s.left * e["x"] + e["y"], s.right + s.left)  # noqa: E731
        first = Pair(tf.ones([2]), tf.zeros([2]))
        return tf.stack(tf.scan(step, {"x": x, "y": y}, first, reverse=True))

    return grads(tf, build, data(3, 2), data(3))


def static_shapes(tf):
    x, y = tf.placeholder(tf.float32, [4, None, 2]), tf.placeholder(tf.float32, [None, 3])
    results = tf.map_fn(tf.sin, x), tf.scan(tf.add, x), tf.foldr(tf.add, x), tf.scan(tf.add, y)
    return [dims(result) for result in results]


def rows_of_any_number(tf):
    x, sess = tf.placeholder(tf.float32, [None, 2]), tf.Session()
    ys = [
        tf.map_fn(tf.square, x),
        tf.scan(tf.add, x, tf.ones([2])),
        tf.foldr(tf.multiply, x, x[:1]),
    ]
    ys += tf.gradients(ys[:2], x)
    return [sess.run(ys, {x: data(n, 2)}) for n in (3, 1, 2)] + [sess.run(ys[:2], {x: data(0, 2)})]


def map_fn_errors(tf):
    x = tf.constant([1, 2, 3])
    return [
        attempt(lambda: run(tf, tf.map_fn(tf.range, x))),
        attempt(lambda: tf.map_fn(tf.sin, tf.constant(1.0))),
        attempt(lambda: tf.map_fn(lambda e: (e, e), x)),
        attempt(fed, tf, lambda y: tf.scan(tf.add, y), data(0), dynamic=True),
    ]


def map_fn_gradient_with_ragged_insides(tf):
    def build(x, n):
        return tf.map_fn(lambda e: tf.reduce_sum(tf.sin(e[0][: e[1]]) ** 2), (x, n), tf.float32)

    return grads(tf, build, data(3, 4), i32([4, 0, 2]))


def array_methods(tf):
    def build(x):
        array = tf.TensorArray(tf.float32, 4, clear_after_read=False)
        array = array.scatter([2, 0], x).write(3, x[0] * x[1]).identity()
        pieces = [
            array.stack(),
            array.gather([3, 2]),
            [array.read(0)],
            tf.reshape(array.concat(), [4, 2]),
        ]
        return tf.concat(pieces, 0) * tf.cast(array.size(), tf.float32)

    return grads(tf, build, data(2, 2))


def array_of_ragged_elements(tf):
    def build(x, lengths):
        array = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False)
        array = array.split(x, lengths)
        again = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        again = tf.while_loop(
            lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, array.read(2 - i) ** 2)), (0, again)
        )[1]
        return tf.concat([again.concat(), array.read(1)], 0)

    return grads(tf, build, data(5, 2), i32([1, 3, 1]))


def array_errors(tf):
    def array(**options):
        return tf.TensorArray(tf.float32, 2, **options)

    x = tf.placeholder_with_default([1.0, 2.0], None)
    return [
        attempt(lambda: run(tf, build()))
        for build in (
            lambda: array().write(2, 1.0).stack(),
            lambda: array().write(-1, 1.0).stack(),
            lambda: array().write(0, 1.0).write(0, 2.0).stack(),
            lambda: array().write(0, 1.0).read(2),
            lambda: array().read(0),
            lambda: array(element_shape=[2]).read(1),
            lambda: array().write(0, [1.0]).write(1, [1.0, 2.0]).stack(),
            lambda: array().write(0, x).write(1, x[:1]).stack(),
            lambda: array(infer_shape=False).write(0, x).write(1, x[:1]).stack(),
            lambda: array(infer_shape=False).split(x, [1, 2]).concat(),
            lambda: array(dynamic_size=True).write(3, 1.0).stack(),
            lambda: tf.TensorArray(tf.float32),
        )
    ]


def array_read_back_in_its_loop(tf):
    def build(x):
        array = tf.TensorArray(tf.float32, 6, clear_after_read=False).unstack(x)
        body = lambda i, a: (i + 1, a.write(i, a.read(i - 1) * tf.cos(a.read(i - 2))))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 6, body, (2, array))[1].stack()

    return grads(tf, build, data(2, 3))


def array_grows_in_a_branch(tf):
    def body(n, x, kept):
        append = lambda: kept.write(kept.size(), x)  # noqa: E731
        is_even = tf.equal(n % 2, 0)
        n = tf.where(is_even, n // 2, 3 * n + 1)
        return n, x * 0.99 + 0.01, tf.cond(is_even, lambda: kept, append)

    n, x = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [])
    kept = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
    odd = tf.while_loop(lambda n, *_: n > 1, body, (n, x, kept))[2].stack()
    with start(tf) as sess:
        return [sess.run(odd, {n: first, x: 0.5}) for first in (6, 27, 1, 3)]
