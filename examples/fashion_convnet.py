"""Trains a small convolutional network to tell ten kinds of clothing apart.

The data are Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research. On
Debian and Ubuntu, `apt install dataset-fashion-mnist` puts them where this script looks.
"""

import argparse
import gzip
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from tqdm import tqdm

import graphjit as tf

CLASSES, BATCH = 10, 64


def read_idx(folder, name, rank):
    """An IDX file of bytes: a magic number, the big-endian extents, then the values."""
    paths = [path for path in (folder / name, folder / f"{name}.gz") if path.exists()]
    if not paths:
        raise ValueError(f"{name} is missing (install dataset-fashion-mnist, or give --data)")
    raw = paths[0].read_bytes()
    raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    if raw[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"{name} is not an IDX file of bytes with {rank} axes")
    shape = np.frombuffer(raw, ">u4", rank, offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_split(folder, split):
    images = read_idx(folder, f"{split}-images-idx3-ubyte", 3)
    labels = read_idx(folder, f"{split}-labels-idx1-ubyte", 1)
    if not 0 < len(images) == len(labels) or labels.max() >= CLASSES:
        raise ValueError(f"'{split}' must have images, each with a label below {CLASSES}")
    return images[..., None], labels


def network(images, training):
    x = tf.cast(images, tf.float32) / 255
    for filters in (32, 64):
        x = tf.layers.conv2d(x, filters, 3, padding="same", activation=tf.nn.relu)
        x = tf.layers.max_pooling2d(x, 2, 2)
    x = tf.layers.dense(tf.layers.flatten(x), 128, tf.nn.relu)
    return tf.layers.dense(tf.layers.dropout(x, 0.25, training=training), CLASSES)


def batches(order):
    return np.split(order, range(BATCH, len(order), BATCH))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    folder = Path("/usr/share/datasets/fashion-mnist")
    parser.add_argument("--data", type=Path, default=folder, help="IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    try:
        train_images, train_labels = read_split(args.data, "train")
        test_images, test_labels = read_split(args.data, "t10k")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        sys.exit(f"Cannot read {args.data}: {error}")

    tf.set_random_seed(0)
    images = tf.placeholder(tf.uint8, [None, *train_images.shape[1:]])
    labels = tf.placeholder(tf.int32, [None])
    with tf.variable_scope("net"):
        loss = tf.losses.sparse_softmax_cross_entropy(labels, network(images, training=True))
    with tf.variable_scope("net", reuse=True):
        guesses = tf.argmax(network(images, training=False), 1)
    train = tf.train.AdamOptimizer(1e-3).minimize(loss)
    accuracy, count_batch = tf.metrics.accuracy(labels, guesses)
    reset_accuracy = tf.local_variables_initializer()

    rng, began = np.random.default_rng(0), time.perf_counter()
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for epoch in range(1, args.epochs + 1):
            progress = tqdm(batches(rng.permutation(len(train_labels))), f"epoch {epoch}")
            for rows in progress:
                feed = {images: train_images[rows], labels: train_labels[rows]}
                progress.set_postfix(loss=f"{sess.run([loss, train], feed)[0]:.3f}", refresh=False)
            sess.run(reset_accuracy)
            for rows in batches(np.arange(len(test_labels))):
                sess.run(count_batch, {images: test_images[rows], labels: test_labels[rows]})
            seconds = time.perf_counter() - began
            print(f"epoch {epoch}: test accuracy {sess.run(accuracy):.2%} after {seconds:.1f} s")


if __name__ == "__main__":
    main()
