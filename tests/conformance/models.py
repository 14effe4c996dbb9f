"""Tools for cases that build models. They also run on Python 3.7."""

import zlib

import numpy as np
from kit import data


class Model:
    """Feeds inputs, and gives each variable a value that depends only on its name and shape."""

    def __init__(self, tf):
        self.tf, self.feed = tf, {}

    def input(self, value, dynamic=True):
        value = np.asarray(value)
        shape = [None, *value.shape[1:]] if dynamic and value.ndim else value.shape
        tensor = self.tf.placeholder(self.tf.as_dtype(value.dtype), shape)
        self.feed[tensor] = value
        return tensor

    def floats(self, *shape, seed=0):
        return self.input(data(*shape, seed=seed))

    def ints(self, value):
        return self.input(np.array(value, np.int32))

    def start(self):
        tf = self.tf
        sess = tf.Session()
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        for variable in tf.trainable_variables():
            seed = zlib.crc32(variable.op.name.encode()) % 10000
            variable.load(data(*variable.shape.as_list(), seed=seed), sess)
        return sess

    def run(self, fetches):
        with self.start() as sess:
            return sess.run(fetches, self.feed)

    def report(self, fetches, loss=None):
        """The variables in order, the fetched values, and the norm of each gradient of `loss`."""
        tf, norms = self.tf, []
        if loss is not None:
            grads = tf.gradients(tf.reduce_sum(tf.sin(loss)), tf.trainable_variables())
            norms = [tf.norm(tf.convert_to_tensor(grad)) for grad in grads]
        return [described(tf.global_variables()), *self.run([fetches, norms])]


def described(variables):
    return [f"{variable.op.name} {variable.shape.as_list()}" for variable in variables]


def digest(tf, x):
    """A few numbers that depend on every element of a large tensor, and on its shape."""
    flat = tf.reshape(x, [-1])
    weights = tf.cos(tf.cast(tf.range(tf.size(flat)), flat.dtype))
    return [tf.shape(x), tf.reduce_mean(flat * weights)]
