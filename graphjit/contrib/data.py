"""tf.contrib.data: transformations for `Dataset.apply`, and the first home of tf.data."""

from __future__ import annotations

from typing import Any

from graphjit.compat.forwarding import forward
from graphjit.data.experimental import Transformation


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


forward(__name__, "graphjit.data.experimental", "graphjit.data")
