"""Ways to make a tensor smaller while it travels. Any object with these two methods is one."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.graph.tensor import Tensor

__all__ = ["Compression"]


class NoneCompressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        """The tensor to send, and what `decompress` needs to know."""
        return tensor, None

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return tensor


class FP16Compressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        return tf.cast(tensor, tf.float16) if tensor.dtype.is_floating else tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        widened: Tensor = tf.cast(tensor, ctx)
        return widened


class Compression:
    none = NoneCompressor
    fp16 = FP16Compressor
