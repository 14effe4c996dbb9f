"""Hands large contractions to NVIDIA's libraries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from graphjit.codegen.nest import join_axes
from graphjit.codegen.source import Source
from graphjit.codegen.terms import Address
from graphjit.gpu.convolutions import Convolution, convolution_in, dense_steps
from graphjit.gpu.device import Command, Device
from graphjit.gpu.kernels.tiles import axes_of
from graphjit.gpu.machine import allows_tf32
from graphjit.ir import Extent, size_of
from graphjit.ir.extents import typical
from graphjit.ir.loops import Apply, Buffer, Index, Kernel, Load, Statement
from graphjit.ir.node import DType

LARGE_PRODUCT = 100_000_000  # multiply-adds
NARROWEST = 32  # with a shorter side, the time goes to memory, and an epilogue is worth more
FEWEST_CHANNELS, MANY_CHANNELS = 16, 512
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


def _suits_cudnn(found: Convolution, dtype: DType) -> bool:
    """Without tensor cores, our tile mostly beats the algorithms that always give the same bits."""
    channels = min(found.depth, found.channels)
    if allows_tf32() and dtype == np.float32:
        return channels >= FEWEST_CHANNELS
    return not found.is_forward and channels >= MANY_CHANNELS


def _convolution(product: Statement) -> list[Kernel]:
    """cuDNN keeps a filter with its output channels first, so a kernel beside the call turns it."""
    found = convolution_in(product)
    if not found or not _suits_cudnn(found, product.target.buffer.dtype):
        return []
    (image, other), target, shape = product.loads, product.target, product.shape
    outputs = found.batch * size_of((*found.counts, found.channels))
    if image.buffer.size >= CUDNN_ELEMENTS or outputs >= CUDNN_ELEMENTS:
        return []
    columns, dtype = product.kept[-1], target.buffer.dtype
    order = [columns, *found.window]
    turned = Load(
        Buffer(dtype, size_of(shape[axis] for axis in order)), Index(0, dense_steps(shape, order))
    )

    def copy(source: Load, into: Load, axes: Sequence[int]) -> Kernel:
        statement, pick = Statement(shape, into, source, product.origins), itemgetter(*axes)
        return Kernel([statement.reindexed(pick(shape), pick)])

    def call(function: str, statement: Statement) -> Kernel:
        images = [found.batch, found.depth, *found.lengths]
        sizes = [*images, found.channels, *found.taps, *found.counts, *found.strides]
        room = WORKSPACE_BYTES + 4 * dtype.itemsize * (image.buffer.size + outputs)
        workspace = Buffer(np.dtype(np.uint8), room)
        return LibraryCall([statement], function=function, sizes=sizes, workspace=workspace)

    if found.is_forward:
        statement = replace(product, value=Apply("multiply", (image, turned), dtype))
        return [copy(other, turned, order), call("cudnn_convolution", statement)]
    gradient = call("cudnn_filter_gradient", replace(product, target=turned))
    return [gradient, copy(turned, target, [*found.window, columns])]
