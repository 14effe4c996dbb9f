"""Rewrites, for export, of the forward ops that TensorFlow lacks or takes in fewer forms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from graphjit.graph import dtypes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.definition import OpDef
from graphjit.ops.nn.activations import softplus
from graphjit.ops.nn.convolution import CONV_2D
from graphjit.ops.nn.sliding import Sliding

Rewrite: TypeAlias = Callable[..., Any]  # takes the op's inputs and attrs, and gives its outputs

_ALWAYS: dict[str, Rewrite] = {
    "BroadcastLike": lambda x, like: array.broadcast_to(x, array.shape(like)),
    "LogSigmoid": lambda x: -softplus(-x),
    "ReshapeLike": lambda x, like: array.reshape(x, array.shape(like)),
}
_CROSS_ENTROPIES = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
_UNDILATED = ("AvgPool", "AvgPool3D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "MaxPool3D")


def rewrite_for(op: Operation) -> Rewrite | None:
    type, definition = op.type, op.definition
    if type in _CROSS_ENTROPIES and op.outputs[1].rank != 2:
        return partial(_on_rows, definition)
    if type in ("LowerBound", "UpperBound") and op.inputs[0].rank != 2:
        return partial(_searching_rows, definition)
    dilated = type in _UNDILATED and max(_dilations(op)) > 1
    if dilated and max(op.attrs["strides"]) == 1:
        return partial(_undilated, definition)
    if type == "Conv2DBackpropInput" and max(op.attrs["strides"]) == 1 < max(_dilations(op)):
        return _dilated_transpose
    if type == "DepthwiseConv2dNative" and _slides_along_one_row(op):
        return partial(_with_equal_strides, definition)
    if type.endswith("BackpropInput") and op.inputs[0].dtype.base_dtype is dtypes.int64:
        return lambda sizes, *rest, **attrs: definition(math.to_int32(sizes), *rest, **attrs)
    return _ALWAYS.get(type)


def _dilations(op: Operation) -> list[int]:
    return list(op.attrs.get("dilations", [1]))


def _slides_along_one_row(op: Operation) -> bool:
    sliding = Sliding(**op.attrs)
    height = sliding.arranged_sizes(op.inputs[0].sizes)[1]
    is_padded = isinstance(sliding.paddings[1], tuple) and any(sliding.paddings[1])
    return height == 1 and not is_padded and sliding.strides[1] != sliding.strides[2]


def _with_equal_strides(definition: OpDef, x: Tensor, filter: Tensor, **attrs: Any) -> Tensor:
    sliding = Sliding(**attrs)
    stride = sliding.strides[2]
    attrs["strides"] = sliding.restored([1, stride, stride, 1])
    return definition(x, filter, **attrs)


def _dilated_transpose(sizes: Tensor, filter: Tensor, grad: Tensor, **attrs: Any) -> Tensor:
    """As a convolution with the filter mirrored, which TensorFlow can dilate."""
    sliding, paddings = Sliding(**attrs), [(0, 0)] * 4
    for axis in (1, 2):
        reach, (before, after) = _reach_and_margins(sliding, filter, axis)
        paddings[axis] = reach - before, reach - after
    mirrored = array.transpose(array.reverse(filter, [0, 1]), [0, 1, 3, 2])
    attrs |= {"padding": "VALID", "explicit_paddings": []}
    return CONV_2D.forward(array.pad(grad, list(sliding.restored(paddings))), mirrored, **attrs)


def _reach_and_margins(sliding: Sliding, filter: Tensor, axis: int) -> tuple[Any, Any]:
    """How far a window's last tap is from its first, and the padding, for a stride of 1."""
    reach = (array.shape(filter)[axis - 1] - 1) * sliding.dilations[axis]
    named = {"SAME": (reach // 2, reach - reach // 2), "VALID": (0, 0)}
    return reach, named.get(str(sliding.paddings[axis]), sliding.paddings[axis])


def _on_rows(definition: OpDef, logits: Tensor, labels: Tensor) -> list[Tensor]:
    """With all the batch axes as one."""
    shape = array.shape(logits)
    if labels.dtype.is_integer:
        rows = array.reshape(logits, [-1, shape[-1]]), array.reshape(labels, [-1])
    else:
        shape = array.broadcast_dynamic_shape(shape, array.shape(labels))
        a, b = (array.broadcast_to(x, shape) for x in (logits, labels))
        rows = array.reshape(a, [-1, shape[-1]]), array.reshape(b, [-1, shape[-1]])
    loss, backprop = definition.many(*rows)
    return [array.reshape(loss, shape[:-1]), array.reshape(backprop, shape)]


def _searching_rows(definition: OpDef, ordered: Tensor, values: Tensor, **attrs: Any) -> Tensor:
    count = math.reduce_prod(array.shape(ordered)[:-1])
    rows = (array.reshape(x, [count, array.shape(x)[-1]]) for x in (ordered, values))
    return array.reshape(definition(*rows, **attrs), array.shape(values))


def _undilated(definition: OpDef, x: Tensor, *filter: Tensor, **attrs: Any) -> Tensor:
    """The positions that one dilated window reads go to an image of their own in the batch."""
    sliding = Sliding(**attrs)
    rank = sliding.rank
    rates, positions = sliding.dilations[1:-1], range(1, rank - 1)
    margins = [_reach_and_margins(sliding, filter[0], n)[1] for n in positions] if filter else None
    x = array.transpose(x, sliding.arranged(range(rank)))
    paddings, crops = array.required_space_to_batch_paddings(array.shape(x)[1:-1], rates, margins)
    plain: dict[str, Any] = {
        "strides": [1] * rank,
        "padding": "VALID",
        "data_format": "NDHWC" if rank == 5 else "NHWC",
    }
    plain |= {} if filter else {"ksize": sliding.arranged(attrs["ksize"])}
    y = definition(array.space_to_batch_nd(x, rates, paddings), *filter, **plain)
    return array.transpose(array.batch_to_space_nd(y, rates, crops), sliding.restored(range(rank)))
