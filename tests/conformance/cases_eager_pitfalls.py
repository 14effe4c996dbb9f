"""Where eager programs go wrong quietly. Here tf is compat.v2, in eager mode."""

import collections
import dataclasses

import numpy as np
from kit import attempt, data, f32

EAGER = True

Pair = collections.namedtuple("Pair", ["left", "right"])


def symbolic_tensors_have_no_items_and_no_truth(tf):
    x, v = tf.constant([1, 2]), tf.Variable([True])
    uses = [lambda x: [*x], lambda x: not x, tf.add_n, lambda x: [*v], lambda x: not v]
    traced = [attempt(tf.function(use, autograph=False), x) for use in uses]
    with tf.Graph().as_default():
        return [traced, [attempt(use, tf.range(4)) for use in uses[:3]]]


def all_spellings_of_a_call_share_a_trace(tf):
    default = f32([1, 2])

    @tf.function
    def scaled(x, y=default, *, z=1):
        return x * y * z

    x = tf.constant(2.0)
    results = [scaled(x), scaled(x=x), scaled(x, default), scaled(z=1, y=default, x=x)]
    default[0] = 7
    return [results, scaled(x), scaled.experimental_get_tracing_count()]


def unhashable_arguments_are_refused(tf):
    box = dataclasses.make_dataclass("Box", ["x"])(tf.constant(1.0))
    return [attempt(tf.function(lambda box: box.x), box), attempt(tf.function(len), {1})]


def lambdas_are_converted(tf):
    one = tf.constant(1.0)
    pick = tf.function(lambda named, pair: [pair.right, {"z": named["x"] * 2}])
    shifts = [tf.function(lambda x, n=n: x + n if x > 0 else x) for n in (1, 2)]
    return [pick({"x": one}, Pair(one, -one)), [shift(one) for shift in shifts], shifts[0](-one)]


def tensors_cannot_leave_a_loop_in_a_list(tf):
    @tf.function
    def collect():
        items = []
        for i in tf.range(3):
            items.append(i + 1)
        return items

    return attempt(collect)


def an_update_gives_the_variable(tf):
    v = tf.Variable([1.0, 2.0])
    results = [tf.compat.v1.assign_add(v, [1, 1]), v.scatter_nd_add([[0]], [1.0])]
    v.assign([0, 5])

    def add_in_place(x):
        x += 1

    return [[result.numpy() for result in results], attempt(add_in_place, v)]


def scatters_fold_repeated_rows(tf):
    results = []
    for dtype in (np.float16, np.float32, np.int32):
        rows = tf.IndexedSlices(np.arange(1, 9, dtype=dtype).reshape(2, 2, 2), [[2, 0], [2, 2]])
        for method in ("update", "add", "mul", "div", "max"):
            v = tf.Variable(np.full((4, 2), 6, dtype))
            results.append(getattr(v, f"scatter_{method}")(rows).numpy())
    v = tf.Variable(data(3, 4))
    v[::-2, 1:3].assign(tf.zeros([2, 2]))
    v[1:1].assign(tf.zeros([0, 4]))
    return [results, attempt(v.scatter_nd_add, [[3, 0]], [1.0]), v.numpy()]


def py_functions(tf):
    seen = []

    def power(x, n):
        return x ** float(n), x + 1

    def slope(x):
        tf.py_function(lambda x: seen.append(x.numpy()), [x], [])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, z = tf.py_function(power, [x, 3.0], [tf.float32, tf.float32])
        return y, z, tape.gradient(y, x)

    x = tf.constant(2.0)
    return [slope(x), tf.function(slope)(x), seen]
