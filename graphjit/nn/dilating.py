"""Dilates any op on windows, by running it on the interleaved grids of its input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.static import constant_value

__all__ = ["with_space_to_batch"]


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: str,
    op: Callable[[Tensor, int, str], Tensor],
    filter_shape: Any = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """`op(input, len(dilation_rate), padding)`, as if its taps were `dilation_rate` apart."""
    x, rates = convert_to_tensor(input, name="input"), convert_to_tensor(dilation_rate)
    if rates.rank != 1 or not rates.shape.is_fully_defined():
        raise ValueError(f"dilation_rate must be a vector of known length, not {rates!r}")
    count, known = int(rates.shape[0]), constant_value(rates)
    first = 2 if (data_format or "").startswith("NC") else 1
    axes = list(range(first, first + count) if spatial_dims is None else spatial_dims)
    if axes != sorted(set(axes)) or axes[0] < 1:
        raise ValueError(f"spatial_dims must be rising, and after the batch, unlike {axes}")
    if known is not None and (known < 1).any():
        raise ValueError(f"dilation_rate must be positive, not {known}")
    if known is not None and (known == 1).all():
        return op(x, count, padding)

    # Every axis up to the last spatial one gets a block, which is 1 for those that are not spatial.
    places = np.array(axes, np.int32)[:, None] - 1
    block = array.tensor_scatter_update(array.ones([axes[-1]], rates.dtype), places, rates)
    margins = array.scatter_nd(places, _margins(rates, padding, filter_shape), [axes[-1], 2])
    lengths = array.shape(x)[1 : 1 + axes[-1]]
    paddings, crops = array.required_space_to_batch_paddings(lengths, block, margins)
    y = op(array.space_to_batch_nd(x, block, paddings), count, "VALID")
    return array.batch_to_space_nd(y, block, crops)


def _margins(rates: Tensor, padding: str, filter_shape: Any) -> Tensor:
    """The padding before and after each spatial axis that the dilated filter needs."""
    if padding == "VALID":
        return array.zeros([rates.shape[0], 2], rates.dtype)
    if padding != "SAME" or filter_shape is None:
        raise ValueError(f'padding must be "VALID", or "SAME" with a filter_shape, not {padding!r}')
    total = (math.to_int32(filter_shape)[: rates.shape[0]] - 1) * rates
    return array.stack([total // 2, total - total // 2], 1)
