"""The windows of an image or a volume, each laid out along the channels."""

from __future__ import annotations

from typing import Any

from graphjit import ir
from graphjit.errors import UnimplementedError
from graphjit.graph.shapes import Sizes, element_count
from graphjit.graph.tensor import Tensor
from graphjit.ops.composite import renamed
from graphjit.ops.context import Context
from graphjit.ops.linear import LinearOp
from graphjit.ops.nn.sliding import Sliding, sliding_attrs

__all__ = ["extract_image_patches", "extract_volume_patches"]


def _patches_shape(x: Tensor, *, ksizes: list[int], rates: Any = None, **attrs: Any) -> Sizes:
    sliding, taps = Sliding(dilations=rates, **attrs), ksizes[1:-1]
    batch, *lengths, channels = sliding.arranged_sizes(x.sizes)
    return (batch, *sliding.counts(lengths, taps), element_count([*taps, channels]))


def _lower_patches(
    ctx: Context, x: ir.Node, *, ksizes: list[int], rates: Any = None, **attrs: Any
) -> ir.Node:
    if ksizes[0] != 1 or ksizes[-1] != 1:
        raise ctx.error("a patch cannot span the batch or the channels", UnimplementedError)
    sliding = Sliding(dilations=rates, **attrs)
    windows = sliding.windows(ctx, sliding.arranged(x.shape)[1:-1], tuple(ksizes[1:-1]))
    depth = ir.size_of(windows.taps) * x.shape[-1]
    return ir.reshape(windows.of(x), (x.shape[0], *windows.counts, depth))


ImagePatches, VolumePatches = (
    LinearOp(name, inputs={"images": "T"}, shape=_patches_shape, lower=_lower_patches)
    for name in ("ExtractImagePatches", "ExtractVolumePatches")
)


@renamed(sizes="ksizes")
def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
) -> Tensor:
    """`[batch, rows, columns, taps * channels]`, with the taps of a patch `rates` apart."""
    attrs = sliding_attrs(2, None, padding, ksizes=ksizes, strides=strides, rates=rates)
    return ImagePatches(images, name=name, **attrs)


def extract_volume_patches(
    input: Any, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    attrs = sliding_attrs(3, None, padding, ksizes=ksizes, strides=strides)
    return VolumePatches(input, name=name, **attrs)
