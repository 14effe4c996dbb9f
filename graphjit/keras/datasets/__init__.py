"""`tf.keras.datasets`, from which programs load MNIST to feed graphs of their own."""

from graphjit.keras.datasets import mnist as mnist
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
