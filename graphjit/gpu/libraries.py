"""Hands large contractions to NVIDIA's libraries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from graphjit.codegen.nest import join_axes
from graphjit.codegen.source import Source
from graphjit.codegen.terms import Address
from graphjit.gpu.device import Command, Device
from graphjit.gpu.kernels.tiles import axes_of
from graphjit.ir import Extent, Shape, size_of
from graphjit.ir.extents import strides_of, typical
from graphjit.ir.loops import Apply, Buffer, Index, Kernel, Load, Statement

LARGE_PRODUCT = 100_000_000  # multiply-adds
NARROWEST = 32  # with a shorter side, the time goes to memory, and an epilogue is worth more
FEWEST_CHANNELS = 16
CUDNN_ELEMENTS = 1 << 31  # its tensors have fewer
WORKSPACE_BYTES = 32 << 20  # as cuBLAS asks for on Hopper


@dataclass(eq=False, kw_only=True)
class LibraryCall(Kernel):
    """`function` of gpu/nvidia.py does its one statement."""

    function: str
    sizes: Sequence[Extent]
    workspace: Buffer = field(default_factory=lambda: Buffer(np.dtype(np.uint8), WORKSPACE_BYTES))

    @property
    def source(self) -> Source:
        accesses = (*self.leader.loads, self.leader.target)
        pointers = [Address(access.buffer.storage, access.index.offset) for access in accesses]
        room = Address(self.workspace, 0), self.workspace.size
        text = f"# {self.function}{tuple(self.sizes)}\n"
        return Source(f"contract_{self.function}", text, [*room, *pointers, *self.sizes])

    def bound(self, device: Device, words: Sequence[int]) -> Command:
        from graphjit.gpu import nvidia

        command: Command = getattr(nvidia, self.function)(
            device, self.leader.target.buffer.dtype, *words
        )
        return command


def hand_to_libraries(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    for kernel in kernels:
        is_float = kernel.leader.tile and kernel.leader.target.buffer.dtype.kind == "f"
        is_large = is_float and size_of(kernel.leader.shape) >= LARGE_PRODUCT
        yield from (_as_calls(kernel) if is_large else []) or [kernel]


def _as_calls(kernel: Kernel) -> list[Kernel]:
    """With its epilogue apart. It is empty if no library serves."""
    product, epilogue, target = kernel.leader, kernel.epilogue, kernel.leader.target
    if target.buffer.storage.role == "state":  # a library would write it after a failed check too
        apart = replace(target, buffer=Buffer(target.buffer.dtype, target.buffer.size))
        epilogue = [Statement(product.shape, target, apart, product.origins), *epilogue]
        product = replace(product, target=apart)
    calls = _matrix_product(product) or _convolution(product)
    if calls and epilogue:
        kept = itemgetter(slice(len(product.kept)))  # the summed axes come last
        calls.append(Kernel([x.reindexed(kept(x.shape), kept) for x in epilogue]))
    return calls


def _matrix_product(product: Statement) -> list[Kernel]:
    joined = join_axes(Kernel([product]))[0].leader
    assert joined.tile
    (rows, batch), shape = axes_of(joined), joined.shape
    if len(rows) != 1 or len(batch) > 1 or len(joined.reduced) != 1:
        return []
    m, n, k = rows[0], joined.tile.columns, joined.reduced[0]
    if min(typical(shape[axis]) for axis in (m, n, k)) < NARROWEST:
        return []
    sizes = [shape[m], shape[n], shape[k], shape[batch[0]] if batch else 1]
    for access, axes in zip((*joined.loads, joined.target), ((m, k), (k, n), (m, n)), strict=True):
        steps = access.index.steps
        is_transposed = steps[axes[1]] != 1
        outer, inner = axes[::-1] if is_transposed else axes
        batch_step = steps[batch[0]] if batch else 0
        if steps[inner] != 1 or steps[outer] < shape[inner] or batch_step < 0:
            return []
        sizes += [int(is_transposed), steps[outer], batch_step]
    return [LibraryCall([product], function="cublas_gemm", sizes=sizes)]


def _convolution(product: Statement) -> list[Kernel]:
    """A dense 2-D convolution over NHWC images, or its gradient for the filter."""
    (image, other), target, shape = product.loads, product.target, product.shape
    assert product.tile
    *rows, columns = product.kept
    is_forward = len(product.reduced) == 3 and abs(typical(image.index.steps[-1])) == 1
    places, window = (rows, product.reduced) if is_forward else (product.reduced, rows)
    if len(places) != 3 or len(window) != 3 or image.index.steps[columns] != 0:
        return []
    (batch, *counts), (*taps, depth) = ([shape[axis] for axis in x] for x in (places, window))
    image_step, down, across, row, pixel, channel = (
        image.index.steps[n] for n in (*places, *window)
    )
    numbers = (*counts, *taps, depth, shape[columns], image_step, down, across, row)
    if not all(isinstance(n, int) and n > 0 for n in numbers) or (pixel, channel) != (depth, 1):
        return []
    if (
        batch * max(image_step, size_of((*counts, shape[columns]))) >= CUDNN_ELEMENTS
        or min(depth, shape[columns]) < FEWEST_CHANNELS
        or row % depth
        or image_step % row
        or down % row
        or across % depth
    ):
        return []
    lengths, strides = (image_step // row, row // depth), (down // row, across // depth)
    if counts != [
        (n - size) // stride + 1 for n, size, stride in zip(lengths, taps, strides, strict=True)
    ]:
        return []
    if image.index.offset != 0 or image.buffer.size != batch * image_step:
        return []
    filters, outputs = (other, target) if is_forward else (target, other)
    if outputs.index.steps != _dense(shape, [*places, columns]) or any(
        filters.index.steps[n] != 0 for n in places
    ):
        return []

    # cuDNN keeps a filter with its output channels first.
    order, dtype = [columns, *window], target.buffer.dtype
    turned = Load(Buffer(dtype, size_of(shape[n] for n in order)), Index(0, _dense(shape, order)))
    if is_forward:
        copy = Statement(shape, turned, other, product.origins)
        statement = replace(product, value=Apply("multiply", (image, turned), dtype))
    else:
        copy, statement = (
            Statement(shape, target, turned, product.origins),
            replace(product, target=turned),
        )
    pick = itemgetter(*(order if is_forward else [*window, columns]))
    room = WORKSPACE_BYTES + 4 * dtype.itemsize * (image.buffer.size + outputs.buffer.size)
    call = LibraryCall(
        [statement],
        function="cudnn_convolution" if is_forward else "cudnn_filter_gradient",
        sizes=[batch, depth, *lengths, shape[columns], *taps, *counts, *strides],
        workspace=Buffer(np.dtype(np.uint8), room),
    )
    return [Kernel([copy.reindexed(pick(shape), pick)]), call][:: 1 if is_forward else -1]


def _dense(shape: Shape, axes: Sequence[int]) -> Shape:
    """The steps through an array that has just these axes, in this order."""
    strides = dict(zip(axes, strides_of(tuple(shape[axis] for axis in axes)), strict=True))
    return tuple(strides.get(axis, 0) for axis in range(len(shape)))
