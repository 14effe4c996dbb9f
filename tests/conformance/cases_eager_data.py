"""Datasets in eager mode."""

import numpy as np
from kit import attempt, data

EAGER = True


def a_dataset_is_iterable(tf):
    dataset = tf.data.Dataset.from_tensor_slices({"x": data(5, 2), "s": list("abcde")}).batch(2)
    return [[(x["s"].numpy(), (x["x"] * 2).numpy()) for x in dataset] for _ in range(2)]


def each_iteration_shuffles_anew(tf):
    dataset = tf.data.Dataset.range(8).shuffle(8, seed=3).batch(8)
    return [list(dataset.as_numpy_iterator()) for _ in range(3)]


def functions_see_variables_and_tensors(tf):
    scale, offset = tf.Variable(np.int64(1)), tf.constant(100, tf.int64)

    def function(x):
        if x > 1:
            x = -x
        return x * scale + offset

    dataset = tf.data.Dataset.range(5).filter(lambda x: x != 3).map(function)
    dataset = dataset.flat_map(lambda x: tf.data.Dataset.from_tensors(x).map(lambda y: y + x))
    first = list(dataset.as_numpy_iterator())
    scale.assign(10)
    return [first, list(dataset.as_numpy_iterator())]


def iterators_end(tf):
    spec = tf.TensorSpec([None], tf.int32)
    iterator = iter(tf.data.Dataset.from_generator(lambda: [[1], [2, 3]], output_signature=spec))
    return [next(iterator).numpy(), iterator.get_next().numpy(), attempt(iterator.get_next)]
