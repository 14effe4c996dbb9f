"""Least squares in closed form: theta = (X'X)^-1 X'y."""

import numpy as np

import graphjit as tf

rng = np.random.default_rng(0)
truth = np.array([[3.0], [-2.0], [0.5], [4.0]])
features = np.c_[rng.normal(size=(1000, 3)), np.ones(1000)]
targets = features @ truth + rng.normal(0, 0.1, (1000, 1))

x, y = tf.placeholder(tf.float64, [None, 4]), tf.placeholder(tf.float64, [None, 1])
xt = tf.transpose(x)
theta = tf.matrix_inverse(xt @ x) @ (xt @ y)
mse = tf.reduce_mean(tf.square(x @ theta - y))

with tf.Session() as sess:
    fitted, error = sess.run([theta, mse], {x: features, y: targets})

print("true  ", *truth.ravel())
print("fitted", *fitted.ravel().round(3))
print(f"MSE {error:.4f}")
