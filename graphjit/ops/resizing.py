"""Cropping and padding to a shape: for buffers that have more room than they use."""

from __future__ import annotations

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array
from graphjit.ops.axes import zeros
from graphjit.ops.definition import OpDef
from graphjit.ops.static import shape_from_value


def is_blank(x: ir.Node) -> bool:
    """A buffer is an empty vector until its first row shows what shape the rows have."""
    return x.rank == 1 and ir.equal(x.shape[0], 0)


def resized(x: ir.Node, shape: ir.Shape) -> ir.Node:
    """The corner of `x` that fits in `shape`, and zeros beyond it."""
    if x.rank != len(shape) or 0 in x.shape:
        return zeros(shape, x.dtype)
    corner, common = (0,) * x.rank, tuple(map(min, shape, x.shape))
    margins = tuple(extent - kept for extent, kept in zip(shape, common, strict=True))
    return ir.pad(ir.strided(x, corner, common), corner, margins, zeros((), x.dtype))


def covering(a: ir.Node, b: ir.Node) -> ir.Shape:
    """The least shape that holds either buffer."""
    if a.rank == b.rank:
        return tuple(map(max, a.shape, b.shape))
    if is_blank(a) or is_blank(b):
        return max(a.shape, b.shape, key=len)
    shapes = f"{ir.show_shape(a.shape[1:])} and {ir.show_shape(b.shape[1:])}"
    raise ir.ShapeError(f"one array cannot hold elements of shapes {shapes}")


def shape_beside(op: Operation, x: Tensor) -> Tensor:
    """The shape of `x`, taken where `op` is, so that a loop's gradient need not keep `x` for it."""
    if op.loop is None:
        return array.shape(x)
    with op.graph.scopes.set(loop=op.loop, branch=op.branch, controls=()):
        return array.shape(x)


def resized_like(op: Operation, grad: Tensor, x: Tensor) -> Tensor:
    """For the gradient of `op`: `grad` in the shape of the input `x`."""
    return Resize(grad, shape_beside(op, x))


Resize: OpDef = OpDef(
    "Resize",
    inputs={"input": "T", "shape": dtypes.int32},
    shape=lambda x, shape: shape_from_value(shape),
    lower=lambda ctx, x, shape: resized(x, ctx.extents(shape)),
    gradient=lambda op, grad: resized_like(op, grad, op.inputs[0]),
)
