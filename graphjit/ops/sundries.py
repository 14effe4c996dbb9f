"""Rarely used names of the top level, each a line or two over others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import GraphKeys, get_collection, name_scope
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math, state
from graphjit.ops.basic import group, identity
from graphjit.ops.checks import check_numerics
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.gradients import NotDifferentiable, custom_gradient
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.variable_scopes import variable_scope

__all__ = [
    "add_check_numerics_ops", "batch_scatter_update", "grad_pass_through", "guarantee_const",
    "initialize_all_tables", "no_gradient", "op_scope", "recompute_grad", "sparse_mask",
    "tables_initializer", "variable_op_scope",
]  # fmt: skip

no_gradient = NotDifferentiable


def op_scope(
    values: Any, name: str | None, default_name: str | None = None
) -> AbstractContextManager[str]:
    return name_scope(name, default_name, values)


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> variable_scope:
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)


def tables_initializer(name: str = "init_all_tables") -> Operation:
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


initialize_all_tables = tables_initializer


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    return identity(input, name or "GuaranteeConst")


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """A hint about memory, which the compiler plans for itself."""
    return f


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity."""

    def backward(*grads: Any, variables: Any = None) -> Any:
        return grads if variables is None else (grads, [None] * len(variables))

    return custom_gradient(functools.wraps(f)(lambda *args: (f(*args), backward)))


def add_check_numerics_ops() -> Operation:
    """An op that checks every float in the graph so far."""
    ops = get_default_graph().get_operations()
    if any(op.branch or op.loop for op in ops):
        raise ValueError("It cannot check control flow; `graphjit run --check-numerics` can")
    floats = [x for op in ops for x in op.outputs if x.dtype in dtypes.FLOATS]
    return group([check_numerics(x, x.name) for x in floats])


@composite("BatchScatterUpdate")
def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    """`ref[i, ..., indices[i, ..., j]] = updates[i, ..., j]`."""
    indices = convert_to_tensor(indices, name="indices")
    if not indices.rank:
        raise ValueError(f"The indices must have a known rank of 1 or more: {indices!r}")
    sizes = array.unstack(array.shape(indices, out_type=indices.dtype))
    *rows, _ = array.meshgrid(*map(math.range, sizes), indexing="ij")
    return state.scatter_nd_update(ref, array.stack([*rows, indices], -1), updates, use_locking)


@composite("sparse_mask")
def sparse_mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """`a` without the rows in `mask_indices`."""
    kept, places = array.setdiff1d(a.indices, mask_indices)
    return IndexedSlices(array.gather(a.values, places), kept, a.dense_shape)
