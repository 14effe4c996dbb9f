"""Writes a stand-in for MNIST, in its formats and sizes, from scikit-learn's 1,797 digits."""

import gzip
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits


def write_idx(path, array):
    header = np.array([0x800 + array.ndim, *array.shape], ">u4")
    path.write_bytes(gzip.compress(header.tobytes() + array.tobytes(), compresslevel=1))


def main(folder):
    digits, random, arrays = load_digits(), np.random.default_rng(0), {}
    large = (ndimage.zoom(digits.images, (1, 2.5, 2.5), order=1) * 255 / 16).astype(np.uint8)
    padded = np.pad(large, ((0, 0), (6, 6), (6, 6)))
    shifted = np.lib.stride_tricks.sliding_window_view(padded, (28, 28), axis=(1, 2))
    folder.mkdir(parents=True, exist_ok=True)
    for split, prefix, count in ("train", "train", 60_000), ("test", "t10k", 10_000):
        chosen = random.integers(len(large), size=count)
        images = arrays[f"x_{split}"] = shifted[chosen, *random.integers(5, size=(2, count))]
        labels = arrays[f"y_{split}"] = digits.target[chosen].astype(np.uint8)
        write_idx(folder / f"{prefix}-images-idx3-ubyte.gz", images)
        write_idx(folder / f"{prefix}-labels-idx1-ubyte.gz", labels)
    np.savez(folder / "mnist.npz", **arrays)


main(Path(sys.argv[1]))
