"""Calls cuBLAS and cuDNN. Each function takes the words of a call, and gives it as a command.

It uses their C interfaces: NVIDIA's Python packages for them take long to import, and cuDNN's
lacks the algorithms for float32 that do less arithmetic.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from functools import cache, partial
from typing import Any

import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

from graphjit.errors import InternalError
from graphjit.gpu.device import Device
from graphjit.gpu.machine import allows_tf32
from graphjit.ir.node import DType

CUBLAS_DEFAULT_MATH, CUBLAS_TF32_MATH = 0, 3
CUDNN_TF32_MATH, CUDNN_FMA_MATH = 0, 3
CUDNN_NHWC = CUDNN_CROSS_CORRELATION = CUDNN_DETERMINISTIC = 1


class _Algorithm(ctypes.Structure):
    _fields_ = (
        ("number", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_int64),
        ("determinism", c_int),
        ("math_and_reserved", c_int * 4),
    )


class _Library:
    """With a handle for one device, whose context must be current."""

    def __init__(self, name: str, create: str) -> None:
        self._name, self._functions = name, ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
        self.handle = self.new(create)

    def __call__(self, function: str, *arguments: Any) -> None:
        if status := self.attempt(function, *arguments):
            raise InternalError(None, None, f"{self._name}{function} failed with status {status}")

    def attempt(self, function: str, *arguments: Any) -> int:
        """Gives the status, which is 0 for success."""
        return int(getattr(self._functions, self._name + function)(*arguments))

    def new(self, create: str) -> c_void_p:
        self(create, byref(made := c_void_p()))
        return made


@cache
def _open(device: int, name: str, create: str) -> _Library:
    return _Library(name, create)


def _one_and_zero(dtype: DType) -> tuple[Any, Any]:
    number = c_float if dtype == np.float32 else c_double
    return byref(number(1)), byref(number(0))


def cublas_gemm(
    device: Device, dtype: DType, workspace: int, room: int, a: int, b: int, c: int, *sizes: int
) -> Callable[[int], None]:
    """`sizes` are m, n, k and the batch; then for each matrix if it is turned, and two steps."""
    blas, (one, zero) = _open(device.number, "cublas", "Create_v2"), _one_and_zero(dtype)
    m, n, k, batch, turn_a, pitch_a, step_a, turn_b, pitch_b, step_b, _, pitch_c, step_c = sizes
    function = f"{'S' if dtype == np.float32 else 'D'}gemmStridedBatched_64"

    def matrix(address: int, pitch: int, step: int) -> tuple[Any, ...]:
        return c_void_p(address), c_int64(pitch), c_int64(step)

    def call(stream: int) -> None:
        blas("SetStream_v2", blas.handle, c_void_p(stream))
        blas("SetWorkspace_v2", blas.handle, c_void_p(workspace), c_int64(room))
        blas("SetMathMode", blas.handle, CUBLAS_TF32_MATH if allows_tf32() else CUBLAS_DEFAULT_MATH)
        # It takes matrices by columns, so it is asked for the transpose of the product.
        shape = c_int(turn_b), c_int(turn_a), c_int64(n), c_int64(m), c_int64(k)
        factors = *matrix(b, pitch_b, step_b), *matrix(a, pitch_a, step_a)
        blas(
            function,
            blas.handle,
            *shape,
            one,
            *factors,
            zero,
            *matrix(c, pitch_c, step_c),
            c_int64(batch),
        )

    return call


def _cudnn(
    kind: str, device: Device, dtype: DType, workspace: int, room: int, *words: int
) -> Callable[[int], None]:
    """Of the algorithms that always give the same bits, it takes the one that cuDNN prefers."""
    dnn, (one, zero) = _open(device.number, "cudnn", "Create"), _one_and_zero(dtype)
    first, second, result = map(c_void_p, words[:3])
    image, filters, output, convolution = _descriptors(dnn, int(dtype == np.float64), *words[3:])
    second_is, result_is = (filters, output) if kind == "Forward" else (output, filters)
    problem = dnn.handle, image, second_is, convolution, result_is
    ranked, count, needed = (_Algorithm * 16)(), c_int(), c_int64()
    dnn(f"GetConvolution{kind}Algorithm_v7", *problem, len(ranked), byref(count), ranked)
    for algorithm in ranked[: count.value]:
        if algorithm.status == 0 and algorithm.determinism == CUDNN_DETERMINISTIC:
            query = f"GetConvolution{kind}WorkspaceSize", *problem, algorithm.number, byref(needed)
            if dnn.attempt(*query) == 0 and needed.value <= room:
                break
    else:
        raise MemoryError(f"cuDNN has no algorithm for a convolution in {room:,} bytes")

    def call(stream: int) -> None:
        dnn("SetStream", dnn.handle, c_void_p(stream))
        operands = image, first, second_is, second, convolution
        method = algorithm.number, c_void_p(workspace), c_int64(room)
        dnn(f"Convolution{kind}", dnn.handle, one, *operands, *method, zero, result_is, result)

    for name, each in zip(_DESCRIPTORS, (image, filters, output, convolution), strict=True):
        weakref.finalize(call, dnn, f"Destroy{name}Descriptor", each).atexit = False
    return call


_DESCRIPTORS = ("Tensor", "Filter", "Tensor", "Convolution")


def _descriptors(dnn: _Library, number_type: int, *sizes: int) -> list[c_void_p]:
    batch, depth, height, width, channels, tall, wide, rows, columns, *strides = sizes
    image, filters, output, convolution = made = [
        dnn.new(f"Create{x}Descriptor") for x in _DESCRIPTORS
    ]
    dnn("SetTensor4dDescriptor", image, CUDNN_NHWC, number_type, batch, depth, height, width)
    dnn("SetFilter4dDescriptor", filters, number_type, CUDNN_NHWC, channels, depth, tall, wide)
    dnn("SetTensor4dDescriptor", output, CUDNN_NHWC, number_type, batch, channels, rows, columns)
    dnn(
        "SetConvolution2dDescriptor",
        convolution,
        0,
        0,
        *strides,
        1,
        1,
        CUDNN_CROSS_CORRELATION,
        number_type,
    )
    dnn("SetConvolutionMathType", convolution, CUDNN_TF32_MATH if allows_tf32() else CUDNN_FMA_MATH)
    return made


cudnn_convolution = partial(_cudnn, "Forward")
cudnn_filter_gradient = partial(_cudnn, "BackwardFilter")
