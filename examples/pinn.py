"""A physics-informed network: it solves the heat equation from the equation itself, with no data.

u_t = 0.1 u_xx on 0 <= x, t <= 1, where u(x, 0) = sin(pi x) and both ends are held at 0.
"""

import numpy as np

import graphjit as tf

DIFFUSION, POINTS = 0.1, 256

tf.set_random_seed(0)
layers = [tf.layers.Dense(20, tf.tanh), tf.layers.Dense(20, tf.tanh), tf.layers.Dense(1)]


def solution(x, t):
    h = 2 * tf.concat([x, t], 1) - 1
    for layer in layers:
        h = layer(h)
    return h


def mean_square(error):
    return tf.reduce_mean(tf.square(error))


# Each step tests the equation at new points. Training differentiates its derivatives once more.
x, t = tf.random_uniform([POINTS, 1]), tf.random_uniform([POINTS, 1])
u_x, u_t = tf.gradients(solution(x, t), [x, t])
(u_xx,) = tf.gradients(u_x, x)
loss = (
    mean_square(u_t - DIFFUSION * u_xx)
    + mean_square(solution(x, tf.zeros_like(t)) - tf.sin(np.pi * x))
    + mean_square(solution(tf.round(x), t))
)
step = tf.train.get_or_create_global_step()
rate = tf.train.exponential_decay(0.01, step, 1500, 0.1)
train = tf.train.AdamOptimizer(rate).minimize(loss, step)

grid_x, grid_t = (axis.reshape(-1, 1) for axis in np.mgrid[0:1:21j, 0:1:21j].astype(np.float32))
exact = np.sin(np.pi * grid_x) * np.exp(-DIFFUSION * np.pi**2 * grid_t)
error = tf.reduce_max(tf.abs(solution(grid_x, grid_t) - exact))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for number in range(3001):
        value, _ = sess.run([loss, train])
        if number % 500 == 0:
            print(f"step {number} loss {value:.6f}")
    print(f"largest error {sess.run(error):.4f}")
