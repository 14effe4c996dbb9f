"""MNIST as whole arrays of bytes, from the file that Keras keeps."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from graphjit.examples.tutorials.mnist.input_data import maybe_download
from graphjit.ir import Array

__all__ = ["load_data"]

_SOURCE_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"


def load_data(path: Any = "mnist.npz") -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Images and labels for training, then for testing. `path` starts from Keras's own folder."""
    home = os.path.expanduser(os.environ.get("KERAS_HOME", "~/.keras"))
    with np.load(maybe_download(path, os.path.join(home, "datasets"), _SOURCE_URL)) as arrays:
        return (arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])
