"""Reads MNIST, or data in its format, and deals it out in shuffled batches."""

from __future__ import annotations

import gzip
import os
import zlib
from math import prod
from typing import Any, NamedTuple

import numpy as np

from graphjit.formats.files import accessing, write_bytes
from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.ir import Array
from graphjit.ops.random.streams import get_seed

__all__ = [
    "DEFAULT_SOURCE_URL",
    "DataSet",
    "Datasets",
    "dense_to_one_hot",
    "extract_images",
    "extract_labels",
    "load_mnist",
    "maybe_download",
    "read_data_sets",
]

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_UNSIGNED_BYTES = 0x800  # a file's first number is this plus its rank
_PIECE = 1 << 20  # bytes
_PATIENCE = 60  # seconds for which a server may be silent


class DataSet:
    """Images and labels, in the order of the current epoch.

    Shuffling and scaling all the images takes longer than a small model's epoch. So batches are
    gathered from the bytes, and the whole array is made only for those who ask for `images`.
    """

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        _seed_numpy(seed)
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"Images can be uint8 or float32, not {dtype.name}")
        if len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images but {len(labels)} labels")
        if reshape and not fake_data:
            images = images.reshape(len(images), prod(images.shape[1:3]))
        self.one_hot = one_hot
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0
        self._pixels, self._classes = images, labels
        self._needs_scaling = dtype is dtypes.float32 and not fake_data
        self._order: Array | None = None  # a shuffle that the two arrays have yet to undergo

    @property
    def images(self) -> Any:
        self._settle()
        return self._pixels

    @images.setter
    def images(self, images: Any) -> None:
        self._settle()
        self._pixels = images

    @property
    def labels(self) -> Any:
        if self._order is not None:
            self._settle()
        return self._classes

    @labels.setter
    def labels(self, labels: Any) -> None:
        self._settle()
        self._classes = labels

    _images, _labels = images, labels  # programs assign to these, to train on other data

    @property
    def num_examples(self) -> int:
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next images and labels. A batch that ends an epoch is filled from the next one."""
        if fake_data:
            label = [1] + [0] * 9 if self.one_hot else 0
            return [[1] * 784] * batch_size, [label] * batch_size
        start = self._index_in_epoch
        if shuffle and not start and not self._epochs_completed:
            self._shuffle()
        self._index_in_epoch += batch_size
        if self._index_in_epoch <= self._num_examples:
            return self._rows(slice(start, self._index_in_epoch))
        last = self._rows(slice(start, self._num_examples))
        self._epochs_completed += 1
        self._index_in_epoch -= self._num_examples
        if shuffle:
            self._shuffle()
        first = self._rows(slice(self._index_in_epoch))
        return np.concatenate([last[0], first[0]]), np.concatenate([last[1], first[1]])

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._order = order if self._order is None else self._order[order]

    def _rows(self, span: slice) -> tuple[Any, Any]:
        rows = span if self._order is None else self._order[span]
        images = self._pixels[rows]
        if self._needs_scaling:
            images = images.astype(np.float32)
            images *= 1 / 255
        return images, self._classes[rows]

    def _settle(self) -> None:
        if self._needs_scaling or self._order is not None:
            self._pixels, self._classes = self._rows(slice(None))
            self._order, self._needs_scaling = None, False


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def _seed_numpy(seed: int | None) -> None:
    """As in TensorFlow this resets NumPy's global stream, at random if there is no seed at all."""
    if seed is not None:
        np.random.seed(get_seed(seed)[1])
    else:
        np.random.seed(None if get_default_graph().seed is None else get_seed(0)[0])


def _extract(file: Any, rank: int) -> Array:
    """The array in a compressed IDX file."""
    print("Extracting", file.name)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            magic, *shape = (int.from_bytes(stream.read(4)) for _ in range(rank + 1))
            if magic != _UNSIGNED_BYTES + rank:
                raise ValueError(f"Invalid magic number {magic} in the MNIST file {file.name}")
            # Neither the header nor the data decides the memory alone. The checksum comes last.
            data = bytearray()
            while piece := stream.read(_PIECE):
                data += piece[: prod(shape) - len(data)]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{file.name} is not a whole gzip file: {error}") from None
    if len(data) < prod(shape):
        raise ValueError(f"{file.name} is too short for its array of shape {shape}")
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8).reshape(shape)


def extract_images(f: Any) -> Array:
    return _extract(f, rank=3)[..., np.newaxis]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> Array:
    labels = _extract(f, rank=1)
    if one_hot and (highest := labels.max(initial=0)) >= num_classes:
        raise ValueError(f"{f.name} has the label {highest}, but there are {num_classes} classes")
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: Array, num_classes: int) -> Array:
    rows: Array = np.eye(num_classes)[labels_dense.ravel()]
    return rows


def maybe_download(filename: str, work_directory: Any, source_url: str) -> str:
    """The path of the file, which is fetched from `source_url` unless it is there already."""
    path = os.path.join(work_directory, filename)
    if os.path.exists(path):
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    with accessing(path):
        os.makedirs(work_directory or os.curdir, exist_ok=True)
    try:
        with urlopen(source_url, timeout=_PATIENCE) as response:
            data = response.read()
    except (OSError, HTTPException) as error:
        raise OSError(f"Cannot download {source_url} ({error}). Put a copy at {path}") from None
    write_bytes(path, data)
    print("Successfully downloaded", filename, len(data), "bytes.")
    return path


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = DEFAULT_SOURCE_URL,
) -> Datasets:
    """The three parts of the data in `train_dir`. Validation takes the first training examples."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))

    def opened(name: str) -> Any:
        url = (source_url or DEFAULT_SOURCE_URL) + name
        return open(maybe_download(name, train_dir, url), "rb")

    def read(part: str) -> tuple[Array, Array]:
        with opened(f"{part}-images-idx3-ubyte.gz") as file:
            images = extract_images(file)
        with opened(f"{part}-labels-idx1-ubyte.gz") as file:
            return images, extract_labels(file, one_hot)

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"`validation_size` is {validation_size}, not from 0 to {len(images)}")
    train = images[validation_size:], labels[validation_size:]
    validation = images[:validation_size], labels[:validation_size]
    parts = (train, validation, test)
    return Datasets(*(DataSet(x, y, dtype=dtype, reshape=reshape, seed=seed) for x, y in parts))


def load_mnist(train_dir: Any = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)
