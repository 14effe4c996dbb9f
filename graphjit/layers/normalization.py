"""The batch normalisation layer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import TensorShape
from graphjit.graph.tensor import Tensor
from graphjit.layers.base import InputSpec
from graphjit.layers.standard import ONES, ZEROS, StandardLayer, by_phase, function_of
from graphjit.ops import array, math
from graphjit.ops.basic import stop_gradient
from graphjit.ops.nn.sliding import LAYOUTS
from graphjit.ops.state import assign_sub
from graphjit.ops.static import constant_value

__all__ = ["BatchNormalization", "batch_normalization"]


@dataclass(eq=False, repr=False)
class BatchNormalization(StandardLayer):
    """Gives each feature along `axis` a learned mean `beta` and deviation `gamma`.

    Training normalises by the batch's moments and inference by their moving averages. Those move
    only when the ops in `GraphKeys.UPDATE_OPS` are run.
    """

    axis: Any = -1
    momentum: Any = 0.99
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = ZEROS
    gamma_initializer: Any = ONES
    moving_mean_initializer: Any = ZEROS
    moving_variance_initializer: Any = ONES
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    renorm: bool = False
    renorm_clipping: Mapping[str, Any] | None = None
    renorm_momentum: Any = 0.99
    fused: bool | None = None
    trainable: bool = True
    virtual_batch_size: int | None = None
    adjustment: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None
    name: Any = None

    def build(self, input_shape: Any) -> None:
        shape = TensorShape(input_shape)
        rank = len(shape)
        axes = self._feature_axes(rank)
        self.input_spec = InputSpec(ndim=rank)
        # Virtual batches add axis 1, which tells them apart.
        sizes = [self._fix_size(shape, axis) if axis in axes else 1 for axis in range(rank)]
        self._summed = [axis for axis in range(rank) if axis not in axes]
        if self.virtual_batch_size:
            sizes, self._summed = [1, *sizes], [axis and axis + 1 for axis in self._summed]
        self._broadcast_shape = sizes
        stored = sizes if len(axes) > 1 or self.virtual_batch_size else [sizes[axes[0]]]
        self._precision = dtypes.float64 if self.dtype == "float64" else dtypes.float32
        self._layout = self._fused_layout(rank, axes)

        def add(role: str, trainable: bool = False) -> Any:
            return self._add(role, stored, dtype=self._precision, trainable=trainable)

        self.gamma = add("gamma", True) if self.scale else None
        self.beta = add("beta", True) if self.center else None
        self.moving_mean, self.moving_variance = add("moving_mean"), add("moving_variance")
        if self.renorm:
            self.renorm_mean_initializer = self.moving_mean_initializer
            self.moving_stddev_initializer = self.renorm_stddev_initializer = self._initial_stddev
            self.moving_stddev = add("moving_stddev")
            self.renorm_mean, self.renorm_stddev = add("renorm_mean"), add("renorm_stddev")
        self.built = True

    def call(self, inputs: Tensor, training: Any = False) -> Any:
        kept: list[Any] = [self.moving_mean, self.moving_variance]
        if self.renorm:
            kept += [self.moving_stddev, self.renorm_mean, self.renorm_stddev]

        def train() -> list[Tensor]:
            y, mean, variance = self._normalize(inputs, True)
            return [y, *self._changes(mean, variance)]

        def infer() -> list[Tensor]:
            return [self._normalize(inputs, False)[0], *map(array.zeros_like, kept)]

        y, *changes = by_phase(training, train, infer)
        if training is not None and constant_value(training) in (None, True):
            for variable, change in zip(kept, changes, strict=True):
                with name_scope("AssignMovingAvg") as scope:
                    self.add_update(assign_sub(variable, change, name=scope))
        return y

    def _feature_axes(self, rank: int) -> list[int]:
        given = list(self.axis) if isinstance(self.axis, list | tuple) else [self.axis]
        axes = [axis % rank for axis in given if -rank <= axis < rank]
        if not axes or len(set(axes)) != len(given):
            raise ValueError(f"axis must name different axes out of {rank}, not {self.axis}")
        if set(self.renorm_clipping or ()) - {"rmin", "rmax", "dmax"}:
            raise ValueError(f"renorm_clipping takes rmin, rmax and dmax: {self.renorm_clipping}")
        size = self.virtual_batch_size
        if size is not None and (size < 1 or 0 in axes or self.adjustment):
            raise ValueError("virtual_batch_size must be positive, without axis 0 or an adjustment")
        return axes

    def _fused_layout(self, rank: int, axes: list[int]) -> str | None:
        """Where TensorFlow uses its fused op, whose moving variance is the unbiased one."""
        plain = not (self.renorm or self.virtual_batch_size or self.adjustment)
        fusable = self.dtype != "float64" and rank in (4, 5) and axes in ([1], [rank - 1])
        if plain and fusable and self.fused in (None, True):
            return LAYOUTS[rank - 2][axes == [1]]
        return None

    def _initial_stddev(self, shape: Any, dtype: Any = None) -> Tensor:
        return math.sqrt(self.moving_variance_initializer(shape, dtype=dtype))

    def _normalize(self, x: Tensor, training: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The output, and the mean and variance that it was normalised by."""
        gamma = array.ones_like(self.moving_mean) if self.gamma is None else self.gamma
        beta = array.zeros_like(self.moving_mean) if self.beta is None else self.beta
        moments = self.moving_mean, self.moving_variance
        if self._layout:
            return nn.fused_batch_norm(
                x, gamma, beta, *moments, self.epsilon, self._layout, training
            )
        values = math.cast(x, self._precision)
        if self.virtual_batch_size:
            shape = array.concat([[self.virtual_batch_size, -1], array.shape(x)[1:]], 0)
            values = array.reshape(values, shape)
        gamma, beta, mean, variance = map(self._broadcastable, (gamma, beta, *moments))
        if training:
            mean, variance = nn.moments(values, self._summed, keep_dims=True)
            for factor, shift in self._corrections(x, mean, variance):
                gamma, beta = factor * gamma, shift * gamma + beta
        y = nn.batch_normalization(values, mean, variance, beta, gamma, self.epsilon)
        if self.virtual_batch_size:
            y = array.reshape(y, array.shape(x))
            mean, variance = (math.reduce_mean(each, 1) for each in (mean, variance))
        stored = self.moving_mean.shape
        return math.cast(y, x.dtype), array.reshape(mean, stored), array.reshape(variance, stored)

    def _broadcastable(self, weight: Any) -> Tensor:
        return array.reshape(weight, self._broadcast_shape)

    def _corrections(self, x: Tensor, mean: Tensor, variance: Tensor) -> list[Any]:
        """Scales and shifts that come between normalising and `gamma` and `beta`, last first."""
        corrections: list[Any] = [self.adjustment(array.shape(x))] if self.adjustment else []
        if self.renorm:  # toward the moving moments (Ioffe, 2017)
            limits = {"rmin": 0.0, "rmax": float("inf"), "dmax": float("inf")}
            limits |= {key: x for key, x in (self.renorm_clipping or {}).items() if x is not None}
            stddev = math.maximum(self._broadcastable(self.renorm_stddev), self.epsilon**0.5)
            ratio = math.sqrt(variance + self.epsilon) / stddev
            drift = (mean - self._broadcastable(self.renorm_mean)) / stddev
            ratio = math.clip_by_value(ratio, limits["rmin"], limits["rmax"])
            drift = math.clip_by_value(drift, -limits["dmax"], limits["dmax"])
            corrections.append((stop_gradient(ratio), stop_gradient(drift)))
        return corrections

    def _changes(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        """What one training step takes from each moving average."""

        def toward(target: Tensor, average: Any, momentum: Any = self.momentum) -> Tensor:
            return math.subtract(average, target) * math.cast(1.0 - momentum, self._precision)

        if not self.renorm:
            return [toward(mean, self.moving_mean), toward(variance, self.moving_variance)]
        stddev = math.sqrt(variance + self.epsilon)
        stddev_change = toward(stddev, self.moving_stddev)
        new_variance = nn.relu(math.square(self.moving_stddev - stddev_change) - self.epsilon)
        return [
            toward(mean, self.moving_mean),
            self.moving_variance - new_variance,
            stddev_change,
            toward(mean, self.renorm_mean, self.renorm_momentum),
            toward(stddev, self.renorm_stddev, self.renorm_momentum),
        ]


batch_normalization = function_of(
    BatchNormalization,
    "batch_normalization",
    "training trainable name reuse renorm renorm_clipping renorm_momentum fused "
    "virtual_batch_size adjustment",
)
