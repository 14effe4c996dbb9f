"""The graph ops that pass tensors between ranks. `labels` name the tensors to the other ranks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import graphjit as tf
from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, element_count
from graphjit.graph.tensor import Operation, Tensor
from graphjit.horovod import job
from graphjit.ir.exchanges import Call
from graphjit.ops.axes import drop_axes
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef

Labels = tuple[str, ...]

MORE_TO_COME = "another group"  # ends the description of a call that runs in the background

_SENDABLE = dtypes.NUMBERS | {dtypes.bool}


def _line(action: str, label: str, dtype: Any, shape: Sequence[Any]) -> str:
    return f"{action} {label!r}, {dtype.name}[{', '.join(map(str, shape))}]"


def _exchanged(
    ctx: Context,
    nodes: Sequence[ir.Node],
    labels: Labels,
    action: str,
    make_call: Callable[..., Call],
    keeps_halves: bool = True,
    cuts: Sequence[int] = (),
) -> list[ir.Node]:
    """Lowers an op that changes tensors of one dtype in place."""
    dtype = nodes[0].dtype
    wire = _wire_dtype(dtype, keeps_halves)

    def prepare(part: range, shapes: Sequence[tuple[int, ...]]) -> Call:
        pairs = zip(part, shapes, strict=True)
        lines = [_line(action, labels[n], dtype, shape[: nodes[n].rank]) for n, shape in pairs]
        lines += [MORE_TO_COME] if part.stop < len(nodes) else []
        return make_call(lines, ctx.error, sum(map(math.prod, shapes)), wire)

    collective, results = ir.collective(prepare, [_packed(x, wire) for x in nodes], cuts)
    ctx.checks.append(collective)
    return [_unpacked(x, dtype, wire) for x in results]


def _wire_dtype(dtype: Any, keeps_halves: bool) -> Any:
    """What MPI takes the elements for."""
    if dtype.name == "bfloat16" or (dtype == np.float16 and not keeps_halves):
        return np.dtype(np.float32)
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _packed(x: ir.Node, wire: Any) -> ir.Node:
    if x.dtype.kind == "c":
        return ir.stack([ir.apply(part, x) for part in ("real", "imag")], x.rank)
    return ir.bitcast(x, np.uint16) if wire == np.float16 else ir.cast(x, wire)


def _unpacked(x: ir.Node, dtype: Any, wire: Any) -> ir.Node:
    if dtype.kind == "c":
        last = x.rank - 1
        return ir.apply("complex", *(drop_axes(ir.narrow(x, last, n, 1), [last]) for n in (0, 1)))
    return ir.bitcast(x, dtype) if wire == np.float16 else ir.cast(x, dtype)


def _of_gradients(labels: Labels) -> Labels:
    return tuple(f"gradient of {label}" for label in labels)


def _averaged(op: Operation, grads: Sequence[Tensor]) -> list[Tensor]:
    sums = Allreduce.many(*grads, fold="sum", labels=_of_gradients(op.attrs["labels"]))
    return [total / job.size() for total in sums]


# Allreduce


def _lower_allreduce(
    ctx: Context, *nodes: ir.Node, fold: str, labels: Labels, groups: int = 1
) -> list[ir.Node]:
    make_call = partial(job.current().channel.allreduce, fold)
    cuts = _cuts(ctx.op.inputs, groups)
    return _exchanged(ctx, nodes, labels, f"the {fold} of", make_call, fold == "sum", cuts)


def _cuts(tensors: Sequence[Tensor], groups: int) -> list[int]:
    """Into about equal groups. It goes by static shapes, on which all runs and ranks agree."""
    ends = np.cumsum([element_count(x.sizes) or 1 for x in tensors])
    lasts = np.searchsorted(ends, ends[-1] * np.arange(1, groups) / groups)
    return sorted(set((lasts + 1).tolist()) - {len(tensors)})


def _allreduce_gradient(op: Operation, *grads: Tensor) -> list[Tensor]:
    if op.attrs["fold"] != "sum":
        raise LookupError(f"The {op.attrs['fold']} over ranks, '{op.name}', has no gradient")
    return Allreduce.many(*grads, fold="sum", labels=_of_gradients(op.attrs["labels"]))


_ALIKE: dict[str, Any] = {
    "inputs": {"*tensors": "T"},
    "outputs": lambda *tensors, **attrs: [x.dtype.base_dtype for x in tensors],
    "shape": lambda *tensors, **attrs: [x.sizes for x in tensors],
    "stateful": True,
    "collective": True,
}
Allreduce = OpDef(
    "HorovodAllreduce",
    dtypes={"T": dtypes.NUMBERS},
    lower=_lower_allreduce,
    gradient=_allreduce_gradient,
    **_ALIKE,
)


# Broadcast


def _lower_broadcast(ctx: Context, *nodes: ir.Node, root: int, labels: Labels) -> list[ir.Node]:
    make_call = partial(job.current().channel.broadcast, root)
    return _exchanged(ctx, nodes, labels, f"rank {root}'s value of", make_call)


def _broadcast_gradient(op: Operation, *grads: Tensor) -> list[Tensor]:
    # The other ranks must run the sum too, so their zeros wait for it.
    is_root = job.rank() == op.attrs["root"]
    return [x if is_root else tf.where(False, x, tf.zeros_like(x)) for x in _averaged(op, grads)]


Broadcast = OpDef(
    "HorovodBroadcast",
    dtypes={"T": _SENDABLE},
    lower=_lower_broadcast,
    gradient=_broadcast_gradient,
    **_ALIKE,
)


# Allgather. The size of its result depends on the other ranks, so it ends a stage.


def _allgather_shape(x: Tensor, *, labels: Labels) -> Sizes:
    if x.rank == 0:
        raise ValueError("a scalar has no rows to gather")
    return x.sizes and (None, *x.sizes[1:])


def _allgather(ctx: HostContext, x: ir.Array, *, labels: Labels) -> ir.Array:
    if not x.ndim:
        raise ctx.error("a scalar has no rows to gather")
    line = _line("the rows of", labels[0], x.dtype, ["?", *x.shape[1:]])
    return job.current().channel.allgather([line], ctx.error, x)


def _allgather_gradient(op: Operation, grad: Tensor) -> Tensor:
    rows = tf.shape(op.inputs[0])[:1]
    lengths = Allgather(rows, labels=(f"length of {op.attrs['labels'][0]}",))
    own = tf.reduce_sum(lengths[: job.rank()]) + tf.range(rows[0])
    picked: Tensor = tf.gather(_averaged(op, [grad])[0], own)
    return picked


Allgather = OpDef(
    "HorovodAllgather",
    inputs={"tensor": "T"},
    dtypes={"T": _SENDABLE},
    shape=_allgather_shape,
    host=_allgather,
    gradient=_allgather_gradient,
    stateful=True,
    collective=True,
)
