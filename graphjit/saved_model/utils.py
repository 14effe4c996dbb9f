"""Tensors to and from the TensorInfo messages that name them in a signature."""

from __future__ import annotations

from typing import Any

from graphjit.formats import messages
from graphjit.formats.tensors import write_shape
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.ops.sparse import SparseTensor

__all__ = ["build_tensor_info", "get_tensor_from_tensor_info"]

_PARTS = ("indices", "values", "dense_shape")


def build_tensor_info(tensor: Any) -> Any:
    info = messages.TensorInfo(dtype=tensor.dtype.as_datatype_enum)
    write_shape(info.tensor_shape, tensor.sizes)
    if isinstance(tensor, SparseTensor):
        for part in _PARTS:
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        info.name = tensor.name
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None
) -> Any:
    find = (graph or get_default_graph()).get_tensor_by_name
    prefix = f"{import_scope.removesuffix('/')}/" if import_scope else ""
    if tensor_info.name:
        return find(prefix + tensor_info.name)
    if not tensor_info.HasField("coo_sparse"):
        raise ValueError(f"The TensorInfo names no dense or sparse tensor: {tensor_info}")
    names = (getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in _PARTS)
    return SparseTensor(*(find(prefix + name) for name in names))
