"""Random nests of loops and conds, and their first two derivatives, against plain Python."""

import random

import numpy as np
import pytest

import graphjit as tf
from graphjit.ops.definition import OpDef
from graphjit.session import branches
from graphjit.session.loop_runner import LoopRunner

Thirded = OpDef(
    "Thirded", inputs={"x": "T"}, host=lambda ctx, x: x / 3, gradient=lambda op, g: Thirded(g)
)
NATIVE = ["mix", "mix", "product", "write"], ["cond", "counted", "until", "scan", "recur"]
ANY = [*NATIVE[0], "host"], [*NATIVE[1], "widen", "append"]


def random_body(rng, names, depth, kinds):
    """A list of statements, each of which appends one vector to those that it may use."""
    body = []
    for count in range(names, names + rng.randint(1, 3)):
        nests = depth > 0 and rng.random() < 0.6
        kind = rng.choice(kinds[nests])
        extra = [0, 0] if kind == "cond" else [2] * nests
        blocks = [random_body(rng, count + n, depth - 1, kinds) for n in extra]
        body.append((kind, count - 1, rng.randrange(count), *blocks))
    return body


def evaluate(body, values, backend):
    values = list(values)
    for kind, i, j, *blocks in body:
        functions = [lambda *new, x=x: evaluate(x, [*values, *new], backend) for x in blocks]
        values.append(getattr(backend, kind)(values[i], values[j], *functions))
    return values[-1]


class InGraph:
    def __init__(self):
        self.total = tf.Variable(np.zeros(2))

    def mix(self, a, b):
        return tf.sin(a * b + 0.3) + 0.5 * a

    def product(self, a, b):
        return tf.sin(tf.stack([a, a * a]) @ tf.stack([b, b[::-1]]))[1]

    def host(self, a, b):
        return Thirded(a) + b

    def write(self, a, b):
        with tf.control_dependencies([self.total.assign_add(b)]):
            return tf.identity(a)

    def cond(self, a, b, if_true, if_false):
        return tf.cond(a[0] > b[1], if_true, if_false) + 0.5 * a

    def counted(self, a, b, f):
        rows = tf.stack([a, b], 1)
        body = lambda i, x: (i - 1, f(rows[:, i - 1], x) + 0.5 * x)  # noqa: E731
        return tf.while_loop(lambda i, _: i > 0, body, (tf.size(a), a))[1]

    def until(self, a, b, f):
        body = lambda t, x: (t + 0.4, f(b * t, x) + 0.5 * x)  # noqa: E731
        return tf.while_loop(lambda t, _: t < 0.5, body, (tf.sin(3 * a[0]), a))[1]

    def scan(self, a, b, f):
        rows = tf.scan(lambda x, row: f(row, x) + 0.5 * x, tf.stack([a, b]), b, reverse=True)
        return rows[0] * tf.cos(rows[1])

    def recur(self, a, b, f):
        def body(i, array):
            value = f(array.read(i - 2), array.read(i - 1))
            return i + 1, tf.cond(value[0] > 0, lambda: array.write(i, value), lambda: array)

        array = tf.TensorArray(a.dtype, 4).write(0, a).write(1, b)
        return tf.reduce_mean(tf.while_loop(lambda i, _: i < 4, body, (2, array))[1].stack(), 0)

    def append(self, a, b, f):
        body = lambda t, array: (t + 0.4, array.write(array.size(), f(b, a * t)))  # noqa: E731
        start = tf.sin(3 * a[0]), tf.TensorArray(a.dtype, 0, dynamic_size=True)
        array = tf.while_loop(lambda t, _: t < 0.5, body, start)[1]
        return tf.reduce_mean(array.write(array.size(), b).stack(), 0)

    def widen(self, a, b, f):
        body = lambda x: tf.concat([tf.sin(x), [f(x[0], x[-1])]], 0)  # noqa: E731
        rows = tf.while_loop(lambda x: tf.size(x) < 7, body, [tf.stack([a, b])], [[None, None]])
        return tf.reduce_mean(rows, 0)


