"""`tf.estimator.inputs`: input functions for arrays and data frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit.data import ops
from graphjit.data.dataset import Dataset
from graphjit.eager.signatures import TensorSpec
from graphjit.graph.arrays import as_strings
from graphjit.graph.dtypes import as_dtype
from graphjit.graph.tensor import Tensor
from graphjit.lazy import lacking


def _batches(
    columns: Sequence[Any], batch_size: int, num_epochs: int | None, shuffle: bool
) -> list[Tensor]:
    """A batch may span two epochs. The arrays are neither copied nor put in the graph."""
    given = [np.asarray(column) for column in columns]
    arrays = [as_strings(x) if x.dtype.kind in "OSU" else np.ascontiguousarray(x) for x in given]
    if len({x.shape[:1] for x in given}) > 1 or not given[0].ndim:
        shapes = [x.shape for x in given]
        raise ValueError(f"The arrays of x and y must have one length, but are {shapes}")
    specs = tuple(TensorSpec(x.shape[1:], as_dtype(x.dtype)) for x in arrays)
    rows = Dataset(ops.Arrays(arrays=arrays), specs)
    rows = rows.shuffle(max(len(arrays[0]), 1)) if shuffle else rows
    batches = rows.repeat(num_epochs).batch(batch_size, drop_remainder=num_epochs is None)
    return list(batches.make_one_shot_iterator().get_next())


def _require_choice(shuffle: Any) -> None:
    if not isinstance(shuffle, bool):
        raise ValueError(f"`shuffle` must be given, as True or False, not {shuffle!r}")


def _listed(name: str, arrays: Any) -> list[Any]:
    if not isinstance(arrays, dict):
        return [arrays]
    if not arrays:
        raise ValueError(f"`{name}` cannot be an empty dict")
    return list(arrays.values())


def _like(arrays: Any, tensors: list[Tensor]) -> Any:
    return dict(zip(arrays, tensors, strict=True)) if isinstance(arrays, dict) else tensors[0]


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """`x` and `y` are each an array or a dict of them. It needs no queue and no thread."""
    _require_choice(shuffle)

    def input_fn() -> Any:
        if not isinstance(x, dict | np.ndarray):
            raise TypeError(f"`x` must be a dict or an array, not a {type(x).__name__}")
        if isinstance(x, dict) and isinstance(y, dict) and (both := x.keys() & y.keys()):
            raise ValueError(f"`x` and `y` both have the keys {sorted(both)}")
        inputs, labels = _listed("x", x), [] if y is None else _listed("y", y)
        tensors = _batches([*inputs, *labels], batch_size, num_epochs, bool(shuffle))
        features = _like(x, tensors[: len(inputs)])
        return features if y is None else (features, _like(y, tensors[len(inputs) :]))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """`x` is a DataFrame, and `y` a Series or a DataFrame with the same index."""
    _require_choice(shuffle)
    if y is not None and not x.index.equals(y.index):
        raise ValueError("`x` and `y` must have the same index")
    features = {column: x[column].to_numpy(copy=True) for column in x.columns}
    is_frame = hasattr(y, "columns")
    targets = [] if y is None else [y[column] for column in y.columns] if is_frame else [y]
    columns = [*features.values(), *(target.to_numpy(copy=True) for target in targets)]

    def input_fn() -> Any:
        tensors = _batches(columns, batch_size, num_epochs, bool(shuffle))
        inputs, labels = _like(features, tensors[: len(features)]), tensors[len(features) :]
        if y is None:
            return inputs
        return inputs, dict(zip(y.columns, labels, strict=True)) if is_frame else labels[0]

    return input_fn


__getattr__ = lacking(globals())
