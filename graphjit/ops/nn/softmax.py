"""Softmax over the last axis, its logarithm, and the cross-entropies that share their pieces."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import InvalidArgumentError
from graphjit.graph.dtypes import FLOATS, INDICES
from graphjit.graph.shapes import Sizes, broadcast_sizes, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import check_range, require_rank, widened
from graphjit.ops.composite import renamed
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.static import constant_value

__all__ = ["log_softmax", "softmax"]


class _Softmax:
    """The steps of a softmax. The compiler drops those that nothing reads."""

    def __init__(self, logits: ir.Node) -> None:
        require_rank(logits.shape, 1)
        self._shape, self._last = logits.shape, [logits.rank - 1]
        logits = widened(logits)
        top = ir.reduce("maximum", logits, self._last)
        self.shifted = ir.apply("subtract", logits, self.for_each_class(top))
        powers = ir.apply("exp", self.shifted)
        total = self.sum(powers)
        self.log_total = ir.apply("log", total)
        scale = self.for_each_class(ir.apply("divide", 1, total))
        self.probabilities = ir.apply("multiply", powers, scale)
        self.logarithms = ir.apply("subtract", self.shifted, self.for_each_class(self.log_total))

    def sum(self, x: ir.Node) -> ir.Node:
        return ir.reduce("add", x, self._last)

    def for_each_class(self, x: ir.Node) -> ir.Node:
        return ir.expand(x, self._shape, self._last)


def _softmax_shape(logits: Tensor) -> Sizes:
    require_rank(logits.sizes, 1)
    return logits.sizes


def _class_sum(x: Tensor) -> Tensor:
    return math.reduce_sum(x, -1, keepdims=True)


def _through_softmax(grad: Tensor, probabilities: Tensor) -> Tensor:
    return (grad - _class_sum(grad * probabilities)) * probabilities


Softmax = OpDef(
    "Softmax",
    inputs={"logits": "T"},
    dtypes={"T": FLOATS},
    shape=_softmax_shape,
    lower=lambda ctx, x: ir.cast(_Softmax(x).probabilities, x.dtype),
    gradient=lambda op, grad: _through_softmax(grad, op.outputs[0]),
)
LogSoftmax = OpDef(
    "LogSoftmax",
    inputs={"logits": "T"},
    dtypes={"T": FLOATS},
    shape=_softmax_shape,
    lower=lambda ctx, x: ir.cast(_Softmax(x).logarithms, x.dtype),
    gradient=lambda op, grad: grad - _class_sum(grad) * math.exp(op.outputs[0]),
)


@renamed(dim="axis")
def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to 1 along `axis`, by default the last."""
    return _along(axis, Softmax, logits, name)