class InPython:
    def __init__(self):
        self.total = np.zeros(2)

    def mix(self, a, b):
        return np.sin(a * b + 0.3) + 0.5 * a

    def product(self, a, b):
        return np.sin(np.stack([a, a * a]) @ np.stack([b, b[::-1]]))[1]

    def host(self, a, b):
        return a / 3 + b

    def write(self, a, b):
        self.total = self.total + b
        return a

    def cond(self, a, b, if_true, if_false):
        return (if_true() if a[0].real > b[1].real else if_false()) + 0.5 * a

    def counted(self, a, b, f):
        x = f(b, a) + 0.5 * a
        return f(a, x) + 0.5 * x

    def until(self, a, b, f):
        t, x = np.sin(3 * a[0]), a
        while t.real < 0.5:
            t, x = t + 0.4, f(b * t, x) + 0.5 * x
        return x

    def scan(self, a, b, f):
        last = f(b, b) + 0.5 * b
        return (f(a, last) + 0.5 * last) * np.cos(last)

    def recur(self, a, b, f):
        rows = [a, b]
        for _ in range(2):
            value = f(*rows[-2:])
            rows.append(value * (value[0].real > 0))
        return np.mean(rows, 0)

    def append(self, a, b, f):
        t, rows = np.sin(3 * a[0]), []
        while t.real < 0.5:
            t, rows = t + 0.4, [*rows, f(b, a * t)]
        return np.mean([*rows, b], 0)

    def widen(self, a, b, f):
        x = np.stack([a, b])
        for _ in range(2):
            x = np.concatenate([np.sin(x), [f(x[0], x[-1])]])
        return np.mean(x, 0)


def slope(body, point):
    """A step along the imaginary axis gives the derivative without crossing a branch."""
    return np.array(
        [evaluate(body, [point + 1e-30j * e], InPython()).sum().imag * 1e30 for e in np.eye(2)]
    )


def check_program(seed, kinds, depth=2, orders=2):
    body = random_body(random.Random(seed), 1, depth, kinds)
    with tf.Graph().as_default(), tf.Session() as sess:
        x = tf.placeholder(tf.float64, [None if seed % 2 else 2])
        in_graph, in_python = InGraph(), InPython()
        derivatives = [evaluate(body, [x], in_graph)]
        for _ in range(orders):
            grad = tf.gradients(derivatives[-1], x, unconnected_gradients="zero")[0]
            derivatives.append(tf.convert_to_tensor(grad))
        sess.run(in_graph.total.initializer)
        for point in np.random.RandomState(seed).uniform(-1, 1, [3, 2]):
            bend = (slope(body, point + 1e-7) - slope(body, point - 1e-7)) / 2e-7
            expected = [evaluate(body, [point], in_python), slope(body, point), bend][: orders + 1]
            if np.abs(bend).max() > 1e4:
                continue  # too chaotic for finite differences
            found = sess.run(derivatives, {x: point})
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6, err_msg=str(body))


@pytest.mark.parametrize("threshold", [-np.inf, np.inf], ids=["as conds", "as selects"])
@pytest.mark.parametrize(("interpret", "seeds"), [("1", range(1, 9)), ("0", [7])])
def test_loops_of_fixed_shapes_never_go_through_python(monkeypatch, threshold, interpret, seeds):
    monkeypatch.setattr(branches, "_WORTH_A_BRANCH", threshold)
    monkeypatch.setattr(LoopRunner, "_run_by_trips", None)
    monkeypatch.setenv("GRAPHJIT_INTERPRET", interpret)
    for seed in seeds:
        check_program(seed, NATIVE)


def test_loops_with_host_ops_and_changing_shapes(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    for seed in range(12):
        check_program(seed, ANY)
