"""Convolutions by Winograd's method, against the direct form in float64."""

import math

import numpy as np
import pytest

import graphjit as tf
from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.passes import plan, winograd

BOUND = 2.0**-19  # of the largest sum of absolute products, as docs/numerics.md says


@pytest.fixture
def everywhere(monkeypatch):
    monkeypatch.setattr(winograd, "FEWEST_PRODUCTS", 0)
    monkeypatch.setattr(winograd, "TRANSFORM_COST", 0)
    monkeypatch.setattr(winograd, "USES_THAT_REPAY_TRANSFORMING", 0)


class Convolution:
    """A convolution and both of its gradients, for a batch of any size."""

    def __init__(self, image, filter, dtype, **options):
        x, w = tf.placeholder(dtype, [None, *image]), tf.placeholder(dtype, filter)
        y = tf.nn.convolution(x, w, **options)
        grad = tf.placeholder(dtype, y.shape)
        self.feeds, self.fetches = (x, w, grad), [y, *tf.gradients(y, [x, w], grad)]
        self.sess = tf.Session()

    def draw(self, batch):
        random = np.random.default_rng(batch)
        shapes = ([n or batch for n in x.shape.as_list()] for x in self.feeds)
        return [random.standard_normal(shape, np.float32) for shape in shapes]

    def __call__(self, values):
        return self.sess.run(self.fetches, dict(zip(self.feeds, values, strict=True)))

    def count_shortened(self):
        explanation = self.sess.explain(
            self.fetches, dict(zip(self.feeds, self.draw(2), strict=True))
        )
        return explanation.ir.count("cond(")


def both(image, filter, **options):
    return (Convolution(image, filter, dtype, **options) for dtype in (tf.float32, tf.float64))


@pytest.mark.parametrize("taps", range(2, 8))
def test_the_transforms_multiply_polynomials(taps):
    for run in range(2, len(winograd.POINTS) + 3 - taps):
        form = np.einsum("pk,pi,pj->kij", *winograd.transforms(run, taps))
        k, i, j = np.indices(form.shape)
        np.testing.assert_allclose(form, k == i + j, atol=1e-12)


@pytest.mark.parametrize(
    ("image", "filter", "options", "shortened"),
    [
        ((9, 11, 19), (5, 5, 19, 21), {"padding": "SAME"}, 3),
        ((9, 13, 6), (2, 3, 3, 10), {"padding": "VALID", "strides": (2, 1)}, 2),  # in two groups
    ],
)
def test_results_keep_their_accuracy(everywhere, image, filter, options, shortened):
    single, double = both(image, filter, **options)
    assert single.count_shortened() == shortened
    for batch in (3, 1, 0, 17):
        values = single.draw(batch)
        scales = double([abs(x) for x in values])
        for found, exact, scale in zip(single(values), double(values), scales, strict=True):
            np.testing.assert_allclose(found, exact, rtol=0, atol=BOUND * scale.max(initial=0))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 3e37])
@pytest.mark.parametrize("operand", range(3))
def test_an_extreme_value_reaches_only_the_results_that_read_it(everywhere, operand, value):
    single, double = both((9, 11, 19), (5, 5, 19, 21), padding="SAME")
    values = single.draw(3)
    values[operand][1, 4, 3, 2] = value
    for found, exact in zip(single(values), double(values), strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("operand", range(3))
def test_a_tiny_operand_is_not_flushed_to_zero(everywhere, operand):
    single, double = both((9, 11, 19), (5, 5, 19, 21), padding="SAME")
    values = [np.sign(x) * (2e-38 if n == operand else 1e9) for n, x in enumerate(single.draw(3))]
    scales = double([abs(x) for x in values])
    for found, exact, scale in zip(single(values), double(values), scales, strict=True):
        np.testing.assert_allclose(found, exact, rtol=0, atol=BOUND * scale.max())


@pytest.mark.parametrize(
    ("side", "taps", "channels", "stride", "dtype", "shortened"),
    [
        (14, 5, 64, 1, "float32", True),
        (28, 3, 64, 1, "float32", True),
        (28, 5, 3, 1, "float32", False),
        (28, 3, 16, 1, "float32", False),
        (28, 1, 256, 1, "float32", False),
        (28, 3, 64, 2, "float32", False),
        (28, 3, 64, 1, "float64", False),
        (4, 3, 512, 1, "float32", False),
    ],
)
def test_it_is_chosen_only_where_it_pays(side, taps, channels, stride, dtype, shortened):
    x = ir.parameter("x", (6, side * stride + taps, side * stride + taps, channels), dtype)
    w = ir.parameter("w", (taps, taps, channels, channels), dtype)
    moves = [(0, 1), (1, stride), (2, stride), (1, 1), (2, 1), (3, 1)]
    windows = ir.view(x, (6, side, side, taps, taps, channels), tuple((move,) for move in moves))
    program = ir.Program((x, w), (ir.contract(windows, "nhwijc", w, "ijcf", "nhwf"),))
    assert ("cond(" in ir.show(plan.make_plan(program, host_machine()).program)) == shortened
    assert "cond(" not in ir.show(plan.optimise(program))


@pytest.mark.parametrize("fill", [-9999.0, 1e9])
def test_a_fill_value_costs_its_neighbours_no_digits(everywhere, fill):
    single, double = both((9, 11, 19), (5, 5, 19, 21), padding="SAME")
    values = single.draw(3)
    values[0][1, 4, :3] = fill
    scale = double([abs(x) for x in values])[0]
    assert (abs(single(values)[0] - double(values)[0]) <= BOUND * scale).all()
