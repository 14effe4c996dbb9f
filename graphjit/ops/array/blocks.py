"""Moving blocks of an image into its batch or its channels, and back."""

from __future__ import annotations

from typing import Any

from graphjit import ir
from graphjit.graph.dtypes import INDICES
from graphjit.graph.shapes import Size, Sizes, element_count, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.array.padding import amounts_of
from graphjit.ops.axes import require_rank, unknown_sizes, valid_shape, zeros
from graphjit.ops.composite import composite, renamed
from graphjit.ops.context import Context
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import static_value

__all__ = [
    "batch_to_space", "batch_to_space_nd", "depth_to_space", "required_space_to_batch_paddings",
    "space_to_batch", "space_to_batch_nd", "space_to_depth",
]  # fmt: skip


def _over(extent: Any, divisor: int) -> Any:
    """The exact quotient of an extent, or of a size that may be unknown."""
    if divisor < 1:
        raise ir.ShapeError(f"the size of a block must be positive, not {divisor}")
    if extent is not None and extent % divisor:
        raise ir.ShapeError(f"{ir.first_value(extent)} is not divisible by {divisor}")
    return None if extent is None else extent // divisor


def _affine(extent: Any, scale: int, shift: Any = 0) -> Any:
    return None if extent is None else extent * scale + shift


def _in_batch(shape: Any, block: Any, added: Any) -> Any:
    """The shape after `added` elements of padding on each axis, and the move into the batch."""
    require_rank(shape, len(block) + 1)
    space = (
        _over(_affine(n, 1, more), b) for n, more, b in zip(shape[1:], added, block, strict=False)
    )
    return (_affine(shape[0], element_count(block) or 0), *space, *shape[len(block) + 1 :])


def _in_space(shape: Any, block: Any, cropped: Any) -> Any:
    require_rank(shape, len(block) + 1)
    space = (_affine(n, b, -less) for n, b, less in zip(shape[1:], block, cropped, strict=False))
    return (_over(shape[0], element_count(block) or 0), *space, *shape[len(block) + 1 :])


def _batch_rule(resize: Any) -> Any:
    def shape(x: Tensor, block: Tensor, margins: Tensor) -> Sizes:
        sizes, amounts = static_value(block), static_value(margins)
        if x.sizes is None or sizes is None:
            return unknown_sizes(x.rank)
        known: tuple[Size, ...] = x.sizes
        if amounts is None:
            known = (known[0], *(None,) * sizes.size, *known[sizes.size + 1 :])
        totals = [0] * sizes.size if amounts is None else amounts.sum(-1).ravel().tolist()
        return resize(known, sizes.ravel().tolist(), totals)  # type: ignore[no-any-return]

    return shape


def _blocks_first(count: int, rank: int) -> list[int]:
    """From `[batch, rows, block, columns, block, ...]` to the blocks, the batch and the rest."""
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


def _lower_to_batch(ctx: Context, x: ir.Node, sizes: ir.Node, paddings: ir.Node) -> ir.Node:
    block = ctx.integers(sizes)
    before, after = amounts_of(ctx, paddings, len(block))
    shape = _in_batch(x.shape, block, [a + b for a, b in zip(before, after, strict=True)])
    rest = x.shape[len(block) + 1 :]
    none = (0,) * len(rest)
    x = ir.pad(x, (0, *before, *none), (0, *after, *none), zeros((), x.dtype))
    pairs = (n for pair in zip(shape[1:], block, strict=False) for n in pair)
    x = ir.reshape(x, (x.shape[0], *pairs, *rest))
    return ir.reshape(ir.transpose(x, _blocks_first(len(block), x.rank)), shape)


def _lower_from_batch(ctx: Context, x: ir.Node, sizes: ir.Node, crops: ir.Node) -> ir.Node:
    block = ctx.integers(sizes)
    before, after = amounts_of(ctx, crops, len(block))
    whole = _in_space(x.shape, block, [0] * len(block))
    shape = _in_space(x.shape, block, [a + b for a, b in zip(before, after, strict=True)])
    x = ir.reshape(x, (*block, whole[0], *x.shape[1:]))
    order = _blocks_first(len(block), x.rank)
    x = ir.reshape(ir.transpose(x, [order.index(axis) for axis in range(x.rank)]), whole)
    return ir.strided(x, (0, *before, *(0,) * (x.rank - len(block) - 1)), valid_shape(shape))


