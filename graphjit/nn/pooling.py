"""TensorFlow's pooling functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphjit.graph import dtypes
from graphjit.graph.scopes import name_scope
from graphjit.graph.tensor import Tensor
from graphjit.nn.lifting import in_two_dimensions
from graphjit.ops import array, math
from graphjit.ops.composite import composite, renamed
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.nn import pooling as ops
from graphjit.ops.nn.sliding import sliding_attrs

__all__ = [
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "avg_pool_v2",
    "dilation2d",
    "erosion2d",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_v2",
    "max_pool_with_argmax",
    "pool",
]

_OPS = {"MAX": (ops.MaxPool, ops.MaxPool3D), "AVG": (ops.AvgPool, ops.AvgPool3D)}


def _pool(kind: str, rank: int, x: Any, attrs: dict[str, Any], name: str | None) -> Tensor:
    op = _OPS[kind][rank == 3]
    if kind == "AVG" and attrs["padding"] == "EXPLICIT":
        raise TypeError('The padding of an average pool must be "SAME" or "VALID"')
    if rank == 1:
        return in_two_dimensions(lambda x: op(x, name=name, **attrs), x, attrs["data_format"])
    return op(x, name=name, **attrs)


def _pooling(kind: str, rank: int | None, default_name: str) -> Callable[..., Tensor]:
    """The function for one kind and rank; with no rank, the one that takes it from the input."""

    @composite(default_name, value="input")
    def pool(
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        """The maximum or the mean of each window of `ksize`. Padding counts toward neither."""
        x = convert_to_tensor(input, name="input")
        axes = rank or _spatial_rank(x, data_format)
        attrs = sliding_attrs(axes, data_format, padding, ksize=ksize, strides=strides)
        return _pool(kind, axes, x, attrs, name)

    return pool


def _spatial_rank(x: Tensor, data_format: str | None) -> int:
    if x.rank is None and data_format is None:
        raise ValueError(f"Give a data_format, since the rank of {x!r} is unknown")
    return (x.rank or len(data_format or "")) - 2


max_pool = _pooling("MAX", 2, "MaxPool")
max_pool1d = _pooling("MAX", 1, "MaxPool1d")
max_pool2d = _pooling("MAX", 2, "MaxPool2d")
max_pool3d = _pooling("MAX", 3, "MaxPool3D")
max_pool_v2 = _pooling("MAX", None, "MaxPool2d")
avg_pool = avg_pool2d = _pooling("AVG", 2, "AvgPool")
avg_pool1d = _pooling("AVG", 1, "AvgPool1D")
avg_pool3d = _pooling("AVG", 3, "AvgPool3D")
avg_pool_v2 = _pooling("AVG", None, "AvgPool")


@renamed(dilations="dilation_rate")
def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Pools by "MAX" or "AVG" over as many dimensions as `window_shape` has."""
    if pooling_type not in _OPS:
        raise ValueError(f'pooling_type must be "MAX" or "AVG", not {pooling_type!r}')
    rank = len(window_shape)
    steps = {"ksize": window_shape, "strides": strides, "dilations": dilation_rate}
    attrs = sliding_attrs(rank, data_format, padding, **steps)
    if max(attrs["dilations"]) == 1:
        del attrs["dilations"]  # TensorFlow's own pooling ops have no such attr
    elif padding == "SAME" or max(attrs["strides"]) > 1:
        raise ValueError('Dilated pooling needs "VALID" padding and strides of 1')
    if any(stride > size for stride, size in zip(attrs["strides"], attrs["ksize"], strict=True)):
        raise ValueError(f"The strides {strides} must not exceed the window {window_shape}")
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:
        return _pool(pooling_type, rank, input, attrs, scope)


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


@renamed(Targmax="output_dtype")
def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = None,
    name: str | None = None,
    include_batch_in_index: bool = False,
) -> MaxPoolWithArgmax:
    """Each window's maximum, and where it lies in the flattened image, or the flattened batch."""
    if data_format != "NHWC":
        raise ValueError(f'data_format must be "NHWC", not {data_format!r}')
    attrs = sliding_attrs(2, data_format, padding, ksize=ksize, strides=strides)
    attrs["Targmax"] = dtypes.as_dtype(output_dtype or dtypes.int64)
    attrs["include_batch_in_index"] = include_batch_in_index
    return MaxPoolWithArgmax(*ops.MaxPoolWithArgmax.many(input, name=name, **attrs))


@renamed(filters="filter", dilations="rates")
def dilation2d(
    input: Any, filter: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The maximum of each window plus `filter`, which is `[height, width, channels]`."""
    attrs = sliding_attrs(2, None, padding, strides=strides, rates=rates)
    return ops.Dilation2D(input, filter, name=name, **attrs)


@composite("erosion2d")
def erosion2d(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """The dual of `dilation2d`: the minimum of each window less the reflected `kernel`."""
    reflected = array.reverse(kernel, [0, 1])
    return -dilation2d(math.negative(value), reflected, strides, rates, padding, name)
