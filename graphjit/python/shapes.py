"""The ways to make a shape that only `framework.tensor_shape` has."""

from __future__ import annotations

from typing import Any

from graphjit.graph.shapes import Dimension, TensorShape


def as_dimension(value: Any) -> Dimension:
    return Dimension(value)


def as_shape(shape: Any) -> TensorShape:
    return TensorShape(shape)


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    rank = ndims if rank is None else rank
    return TensorShape(None if rank is None else [None] * rank)
