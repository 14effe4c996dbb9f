"""Initializers: given a shape and a dtype, each makes the first value of a variable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import prod, sqrt
from typing import Any, ClassVar, Self

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, linalg, math, random
from graphjit.ops.basic import constant

__all__ = [
    "constant_initializer",
    "glorot_normal_initializer",
    "glorot_uniform_initializer",
    "ones_initializer",
    "orthogonal_initializer",
    "random_normal_initializer",
    "random_uniform_initializer",
    "truncated_normal_initializer",
    "uniform_unit_scaling_initializer",
    "variance_scaling_initializer",
    "zeros_initializer",
]

TRUNCATED_DEVIATION = 0.8796256610342398  # of a standard normal that is cut off at 2


class Initializer:
    """The base class. Users' subclasses override `__call__`; ours are dataclasses with `_value`."""

    dtype: Any
    _floats_only: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.dtype = as_dtype(self.dtype)
        if self._floats_only and not self.dtype.is_floating:
            raise ValueError(f"{type(self).__name__} makes floats, not {self.dtype.name}")

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        if partition_info is not None:
            raise NotImplementedError("`partition_info`: variables cannot be partitioned")
        return self._value(shape, as_dtype(self.dtype if dtype is None else dtype))

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        settings = [field.name for field in fields(self) if field.init]  # type: ignore[arg-type]
        return {name: getattr(self, name) for name in settings} | {"dtype": self.dtype.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@dataclass(eq=False)
class Zeros(Initializer):
    dtype: Any = dtypes.float32

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return array.zeros(shape, dtype)


@dataclass(eq=False)
class Ones(Initializer):
    dtype: Any = dtypes.float32

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return array.ones(shape, dtype)


@dataclass(eq=False)
class Constant(Initializer):
    value: Any = 0
    dtype: Any = dtypes.float32
    verify_shape: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (np.isscalar(self.value) or isinstance(self.value, list | tuple | np.ndarray)):
            raise TypeError(f"The value must be a scalar, a list or an array, not {self.value!r}")

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self.verify_shape)


@dataclass(eq=False)
class RandomUniform(Initializer):
    minval: Any = 0
    maxval: Any = None
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return random.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclass(eq=False)
class RandomNormal(Initializer):
    mean: Any = 0.0
    stddev: Any = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32
    _floats_only = True

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return random.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    def _value(self, shape: Any, dtype: DType) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass(eq=False)
class UniformUnitScaling(Initializer):
    """Uniform, with a range that keeps the variance of `x @ weights` that of `x`."""

    factor: float = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32
    _floats_only = True

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        limit = self.factor * sqrt(3 / max(1, prod(map(int, shape[:-1]))))
        return random.random_uniform(shape, -limit, limit, dtype, self.seed)


@dataclass(eq=False)
class VarianceScaling(Initializer):
    """Draws with a variance of `scale` over the number of a unit's inputs, outputs or both."""

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None
    dtype: Any = dtypes.float32
    _floats_only = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.distribution = str(self.distribution).lower()
        if self.scale <= 0:
            raise ValueError(f"`scale` must be positive, not {self.scale}")
        if self.mode not in (modes := list(_fans([]))):
            raise ValueError(f"`mode` must be one of {modes}, not {self.mode!r}")
        distributions = ["normal", "truncated_normal", "uniform", "untruncated_normal"]
        if self.distribution not in distributions:
            raise ValueError(f"`distribution` is {self.distribution!r}, not one of {distributions}")

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        variance = self.scale / max(1, _fans([int(size) for size in shape])[self.mode])
        if self.distribution == "uniform":
            limit = sqrt(3 * variance)
            return random.random_uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.random_normal(shape, 0.0, sqrt(variance), dtype, self.seed)
        deviation = sqrt(variance) / TRUNCATED_DEVIATION
        return random.truncated_normal(shape, 0.0, deviation, dtype, self.seed)


def _fans(shape: Sequence[int]) -> dict[str, float]:
    """A kernel's last two axes are its inputs and outputs; any before them are its window."""
    fan_out = prod(shape[:-2]) * prod(shape[-1:])
    fan_in = prod(shape[:-1]) if len(shape) > 1 else fan_out
    return {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}


def _preset(name: str, scale: float, mode: str, distribution: str) -> type[VarianceScaling]:
    class Preset(VarianceScaling):
        def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
            super().__init__(scale, mode, distribution, seed, dtype)

        def get_config(self) -> dict[str, Any]:
            return {"seed": self.seed, "dtype": self.dtype.name}

    Preset.__name__ = Preset.__qualname__ = name
    return Preset


GlorotNormal = _preset("GlorotNormal", 1.0, "fan_avg", "truncated_normal")
GlorotUniform = _preset("GlorotUniform", 1.0, "fan_avg", "uniform")
HeNormal = _preset("HeNormal", 2.0, "fan_in", "truncated_normal")
HeUniform = _preset("HeUniform", 2.0, "fan_in", "uniform")
LecunNormal = _preset("LecunNormal", 1.0, "fan_in", "truncated_normal")
LecunUniform = _preset("LecunUniform", 1.0, "fan_in", "uniform")


@dataclass(eq=False)
class Orthogonal(Initializer):
    """Orthonormal rows or columns, once all axes but the last are merged."""

    gain: Any = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32
    _floats_only = True

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"An orthogonal variable needs two or more axes, not shape {shape}")
        rows, columns = prod(map(int, shape[:-1])), int(shape[-1])
        tall = [max(rows, columns), min(rows, columns)]
        q, r = linalg.qr(random.random_normal(tall, dtype=dtype, seed=self.seed))
        q *= math.sign(array.diag_part(r))  # so that every orthogonal matrix is as likely
        return array.reshape(self.gain * (array.transpose(q) if rows < columns else q), shape)


@dataclass(eq=False)
class Identity(Initializer):
    gain: Any = 1.0
    dtype: Any = dtypes.float32
    _floats_only = True

    def _value(self, shape: Any, dtype: DType) -> Tensor:
        if len(shape) != 2:
            raise ValueError(f"An identity matrix has two axes, not shape {shape}")
        return math.multiply(array.eye(int(shape[0]), int(shape[1]), dtype=dtype), self.gain)


constant_initializer = Constant
glorot_normal_initializer = GlorotNormal
glorot_uniform_initializer = GlorotUniform
ones_initializer = Ones
orthogonal_initializer = Orthogonal
random_normal_initializer = RandomNormal
random_uniform_initializer = RandomUniform
truncated_normal_initializer = TruncatedNormal
uniform_unit_scaling_initializer = UniformUnitScaling
variance_scaling_initializer = VarianceScaling
zeros_initializer = Zeros
