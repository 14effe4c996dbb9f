"""The dense, dropout and flattening layers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.shapes import TensorShape, element_count
from graphjit.graph.tensor import Tensor
from graphjit.layers.base import InputSpec
from graphjit.layers.standard import ZEROS, StandardLayer, by_phase, function_of, is_channels_first
from graphjit.ops import array, math
from graphjit.ops.basic import identity

__all__ = ["Dense", "Dropout", "Flatten", "dense", "dropout", "flatten"]


@dataclass(eq=False, repr=False)
class Dense(StandardLayer):
    """`activation(inputs @ kernel + bias)`, over the last axis of the inputs."""

    units: int
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = ZEROS
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    trainable: bool = True
    name: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.units, self.input_spec = int(self.units), InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if dtypes.as_dtype(self.dtype or "float32") not in dtypes.INEXACT:
            raise TypeError(f"Layer {self.name} needs floats or complex numbers, not {self.dtype}")
        features = self._fix_size(TensorShape(input_shape), -1)
        self.kernel = self._add("kernel", [features, self.units])
        self.bias = self._add("bias", [self.units]) if self.use_bias else None
        self.built = True

    def call(self, inputs: Tensor) -> Any:
        x = math.cast(inputs, self.kernel.dtype.base_dtype)
        y = math.matmul(x, self.kernel) if x.rank == 2 else math.tensordot(x, self.kernel, 1)
        y = y if self.bias is None else nn.bias_add(y, self.bias)
        return y if self.activation is None else self.activation(y)


@dataclass(eq=False, repr=False)
class Dropout(StandardLayer):
    """In training, zeroes a share `rate` of the inputs and scales up the rest."""

    rate: Any = 0.5
    noise_shape: Any = None
    seed: int | None = None
    name: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.rate, int | float) and not 0 <= self.rate <= 1:
            raise ValueError(f"The rate of dropout must be between 0 and 1, not {self.rate}")

    def call(self, inputs: Tensor, training: Any = False) -> Any:
        def dropped() -> Tensor:
            return nn.dropout(inputs, noise_shape=self.noise_shape, seed=self.seed, rate=self.rate)

        drops = not isinstance(self.rate, int | float) or self.rate > 0
        return by_phase(drops and training, dropped, lambda: identity(inputs))


@dataclass(eq=False, repr=False)
class Flatten(StandardLayer):
    """Makes each example a vector, in the order that puts the channels last."""

    data_format: str | None = "channels_last"
    name: Any = None

    def call(self, inputs: Tensor) -> Tensor:
        if inputs.rank == 0:
            raise ValueError(f"Layer {self.name} needs a batch of examples, not {inputs!r}")
        if is_channels_first(self.data_format) and inputs.rank not in (None, 1):
            inputs = array.transpose(inputs, [0, *range(2, len(inputs.shape)), 1])
        features = None if inputs.sizes is None else element_count(inputs.sizes[1:])
        if features:
            return array.reshape(inputs, [-1, features])
        shape = array.shape(inputs)
        return array.reshape(inputs, [shape[0], math.reduce_prod(shape[1:])])


dense = function_of(Dense, "dense", "reuse")
dropout = function_of(Dropout, "dropout", "training name")
flatten = function_of(Flatten, "flatten", "name data_format")
