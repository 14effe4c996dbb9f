"""Non-maximum suppression: keeps the best of each group of boxes that overlap."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, merge_size, merge_sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops.axes import widened_array
from graphjit.ops.composite import composite
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient

__all__ = ["non_max_suppression"]


def _chosen_shape(boxes: Sizes, scores: Sizes, *scalars: Sizes) -> Sizes:
    merge_sizes(boxes, (None, 4))
    merge_size(with_rank(boxes, 2)[0], with_rank(scores, 1)[0])
    for scalar in scalars:
        with_rank(scalar, 0)
    return (None,)


def _suppress(ctx: HostContext, *inputs: ir.Array) -> ir.Array:
    boxes, scores, most, greatest_overlap, least_score = map(widened_array, inputs)
    try:
        _chosen_shape(*(x.shape for x in inputs))
    except ValueError as error:
        raise ctx.error(f"it takes boxes of shape [n, 4] and n scores: {error}") from None
    if most < 0 or not 0 <= greatest_overlap <= 1:
        raise ctx.error("`max_output_size` cannot be negative, and `iou_threshold` is in [0, 1]")
    low, high = np.sort(boxes.reshape(-1, 2, 2), axis=1).swapaxes(0, 1)  # either diagonal will do
    areas = np.prod(high - low, axis=1)
    left = np.argsort(-scores, kind="stable")
    left = left[scores[left] > least_score]
    chosen: list[int] = []
    while left.size and len(chosen) < most:
        best, left = left[0], left[1:]
        chosen.append(best)
        sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        with np.errstate(invalid="ignore"):
            left = left[~(shared / (areas[best] + areas[left] - shared) > greatest_overlap)]
    return np.array(chosen, np.int32)


NonMaxSuppression = OpDef(
    "NonMaxSuppressionV3",
    inputs={
        "boxes": "T",
        "scores": "T",
        "max_output_size": dtypes.int32,
        "iou_threshold": "T_threshold",
        "score_threshold": "T_threshold",
    },
    dtypes={"T": dtypes.FLOATS, "T_threshold": dtypes.FLOATS},
    output=dtypes.int32,
    shape=lambda *inputs: _chosen_shape(*(x.sizes for x in inputs)),
    host=_suppress,
    gradient=no_gradient,
)


@composite("non_max_suppression")
def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the boxes that stay, best first."""
    iou_threshold = float(iou_threshold) if isinstance(iou_threshold, int) else iou_threshold
    return NonMaxSuppression(boxes, scores, max_output_size, iou_threshold, score_threshold)
