"""Fits a line one sample at a time, and plots the fit and the loss. It needs matplotlib."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import graphjit as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", default="regression.png", metavar="PATH", help="the picture to write")
path = parser.parse_args().plot

rng = np.random.default_rng(0)
xs = rng.uniform(-1, 1, 100)
ys = 2 * xs + 10 + rng.normal(0, 0.3, len(xs))

x, y = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [])
w, b = tf.Variable(0.0), tf.Variable(0.0)
loss = tf.square(w * x + b - y)
train = tf.train.GradientDescentOptimizer(0.003).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    losses = []
    for _ in range(30):
        steps = [sess.run([loss, train], {x: u, y: v}) for u, v in zip(xs, ys, strict=True)]
        losses.append(np.mean([value for value, _ in steps]))
    slope, intercept = sess.run([w, b])

line = f"y = {slope:.2f} x + {intercept:.2f}"
figure, (fit, curve) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
fit.scatter(xs, ys, s=12)
fit.axline((0, intercept), slope=slope, color="tab:red")
fit.set(title=line, xlabel="x", ylabel="y")
curve.semilogy(range(1, len(losses) + 1), losses)
curve.set(title="Loss", xlabel="epoch", ylabel="mean squared error")
figure.savefig(path)
print(f"{line}; the plot is in {path}")
