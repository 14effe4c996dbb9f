"""tf.function and AutoGraph. Here tf is compat.v2, in eager mode."""

import collections
from pathlib import Path

import numpy as np
from kit import attempt, data, f32

EAGER = True

Pair = collections.namedtuple("Pair", ["left", "right"])


def structures_and_python_arguments(tf):
    @tf.function
    def combine(pair, *rest, scale=1, **named):
        return {"pair": Pair(pair.right * scale, None), "rest": (named["z"] + rest[0][0], 2.5)}

    x, y = tf.constant(1.0), tf.constant([2.0])
    results = [combine(Pair(x, y), [y], z=x, scale=scale) for scale in (2, 3, 2)]
    return [results, combine.experimental_get_tracing_count()]


def variables_as_arguments(tf):
    bump = tf.function(lambda v, by: v.assign_add(by))
    a, b = tf.Variable(1), tf.Variable(10)
    return [bump(a, 1), bump(b, 1), bump(a, 1), a, b]


def input_signatures(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.int32)])
    def rows(x, n=1):
        return tf.reduce_sum(x, 0) * tf.cast(n, tf.float32), tf.shape(x)[0]

    results = [rows([[1, 2]], 2), rows(data(3, 2)), rows(n=3, x=tf.ones([0, 2]))]
    refused = [attempt(rows, tf.ones([2])), attempt(rows, tf.ones([1, 2], tf.int32)), attempt(rows)]
    return [results, refused, rows.experimental_get_tracing_count()]


def concrete_functions(tf):
    power = tf.function(lambda x, n, shift=0.0: x**n + shift)
    square = power.get_concrete_function(tf.TensorSpec([None]), 2)
    x = tf.constant([1.0, 3.0])
    return [
        [square(x), square(x=x[:1], n=2, shift=0.0), tf.function(lambda: square(x) + 1)()],
        attempt(square, x, 3),
        [square.structured_input_signature[0][0].shape.as_list(), square.outputs[0].dtype.name],
    ]


def methods_make_variables_once(tf):
    class Total:
        total = None

        @tf.function
        def __call__(self, x):
            if self.total is None:
                self.total = tf.Variable(tf.zeros_like(x) + 10)
            return self.total.assign_add(x)

    a, b, x = Total(), Total(), tf.constant([1.0, 2.0])
    return [a(x), a(x), b(x), attempt(tf.function(lambda: tf.Variable(1.0) + 1))]


def effects_keep_their_order(tf):
    v, log = tf.Variable(1), f"file://{Path('log').resolve()}"

    @tf.function
    def double():
        v.assign(v * 2)

    @tf.function
    def run(n):
        for i in tf.range(n):
            before = v + 0
            if i == 1:
                double()
                tf.print("doubled", v, output_stream=log)
            v.assign_add(1)
            tf.print(before, v, sep=",", output_stream=log)
        double()
        return v * 1

    tf.print({"n": tf.constant(3)}, [tf.range(8), 0.5], tf.eye(2) / 3, output_stream=log)
    return [run(tf.constant(3)), run(tf.constant(0)), Path("log").read_text()]


def assertions_run_unasked(tf):
    @tf.function
    def checked(x):
        tf.Assert(x > 0, ["not positive"])
        return x

    return [checked(tf.constant(1)), attempt(checked, tf.constant(-1))]


def _sign(x):
    if x > 0:
        return 1.0
    return 0.0 if x == 0 else -1.0


def branches(tf):
    @tf.function
    def classify(x, flag):
        size = x if x > 1 and not x > 3 else -x
        if flag or x < 0:
            size += 100
        return _sign(x), size

    return [classify(tf.constant(x), flag) for x in (2.0, 0.0, -5.0) for flag in (True, False)]


def loops(tf):
    @tf.function
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    @tf.function
    def until_negative(rows):
        total = tf.zeros([2])
        for row in rows:
            if row[0] < 0:
                break
            if row[1] < 0:
                continue
            total += row
        return total

    @tf.function
    def last_root(n):
        root = n
        for i in tf.range(n, 0, -2):
            root = i if i * i >= n else root
        return root

    @tf.function
    def squares(n):
        results = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for i in range(n):
            results = results.write(i, i * i)
        return results.stack()

    rows = f32([[1, 2], [1, -1], [3, 4], [-1, 0], [5, 5]])
    n = tf.constant(27)
    return [collatz(n), until_negative(rows), last_root(n), squares(tf.constant(4))]


