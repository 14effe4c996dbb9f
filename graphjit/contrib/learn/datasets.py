"""tf.contrib.learn.datasets: MNIST."""

from graphjit.compat.forwarding import add_modules
from graphjit.examples.tutorials.mnist import input_data


def load_dataset(name: str) -> input_data.Datasets:
    if name != "mnist":
        raise ValueError(f'The only dataset is "mnist", not {name!r}')
    return input_data.load_mnist()


add_modules(__name__, {"base mnist": "tf.examples.tutorials.mnist.input_data"})
