"""Fits house prices by linear regression: on the whole data set, then in fed batches of 100.

The data are the 20,640 Californian census block groups of R. Kelley Pace and Ronald Barry, "Sparse
Spatial Autoregressions", Statistics & Probability Letters 33 (1997), distributed by StatLib.
"""

import argparse
import sys

import numpy as np

import graphjit as tf

RATE, STEPS, BATCH, EPOCHS = 0.01, 1000, 100, 10
COLUMNS = "MedInc HouseAge AveRooms AveBedrms Population AveOccup Latitude Longitude MedHouseVal"


def read_csv(path):
    options = {"delimiter": ",", "quotechar": '"', "encoding": "utf-8-sig", "comments": None}
    cells = np.strings.strip(np.loadtxt(path, str, ndmin=2, **options))
    lines = cells[(cells != "").any(1)]
    if len(lines) < 2:
        raise ValueError("it needs a header, and rows below it")
    header, rows = [name.lower() for name in lines[0]], lines[1:]
    if missing := [name for name in COLUMNS.split() if name.lower() not in header]:
        raise ValueError(f"the first line must name comma-separated columns; it lacks {missing}")
    return rows[:, [header.index(name) for name in COLUMNS.lower().split()]].astype(float)


def download():
    try:
        from sklearn.datasets import fetch_california_housing
    except ImportError:
        sys.exit("Give --csv PATH, or `pip install scikit-learn` to download the data.")
    return np.column_stack(fetch_california_housing(return_X_y=True))


def prepare(table):
    """The standardised features with a last column of ones, and the prices."""
    features, prices = table[:, :-1], table[:, -1:]
    if not np.isfinite(table).all() or not features.std(0).all():
        raise ValueError("every value must be finite, and every feature must vary")
    features = (features - features.mean(0)) / features.std(0)
    return np.c_[features, np.ones(len(table))].astype(np.float32), prices.astype(np.float32)


def regression(x, y, optimizer):
    """The mean squared error, and the step that lowers it."""
    tf.set_random_seed(10)
    theta = tf.Variable(tf.random_uniform([9, 1], -1.0, 1.0, seed=42))
    mse = tf.reduce_mean(tf.square(tf.matmul(x, theta) - y))
    return mse, optimizer.minimize(mse)


def fit_whole(features, prices, optimizer):
    with tf.Graph().as_default(), tf.Session() as sess:
        mse, train = regression(tf.constant(features), tf.constant(prices), optimizer)
        sess.run(tf.global_variables_initializer())
        for step in range(STEPS):
            if step % 100 == 0:
                print(f"{optimizer.get_name()} step {step} MSE {sess.run(mse):.7f}")
            sess.run(train)


def fit_in_batches(features, prices, optimizer):
    with tf.Graph().as_default(), tf.Session() as sess:
        x, y = tf.placeholder(tf.float32, [None, 9]), tf.placeholder(tf.float32, [None, 1])
        mse, train = regression(x, y, optimizer)
        sess.run(tf.global_variables_initializer())
        rng = np.random.default_rng(0)
        for epoch in range(1, EPOCHS + 1):
            order = rng.permutation(len(features))
            for rows in np.split(order, range(BATCH, len(order), BATCH)):
                sess.run(train, {x: features[rows], y: prices[rows]})
            print(f"Batches epoch {epoch} MSE {sess.run(mse, {x: features, y: prices}):.7f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--csv", metavar="PATH", help=f"a .csv or .csv.gz file with {COLUMNS}")
    path = parser.parse_args().csv
    try:
        features, prices = prepare(read_csv(path) if path else download())
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"Cannot use {path or 'the download'}: {error}")
    fit_whole(features, prices, tf.train.GradientDescentOptimizer(RATE))
    fit_whole(features, prices, tf.train.AdamOptimizer(RATE))
    # A few block groups lie 100 deviations out, and gradient descent diverges on their batches.
    fit_in_batches(features, prices, tf.train.AdamOptimizer(RATE))
