"""Trains a small network to tell three spirals apart. It needs no download."""

import time

import numpy as np

import graphjit as tf

STEPS, BATCH, CLASSES = 5000, 64, 3

rng = np.random.default_rng(0)
classes = rng.integers(CLASSES, size=6400, dtype=np.int32)
radius = rng.uniform(0.1, 1, len(classes))
angle = 2 * np.pi * classes / CLASSES + 6 * radius + rng.normal(0, 0.25, len(classes))
points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).astype(np.float32)


def layer(inputs, units, name):
    with tf.variable_scope(name):
        weights = tf.get_variable("weights", [inputs.shape[1], units])
        bias = tf.get_variable("bias", [units], initializer=tf.zeros_initializer())
        return tf.matmul(inputs, weights) + bias


tf.set_random_seed(0)
x = tf.placeholder(tf.float32, [None, 2])
y = tf.placeholder(tf.int32, [None])
hidden = tf.nn.relu(layer(x, 64, "first"))
hidden = tf.nn.relu(layer(hidden, 64, "second"))
logits = layer(hidden, CLASSES, "output")
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
train = tf.train.AdamOptimizer(0.001).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    seconds = []
    for step in range(STEPS + 1):
        first = step * BATCH % len(points)
        feed = {x: points[first : first + BATCH], y: classes[first : first + BATCH]}
        began = time.perf_counter()
        value, _ = sess.run([loss, train], feed)
        seconds.append(time.perf_counter() - began)
        if step % 1000 == 0:
            print(f"step {step:4}  loss {value:.4f}")

    print(f"accuracy {np.mean(sess.run(logits, {x: points}).argmax(1) == classes):.3f}")
    print(f"first step {seconds[0]:.2f} s (compiles the graph, or loads it from the disk cache)")
    print(f"later steps {np.median(seconds[1:]) * 1e6:.1f} microseconds each")
    print(sess.cache_info())
