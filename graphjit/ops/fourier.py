"""Discrete Fourier transforms over the last one, two or three axes, by SciPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import COMPLEX, DType
from graphjit.graph.shapes import Sizes, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import require_rank
from graphjit.ops.composite import composite
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.resizing import Resize
from graphjit.ops.static import partial_value

__all__ = [
    "fft", "fft2d", "fft3d", "ifft", "ifft2d", "ifft3d", "irfft", "irfft2d", "irfft3d", "rfft",
    "rfft2d", "rfft3d",
]  # fmt: skip

_COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


def _host(function: str, rank: int) -> Callable[..., ir.Array]:
    def host(ctx: HostContext, x: ir.Array, lengths: ir.Array | None = None, **types: DType) -> Any:
        import scipy.fft

        if lengths is None and x.ndim >= rank and not x.size:
            return x
        sizes = None if lengths is None else lengths.tolist()
        try:
            return getattr(scipy.fft, function)(x, sizes, range(-rank, 0))
        except (ValueError, IndexError) as error:
            raise ctx.error(f"cannot transform the shape {list(x.shape)}: {error}") from None

    return host


def _count(lengths: Tensor, like: Tensor) -> Tensor:
    return math.cast(math.reduce_prod(math.to_double(lengths)), like.dtype)


def _complex_pair(rank: int, suffix: str) -> list[Callable[..., Tensor]]:
    """A transform and its inverse. Each is the adjoint of the other, but for a factor."""

    def shape(x: Tensor) -> Sizes:
        require_rank(x.sizes, rank)
        return x.sizes

    def define(type: str, function: str, gradient: Callable[..., Tensor]) -> OpDef:
        return OpDef(
            type + suffix,
            inputs={"input": "Tcomplex"},
            dtypes={"Tcomplex": COMPLEX},
            output="Tcomplex",
            shape=shape,
            host=_host(function, rank),
            gradient=lambda op, grad: gradient(grad, _count(array.shape(grad)[-rank:], grad)),
        )

    forward: OpDef = define("FFT", "fftn", lambda grad, count: inverse(grad) * count)
    inverse: OpDef = define("IFFT", "ifftn", lambda grad, count: forward(grad) / count)
    return [
        lambda input, name=None: forward(input, name=name),
        lambda input, name=None: inverse(input, name=name),
    ]


def _real_pair(rank: int, suffix: str, ifft: Callable[..., Tensor]) -> list[Callable[..., Tensor]]:
    """The same for real signals, whose spectra keep only the first half of their last axis."""

    def shape(x: Tensor, lengths: Tensor, halved: bool) -> Sizes:
        require_rank(x.sizes, rank)
        merge_sizes(lengths.sizes, (rank,))
        *others, last = partial_value(lengths) or [None] * rank
        last = last // 2 + 1 if halved and last is not None else last
        return None if x.sizes is None else (*x.sizes[:-rank], *others, last)

    def forward_gradient(op: Operation, grad: Tensor) -> Tensor:
        x, lengths = op.inputs
        whole = Resize(grad, array.concat([array.shape(grad)[:-rank], lengths], 0))
        return Resize(math.real(ifft(whole)) * _count(lengths, x), array.shape(x))

    def inverse_gradient(op: Operation, grad: Tensor) -> Tensor:
        x, lengths = op.inputs
        # All but the first frequency, and the middle one if there is one, stand for two.
        is_paired = 2 * math.range(lengths[-1] // 2 + 1) % lengths[-1] > 0
        weights = (1 + math.cast(is_paired, x.dtype)) / _count(lengths, x)
        return Resize(forward(grad, lengths, Tcomplex=x.dtype) * weights, array.shape(x))

    forward = OpDef(
        f"RFFT{suffix}",
        inputs={"input": "Treal", "fft_length": dtypes.int32},
        output="Tcomplex",
        shape=lambda x, lengths, **types: shape(x, lengths, halved=True),
        host=_host("rfftn", rank),
        gradient=forward_gradient,
    )
    inverse = OpDef(
        f"IRFFT{suffix}",
        inputs={"input": "Tcomplex", "fft_length": dtypes.int32},
        dtypes={"Tcomplex": COMPLEX},
        output="Treal",
        shape=lambda x, lengths, **types: shape(x, lengths, halved=False),
        host=_host("irfftn", rank),
        gradient=inverse_gradient,
    )

    @composite(f"rfft{suffix.lower()}")
    def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        x = convert_to_tensor(input_tensor, preferred_dtype=dtypes.float32)
        if x.dtype.base_dtype not in _COMPLEX_OF:
            raise ValueError(f"A real transform takes float32 or float64, not {x.dtype.name}")
        lengths = array.shape(x)[-rank:] if fft_length is None else fft_length
        return forward(x, lengths, Tcomplex=_COMPLEX_OF[x.dtype.base_dtype], name=name)

    @composite(f"irfft{suffix.lower()}")
    def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        x = convert_to_tensor(input_tensor, preferred_dtype=dtypes.complex64)
        if fft_length is None:
            *others, last = array.unstack(array.shape(x)[-rank:], rank)
            fft_length = [*others, 2 * (last - 1)]
        return inverse(x, fft_length, Treal=x.dtype.real_dtype, name=name)

    return [rfft, irfft]


fft, ifft = _complex_pair(1, "")
fft2d, ifft2d = _complex_pair(2, "2D")
fft3d, ifft3d = _complex_pair(3, "3D")
rfft, irfft = _real_pair(1, "", ifft)
rfft2d, irfft2d = _real_pair(2, "2D", ifft2d)
rfft3d, irfft3d = _real_pair(3, "3D", ifft3d)
