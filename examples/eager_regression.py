"""Fits a line one sample at a time under a gradient tape: eagerly, then as a tf.function."""

import argparse
import time

import numpy as np

import graphjit.compat.v2 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--plot", metavar="PATH", help="draw the fit into this image file")
args = parser.parse_args()

tf.enable_v2_behavior()
tf.random.set_seed(0)
xs = tf.linspace(-1.0, 1.0, 101)
ys = 2 * xs + 10 + tf.random.normal(xs.shape, stddev=0.2)


def fit(compiled):
    w, b, optimizer = tf.Variable(0.0), tf.Variable(0.0), tf.optimizers.SGD(0.005)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.square(w * x + b - y)
        optimizer.apply_gradients(zip(tape.gradient(loss, [w, b]), [w, b], strict=True))
        return loss

    run, seconds = tf.function(step) if compiled else step, []
    for _ in range(args.epochs):
        start = time.perf_counter()
        for x, y in zip(xs, ys, strict=True):
            run(x, y)
        seconds.append((time.perf_counter() - start) / len(xs))
    label = "tf.function" if compiled else "eager"
    print(
        f"{label}: y = {float(w):.2f} x + {float(b):.2f}; {np.median(seconds) * 1e6:.0f} us a step"
    )
    return w * xs + b


fit(compiled=False)
line = fit(compiled=True)

if args.plot:
    import matplotlib.pyplot as plt

    plt.scatter(xs, ys, s=8)
    plt.plot(xs, line, color="red")
    plt.savefig(args.plot)