def _depth_op(type: str, to_depth: bool) -> LinearOp:
    """In NHWC both directions split the axes in the same way, and swap the middle two."""

    def resized(nhwc: Any, b: int) -> Any:
        n, h, w, c = nhwc
        if to_depth:
            return n, _over(h, b), _over(w, b), _affine(c, b * b)
        return n, _affine(h, b), _affine(w, b), _over(c, b * b)

    def shape(x: Tensor, *, block_size: int, data_format: str) -> Sizes:
        if block_size < 2 or data_format not in ("NHWC", "NCHW"):
            raise ValueError("block_size must be at least 2, and data_format NHWC or NCHW")
        sizes = with_rank(x.sizes, 4)
        new = resized([sizes[data_format.index(axis)] for axis in "NHWC"], block_size)
        return tuple(new["NHWC".index(axis)] for axis in data_format)

    def lower(ctx: Context, x: ir.Node, *, block_size: int, data_format: str) -> ir.Node:
        x, b = ir.transpose(x, [data_format.index(axis) for axis in "NHWC"]), block_size
        new = resized(x.shape, b)
        (n, h, w, _), c = (new, x.shape[3]) if to_depth else (x.shape, new[3])
        x = ir.reshape(x, (n, h, b, w, b, c) if to_depth else (n, h, w, b, b, c))
        x = ir.reshape(ir.transpose(x, [0, 1, 3, 2, 4, 5]), new)
        return ir.transpose(x, ["NHWC".index(axis) for axis in data_format])

    return LinearOp(type, inputs={"input": "T"}, shape=shape, lower=lower)


SpaceToDepth, DepthToSpace = _depth_op("SpaceToDepth", True), _depth_op("DepthToSpace", False)
SpaceToBatch = LinearOp(
    "SpaceToBatchND",
    inputs={"input": "T", "block_shape": "Tblock_shape", "paddings": "Tpaddings"},
    dtypes={"Tblock_shape": INDICES, "Tpaddings": INDICES},
    shape=_batch_rule(_in_batch),
    lower=_lower_to_batch,
)
BatchToSpace = LinearOp(
    "BatchToSpaceND",
    inputs={"input": "T", "block_shape": "Tblock_shape", "crops": "Tcrops"},
    dtypes={"Tblock_shape": INDICES, "Tcrops": INDICES},
    shape=_batch_rule(_in_space),
    lower=_lower_from_batch,
)


def space_to_depth(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Makes each square block of pixels one pixel with more channels."""
    return SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """The inverse of `space_to_depth`."""
    return DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def space_to_batch_nd(
    input: Any, block_shape: Any, paddings: Any, name: str | None = None
) -> Tensor:
    """Pads the axes after the first, and makes a new example of each place within a block."""
    return SpaceToBatch(input, block_shape, paddings, name=name)


def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch_nd`."""
    return BatchToSpace(input, block_shape, crops, name=name)


@renamed(block_shape="block_size")
def space_to_batch(
    input: Any, paddings: Any, block_size: Any = None, name: str | None = None
) -> Tensor:
    return _image(space_to_batch_nd(input, [block_size] * 2, paddings, name))


@renamed(block_shape="block_size")
def batch_to_space(input: Any, crops: Any, block_size: Any, name: str | None = None) -> Tensor:
    return _image(batch_to_space_nd(input, [block_size] * 2, crops, name))


def _image(x: Tensor) -> Tensor:
    x.set_shape([None] * 4)
    return x


@composite("required_space_to_batch_paddings")
def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make whole blocks, and the crops that remove what they add to the base."""
    sizes = convert_to_tensor(input_shape, name="input_shape")
    none = array.zeros_like(sizes)
    base = array.stack([none, none], 1) if base_paddings is None else base_paddings
    missing = -(sizes + math.reduce_sum(base, 1)) % block_shape
    crops = array.stack([none, missing], 1, "crops")
    return math.add(crops, base, "paddings"), crops
