"""tf.contrib.nn: the dropout for self-normalising networks."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.lazy import lacking
from graphjit.ops.composite import composite

__all__ = ["alpha_dropout"]

__getattr__ = lacking(globals())

_LOWEST_SELU = -1.7580993408473766


@composite("alpha_dropout")
def alpha_dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: int | None = None, name: Any = None
) -> Any:
    """Drops to SELU's lowest value, then restores a mean of 0 and a variance of 1."""
    if isinstance(keep_prob, int | float) and not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be in (0, 1], not {keep_prob}")
    x = tf.convert_to_tensor(x, name="x")
    keep = tf.convert_to_tensor(keep_prob, x.dtype, "keep_prob")
    shape = tf.shape(x) if noise_shape is None else noise_shape
    is_kept = tf.random_uniform(shape, dtype=x.dtype, seed=seed) >= 1 - keep
    centred = tf.where_v2(is_kept, x, _LOWEST_SELU) - _LOWEST_SELU * (1 - keep)
    return tf.multiply(centred, tf.rsqrt(keep + keep * (1 - keep) * _LOWEST_SELU**2), name)
