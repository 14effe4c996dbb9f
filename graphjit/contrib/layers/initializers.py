"""The initializers of Glorot and He, under their older names."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.ops.initializers import TRUNCATED_DEVIATION, VarianceScaling

__all__ = ["variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d"]


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = tf.float32,
) -> VarianceScaling:
    if not tf.as_dtype(dtype).is_floating:
        raise TypeError(f"This initializer makes floats, not {tf.as_dtype(dtype).name}")
    if mode not in (modes := ("FAN_IN", "FAN_OUT", "FAN_AVG")):
        raise TypeError(f"mode must be one of {modes}, not {mode!r}")
    if uniform:
        return VarianceScaling(factor, mode.lower(), "uniform", seed, dtype)
    # tf.contrib makes up for the truncation with a rounded 1.3, in place of the exact ratio.
    scale = factor * 1.3 * TRUNCATED_DEVIATION**2
    return VarianceScaling(scale, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = tf.float32
) -> VarianceScaling:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer
