"""tf.contrib.learn: its vocabularies, its MNIST reader and its names for modes."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.learn import datasets as datasets
from graphjit.contrib.learn import preprocessing as preprocessing


class ModeKeys:
    """The values of tf.estimator.ModeKeys, in which INFER is called PREDICT."""

    TRAIN, EVAL, INFER = "train", "eval", "infer"


_add_modules(
    __name__,
    {
        "python.learn": "tf.contrib.learn",
        "python.learn.datasets": "tf.contrib.learn.datasets",
        "python.learn.datasets.base mnist": "tf.examples.tutorials.mnist.input_data",
        "python.learn.estimators.model_fn": "tf.contrib.learn",
        "python.learn.preprocessing": "tf.contrib.learn.preprocessing",
        "python.learn.preprocessing.categorical_vocabulary text": "tf.contrib.learn.preprocessing",
    },
)
