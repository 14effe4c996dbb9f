"""Trains a network on three spirals with several processes: `mpiexec -n 2 python distributed.py`.

The numbered comments mark all that differs from training in one.
"""

import numpy as np

import graphjit as tf
import graphjit.horovod as hvd

STEPS, BATCH, CLASSES = 3000, 96, 3

hvd.init()  # 1. Join the other ranks.

rng = np.random.default_rng(0)
classes = rng.integers(CLASSES, size=6400)
radius = rng.uniform(0.1, 1, len(classes))
angle = 2 * np.pi * classes / CLASSES + 6 * radius + rng.normal(0, 0.25, len(classes))
points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)

tf.set_random_seed(0)
x = tf.placeholder(tf.float32, [None, 2])
y = tf.placeholder(tf.int32, [None])
hidden = tf.layers.dense(tf.layers.dense(x, 64, tf.nn.relu), 64, tf.nn.relu)
logits = tf.layers.dense(hidden, CLASSES)
loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.002))  # 2. Average the gradients.
train = optimizer.minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(hvd.broadcast_global_variables(0))  # 3. Start from the same weights.
    for step in range(STEPS + 1):
        rows = rng.integers(len(points), size=BATCH)[hvd.rank() :: hvd.size()]  # 4. Take a share.
        value, _ = sess.run([loss, train], {x: points[rows], y: classes[rows]})
        if step % 1000 == 0 and hvd.rank() == 0:  # 5. Report, and save, on one rank.
            print(f"step {step:4}  loss {value:.4f}")
    if hvd.rank() == 0:
        accuracy = np.mean(sess.run(logits, {x: points}).argmax(1) == classes)
        print(f"accuracy {accuracy:.3f} with {hvd.size()} rank(s)")
