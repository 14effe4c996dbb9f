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
    dilated = type in _UNDILATED and max(op.attrs.get("dilations", [1])) > 1
    if dilated and max(op.attrs["strides"]) == 1:
        return partial(_undilated, definition)
    if type.endswith("BackpropInput") and op.inputs[0].dtype.base_dtype is dtypes.int64:
        return lambda sizes, *rest, **attrs: definition(math.to_int32(sizes), *rest, **attrs)
    return _ALWAYS.get(type)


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
    rates, margins = sliding.dilations[1:-1], []
    for axis, (rate, padding) in enumerate(zip(rates, sliding.paddings[1:-1], strict=True)):
        total = (array.shape(filter[0])[axis] - 1) * rate if padding == "SAME" else 0
        margins.append(padding if isinstance(padding, tuple) else (total // 2, total - total // 2))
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
