"""Runs the ops for images on sequences, as images of height 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph.tensor import Tensor
from graphjit.ops import array


def in_two_dimensions(op: Callable[[Tensor], Tensor], x: Any, layout: str) -> Tensor:
    height = layout.index("H") - 4  # from the end, as there may be more batch axes
    return array.squeeze(op(array.expand_dims(x, height)), [height])