def shape_invariants(tf):
    @tf.function
    def doubled(x, n):
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(x, tf.TensorShape([None]))]
            )
            x = tf.concat([x, x], 0)
        return x

    return doubled(tf.constant([1]), tf.constant(2))


def bad_statements(tf):
    def one_sided(x):
        if x > 0:
            y = x
        return y

    def growing(x):
        while tf.size(x) < x[0]:
            x = tf.concat([x, x], 0)
        return x

    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    return [
        attempt(tf.function(one_sided), tf.constant(1)),
        attempt(tf.function(growing), tf.constant([5])),
        attempt(tf.function(_sign, autograph=False), tf.constant(1.0)),
        attempt(tf.function(object)),
        attempt(lambda: leaked[0] + 1),
    ]


def tape_through_a_function(tf):
    w, table, c = tf.Variable(2.0), tf.Variable(data(3, 2)), tf.constant(3.0)

    @tf.function
    def forward(x, n):
        y = x * c
        if x > 0:
            y = tf.sin(y * w)
        for _ in tf.range(n):
            y = y * w + 1
        w.assign_add(1.0)
        return y + tf.reduce_sum(tf.gather(table, [n])) * w, n + 1

    results = []
    for x, n in ((0.5, 2), (-0.5, 0)):
        x = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch([x, c])
            y, _ = forward(x, tf.constant(n))
        w.assign(w * 2)
        results += [y, [tf.convert_to_tensor(g) for g in tape.gradient(y, [x, c, w, table])]]
    return [results, w]


def higher_orders_through_a_function(tf):
    w, x = tf.Variable(0.7), tf.constant([0.3, 1.1])
    forward = tf.function(lambda x: tf.tanh(w * x) * x)
    with tf.GradientTape() as third:
        with tf.GradientTape() as second:
            second.watch(x)
            with tf.GradientTape() as first:
                first.watch(x)
                y = forward(x)
            slope = first.gradient(y, x)
        curvature = second.gradient(slope, x)
    return [slope, curvature, third.gradient(curvature, w)]


def gradients_see_the_same_draws(tf):
    @tf.function
    def dropped(x, training):
        return tf.nn.dropout(x, 0.5) if training else x

    x, same = tf.ones([50]), []
    for training in (True, tf.constant(True), tf.constant(False)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = dropped(x, training)
        same.append(bool(np.array_equal(tape.gradient(y, x), y)))
    return same


def training_loop_inside_a_function(tf):
    w, optimizer = tf.Variable([0.0, 1.0]), tf.optimizers.Adam(0.1)

    @tf.function
    def train(xs):
        loss = 0.0
        for x in xs:
            with tf.GradientTape() as tape:
                y = x
                for _ in tf.range(2):
                    y = tf.tanh(y * w + 0.5)
                loss = tf.reduce_sum(y**2)
            optimizer.apply_gradients([(tape.gradient(loss, w), w)])
        return loss

    return [train(data(4, 2)), w, optimizer.iterations]


def datasets(tf):
    total, rows = tf.Variable(0, dtype=tf.int64), tf.data.Dataset.range(7).batch(2)

    @tf.function
    def add_until(items, limit):
        for batch in items:
            total.assign_add(tf.reduce_sum(batch))
            if total > limit:
                break
        return total + 0

    iterator, take = iter(rows), tf.function(lambda iterator: next(iterator) * 2)
    sums = [add_until(rows, 100), add_until(rows, 100), add_until(iterator, 44)]
    return [sums, take(iterator), take(iterator), attempt(take, iterator)]


def streams(tf):
    tf.random.set_seed(3)
    draw = tf.function(lambda: [tf.random.uniform([2]), tf.random.uniform([2], seed=1)])
    first = [draw(), draw()]
    tf.random.set_seed(3)
    return [first, draw()]


def inside_a_graph(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as sess:
        x, w = v1.placeholder(tf.float32, []), tf.Variable(2.0)

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                y = w * w * _sign(x)
            w.assign_sub(tape.gradient(y, w))
            return w + 0

        result = step(x)
        sess.run(v1.global_variables_initializer())
        return [tf.executing_eagerly(), [sess.run(result, {x: value}) for value in (1, -1)]]
