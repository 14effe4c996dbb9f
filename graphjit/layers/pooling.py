"""The pooling layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from graphjit import nn
from graphjit.graph.tensor import Tensor
from graphjit.layers.base import InputSpec
from graphjit.layers.standard import StandardLayer, function_of, layout, one_of, per_axis

__all__ = [
    "AveragePooling1D",
    "AveragePooling2D",
    "AveragePooling3D",
    "MaxPooling1D",
    "MaxPooling2D",
    "MaxPooling3D",
    "average_pooling1d",
    "average_pooling2d",
    "average_pooling3d",
    "max_pooling1d",
    "max_pooling2d",
    "max_pooling3d",
]


@dataclass(eq=False, repr=False)
class _Pooling(StandardLayer):
    rank: ClassVar[int]
    _pool: ClassVar[Callable[..., Tensor]]

    pool_size: Any
    strides: Any
    padding: str = "valid"
    data_format: str = "channels_last"
    name: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pool_size = per_axis("pool_size", self.pool_size, self.rank)
        self.strides = per_axis("strides", self.strides, self.rank)
        self.padding = one_of("padding", self.padding, "valid", "same")
        self._layout = layout(self.data_format, self.rank)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Tensor) -> Tensor:
        pool = type(self)._pool
        return pool(inputs, self.pool_size, self.strides, self.padding.upper(), self._layout)


class MaxPooling1D(_Pooling):
    """The maximum of each window of a sequence."""

    rank, _pool = 1, nn.max_pool1d


class MaxPooling2D(_Pooling):
    """The maximum of each window of an image."""

    rank, _pool = 2, nn.max_pool


class MaxPooling3D(_Pooling):
    """The maximum of each window of a volume."""

    rank, _pool = 3, nn.max_pool3d


class AveragePooling1D(_Pooling):
    """The mean of each window of a sequence."""

    rank, _pool = 1, nn.avg_pool1d


class AveragePooling2D(_Pooling):
    """The mean of each window of an image."""

    rank, _pool = 2, nn.avg_pool


class AveragePooling3D(_Pooling):
    """The mean of each window of a volume."""

    rank, _pool = 3, nn.avg_pool3d


max_pooling1d = function_of(MaxPooling1D, "max_pooling1d")
max_pooling2d = function_of(MaxPooling2D, "max_pooling2d")
max_pooling3d = function_of(MaxPooling3D, "max_pooling3d")
average_pooling1d = function_of(AveragePooling1D, "average_pooling1d")
average_pooling2d = function_of(AveragePooling2D, "average_pooling2d")
average_pooling3d = function_of(AveragePooling3D, "average_pooling3d")
