"""Random programs of nested conds, writes and host ops, against the same program run in Python."""

import random

import numpy as np
import pytest

import graphjit as tf
from graphjit.ops.definition import OpDef
from graphjit.session import branches

Halved = OpDef(
    "Halved", inputs={"x": "T"}, host=lambda ctx, x: x / 2, gradient=lambda op, grad: Halved(grad)
)


def random_body(rng, names, depth):
    """A list of statements, each of which appends one value to those that it may use."""
    body = []
    for count in range(names, names + rng.randint(2, 4)):
        kind = rng.choice(["mix"] * 3 + ["write", "host"] + ["cond"] * 3 * (depth > 0))
        sides = [random_body(rng, count, depth - 1) for _ in range(2 * (kind == "cond"))]
        body.append((kind, count - 1, rng.randrange(count), *sides))
    return body


def evaluate(body, values, backend):
    values = list(values)
    for kind, i, j, *sides in body:
        a, b = values[i], values[j]
        if kind == "cond":
            functions = [lambda side=side: evaluate(side, values, backend) for side in sides]
            values.append(backend.cond(a[0] > b[1], *functions) + a)
        else:
            values.append(getattr(backend, kind)(a, b))
    return values[-1]


class InGraph:
    cond = staticmethod(tf.cond)

    def __init__(self):
        self.total = tf.Variable(np.zeros(2))

    def mix(self, a, b):
        return tf.sin(a * b) + a

    def host(self, a, b):
        return Halved(a) + b

    def write(self, a, b):
        with tf.control_dependencies([self.total.assign_add(b)]):
            return tf.identity(a)


class InPython:
    def __init__(self):
        self.total = np.zeros(2)

    def cond(self, predicate, if_true, if_false):
        return if_true() if predicate else if_false()

    def mix(self, a, b):
        return np.sin(a * b) + a

    def host(self, a, b):
        return a / 2 + b

    def write(self, a, b):
        self.total = self.total + b
        return a


def check_program(seed):
    body = random_body(random.Random(seed), 1, 2)
    with tf.Graph().as_default(), tf.Session() as sess:
        x, in_graph, in_python = tf.placeholder(tf.float64, [None]), InGraph(), InPython()
        y = evaluate(body, [x], in_graph)
        fetches = [y, tf.gradients(y, x)[0], in_graph.total]
        sess.run(in_graph.total.initializer)
        for point in np.random.RandomState(seed).uniform(-1, 1, [4, 2]):
            # A step along the imaginary axis gives the derivative without crossing a branch.
            slope = evaluate(body, [point + 1e-30j], InPython()).imag * 1e30
            expected = [evaluate(body, [point], in_python), slope, in_python.total]
            np.testing.assert_allclose(sess.run(fetches, {x: point}), expected, atol=1e-9)


@pytest.mark.parametrize("threshold", [-np.inf, np.inf], ids=["as conds", "as selects"])
@pytest.mark.parametrize(("interpret", "seeds"), [("1", range(40)), ("0", [2, 18])])
def test_random_programs(monkeypatch, threshold, interpret, seeds):
    monkeypatch.setattr(branches, "_WORTH_A_BRANCH", threshold)
    monkeypatch.setenv("GRAPHJIT_INTERPRET", interpret)
    for seed in seeds:
        check_program(seed)