@renamed(dim="axis")
def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, finite even where that rounds to 0."""
    return _along(axis, LogSoftmax, logits, name)


def _along(axis: Any, op: OpDef, logits: Any, name: str | None) -> Tensor:
    logits = convert_to_tensor(logits)
    order = order_with_last(axis, logits)
    if order is None:
        return op(logits, name=name)
    moved = op(array.transpose(logits, order))
    result = array.transpose(moved, array.invert_permutation(order), name=name)
    result.set_shape(logits.sizes)
    return result


def order_with_last(axis: Any, x: Tensor) -> Any:
    """The order of the axes of `x` that moves `axis` to the end; None if it is there."""
    known, rank = -1 if axis is None else constant_value(axis), x.rank
    if known == -1:
        return None
    if known is None or rank is None:
        axes = math.range(array.rank(x))
        moved = math.cast(axis, axes.dtype) % array.rank(x)
        return array.concat([axes[:moved], axes[moved + 1 :], [moved]], 0)
    if not -rank <= known < rank:
        raise InvalidArgumentError(None, None, f"Axis {known} is out of range for {x!r}")
    last = int(known) % rank
    return None if last == rank - 1 else [*range(last), *range(last + 1, rank), last]


def _loss_shapes(sizes: Sizes) -> tuple[Sizes, Sizes]:
    return None if sizes is None else sizes[:-1], sizes


def _lower_dense(ctx: Context, logits: ir.Node, labels: ir.Node) -> list[ir.Node]:
    steps = _Softmax(ir.broadcast_to(logits, ir.broadcast_shapes(logits.shape, labels.shape)))
    labels = widened(labels)
    loss = steps.sum(ir.apply("multiply", labels, ir.apply("negative", steps.logarithms)))
    backprop = ir.apply("subtract", steps.probabilities, labels)
    return [ir.cast(x, logits.dtype) for x in (loss, backprop)]


def _sparse_shapes(logits: Tensor, labels: Tensor) -> tuple[Sizes, Sizes]:
    require_rank(logits.sizes, 1)
    try:
        return _loss_shapes(merge_sizes(logits.sizes, labels.shape.concatenate([None]).sizes))
    except ValueError:
        raise ValueError("labels must be shaped as the logits without their last axis") from None


def _lower_sparse(ctx: Context, logits: ir.Node, labels: ir.Node) -> list[ir.Node]:
    steps, classes = _Softmax(logits), logits.shape[-1]
    if not ir.equal_shapes(labels.shape, logits.shape[:-1]) or not classes:
        shapes = f"{ir.show_shape(labels.shape)} do not fit logits of {ir.show_shape(logits.shape)}"
        raise ir.ShapeError(f"labels of shape {shapes}")
    check_range(ctx, "labels", labels, 0, classes)
    narrow_labels = steps.for_each_class(ir.cast(labels, np.int32))
    is_label = ir.apply("equal", narrow_labels, ir.iota(classes))
    # Selecting, unlike multiplying, ignores other classes that are masked with -inf.
    picked = steps.sum(ir.apply("select", is_label, steps.shifted, 0))
    backprop = ir.apply("subtract", steps.probabilities, ir.cast(is_label, picked.dtype))
    loss = ir.apply("subtract", steps.log_total, picked)
    return [ir.cast(x, logits.dtype) for x in (loss, backprop)]


def _logits_gradient(op: Operation, to_loss: Tensor | None, to_backprop: Tensor | None) -> Tensor:
    """A gradient reaches the op's second output only in derivatives of higher order."""
    terms = [] if to_loss is None else [array.expand_dims(to_loss, -1) * op.outputs[1]]
    if to_backprop is not None:
        terms.append(_through_softmax(to_backprop, Softmax(op.inputs[0])))
    return math.add_n(terms)


def _dense_gradient(
    op: Operation, to_loss: Tensor | None, to_backprop: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    logits, labels = op.inputs
    to_logits = array.sum_like(_logits_gradient(op, to_loss, to_backprop), logits)
    if to_loss is None:  # as in TensorFlow, `backprop` passes nothing to the labels
        return to_logits, array.zeros_like(labels)
    return to_logits, array.sum_like(array.expand_dims(to_loss, -1) * -LogSoftmax(logits), labels)


# Both give the loss and its gradient. They take any number of batch axes, so none is flattened.
SoftmaxCrossEntropyWithLogits = OpDef(
    "SoftmaxCrossEntropyWithLogits",
    inputs={"features": "T", "labels": "T"},
    dtypes={"T": FLOATS},
    outputs=("T", "T"),
    shape=lambda x, labels: _loss_shapes(broadcast_sizes(_softmax_shape(x), labels.sizes)),
    lower=_lower_dense,
    gradient=_dense_gradient,
    takes_none=True,
)
SparseSoftmaxCrossEntropyWithLogits = OpDef(
    "SparseSoftmaxCrossEntropyWithLogits",
    inputs={"features": "T", "labels": "Tlabels"},
    dtypes={"T": FLOATS, "Tlabels": INDICES},
    outputs=("T", "T"),
    shape=_sparse_shapes,
    lower=_lower_sparse,
    gradient=_logits_gradient,
    takes_none=True,
)
