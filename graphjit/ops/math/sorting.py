"""Order: the largest few, sorting and searching."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import FLOATS, INDICES, REALS, DType, as_dtype
from graphjit.graph.shapes import Sizes, merge_size, with_rank
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.axes import (
    normal_axis,
    positions,
    require_rank,
    require_room,
    require_same_shape,
    static_integer,
    widened,
    widened_array,
    within,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context, HostContext
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.math.elementary import finite
from graphjit.ops.math.tables import Binary
from graphjit.ops.static import constant_value

__all__ = [
    "argsort", "in_top_k", "is_non_decreasing", "is_strictly_increasing", "searchsorted", "sort",
    "top_k",
]  # fmt: skip

_MANY = 64  # elements for each one that is kept, from which on it pays to discard most unsorted
_FEW = 8  # the largest k for which k native passes over a row are quicker than sorting


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def _top_shape(x: Tensor, k: Tensor, *, sorted: bool) -> list[Sizes]:
    require_rank(x.sizes, 1)
    count = static_integer(k)
    if count is not None:
        length = x.sizes[-1] if x.sizes else None
        _require_enough(count if length is None else length, count)
    if x.sizes is None:
        return [None, None]
    return [(*x.sizes[:-1], count)] * 2


def _require_enough(length: ir.Extent, k: int) -> None:
    if k < 0:
        raise ir.ShapeError(f"k must not be negative, but is {k}")
    if length < k:
        raise ir.ShapeError(f"cannot take the top {k} of {ir.first_value(length)} elements")
    require_room(np.int32, length)


def _lowest_nan(dtype: np.dtype[Any]) -> int:
    """Its bits as an integer. Keys stop there, so that all NaNs tie, whatever made them."""
    return int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}")) + 1


def _ranks(x: ir.Node) -> ir.Node:
    """`_descending_keys` in the high half of an int64, and the place in the row in the low half."""
    keys = widened(x)
    if keys.dtype.kind == "f":
        bits = ir.bitcast(ir.apply("abs", keys), np.int32)
        bits = ir.apply("minimum", bits, _lowest_nan(keys.dtype))
        keys = ir.apply("select", ir.apply("less", keys, 0), ir.apply("negative", bits), bits)
    elif keys.dtype.kind == "u":
        keys = ir.bitcast(ir.apply("xor", keys, 1 << 31), np.int32)
    high = ir.apply("shift_left", ir.cast(ir.apply("not", keys), np.int64), 32)
    return ir.apply("or", high, positions(x.shape, x.rank - 1, np.int64))


def _lower_top_few(ctx: Context, x: ir.Node, k: ir.Node, *, sorted: bool) -> list[ir.Node]:
    """No two ranks in a row are equal, so each pass takes the least that is above the last."""
    require_rank(x.shape, 1)
    last, count = x.rank - 1, ctx.integer(k)
    _require_enough(x.shape[last], count)
    ranks = _ranks(x)
    found = [ir.reduce("minimum", ranks, [last])]
    while len(found) < count:
        is_left = ir.apply("less", ir.expand(found[-1], x.shape, [last]), ranks)
        left = ir.apply("select", is_left, ranks, dtypes.int64.max)
        found.append(ir.reduce("minimum", left, [last]))
    places = ir.cast(ir.narrow(ir.stack(found, last), last, 0, count), np.int32)
    rows = [positions(places.shape, axis) for axis in range(last)]
    return [ir.gather(x, *rows, places), places]


def _descending_keys(x: ir.Array) -> ir.Array:
    """Signed integers whose ascending order is the descending order of `x`."""
    if x.dtype.kind == "u":
        x = (x ^ 1 << 8 * x.itemsize - 1).view(f"i{x.itemsize}")  # shifts the range down by half
    if x.dtype.kind == "i":
        return ~x
    x = widened_array(x)
    bits = abs(x).view(f"i{x.itemsize}")  # so -0 ties with 0, and NaN is above infinity
    np.minimum(bits, _lowest_nan(x.dtype), out=bits)
    return ~np.where(x < 0, -bits, bits)


def _first_places(keys: ir.Array, k: int) -> ir.Array:
    """Where the `k` smallest of each row are, in order, the earlier of equals first."""
    length = keys.shape[-1]
    if k == 1:
        return keys.argmin(-1, keepdims=True)  # type: ignore[no-any-return]
    if keys.itemsize == 8:
        return np.argsort(keys, kind="stable")[..., :k]
    # With its place in its low bits each key is distinct, so NumPy's quick unstable sorts will do.
    packed = keys.astype(np.int64) << 32 | np.arange(length)
    if 0 < k < length // 2:
        packed = np.partition(packed, k - 1)[..., :k]
    places: ir.Array = np.sort(packed)[..., :k] & 0xFFFFFFFF
    return places


def _few_of_many(rows: ir.Array, k: int) -> ir.Array:
    """Sorts just the elements that reach the k-th largest of the maxima of blocks of their row."""
    count, length = rows.shape
    blocks = 4 * k
    maxima = rows[:, : length - length % blocks].reshape(count, blocks, length // blocks).max(-1)
    floor = np.sort(maxima)[:, -k, None]
    row, place = np.divmod(np.flatnonzero(~(rows < floor)), length)
    order = np.lexsort((_descending_keys(rows[row, place]), row))
    firsts = np.searchsorted(row, np.arange(count))
    places: ir.Array = place[order[firsts[:, None] + np.arange(k)]]
    return places


@np.errstate(all="ignore")
def _top_k(ctx: HostContext, x: ir.Array, k: ir.Array, *, sorted: bool) -> Any:
    require_rank(x.shape, 1)
    if k.ndim:
        raise ctx.error(f"k must be a scalar, but has shape {list(k.shape)}")
    _require_enough(x.shape[-1], int(k))
    if 0 < int(k) * _MANY <= x.shape[-1]:
        places = _few_of_many(x.reshape(-1, x.shape[-1]), int(k)).reshape(*x.shape[:-1], int(k))
    else:
        places = _first_places(_descending_keys(x), int(k))
    return np.take_along_axis(x, places, -1), places


def _top_gradient(op: Operation, grad: Tensor, _: None) -> Tensor:
    return array.gathering.Gather.adjoint(grad, op.inputs[0], op.outputs[1], -1, batch_dims=-1)


def _in_top_shape(predictions: Tensor, targets: Tensor, k: Tensor) -> Sizes:
    return (merge_size(with_rank(predictions.sizes, 2)[0], with_rank(targets.sizes, 1)[0]),)


def _lower_in_top_k(ctx: Context, predictions: ir.Node, targets: ir.Node, k: ir.Node) -> ir.Node:
    if predictions.rank != 2 or k.rank:
        raise ir.ShapeError("predictions must be a matrix, and k a scalar")
    batch, classes = predictions.shape
    require_same_shape(targets.shape, (batch,))
    own = ir.gather(predictions, ir.iota(batch, targets.dtype), targets)
    better = ir.apply("less", ir.expand(own, predictions.shape, [1]), predictions)
    few_better = ir.apply("less", ir.reduce("add", ir.cast(better, k.dtype), [1]), k)
    valid = ir.apply("and", within(targets, 0, classes), ir.reduce("and", finite(predictions), [1]))
    return ir.apply("and", few_better, valid)


def _search(type: str, side: Any) -> OpDef:
    def host(ctx: HostContext, rows: ir.Array, values: ir.Array, *, out_type: DType) -> ir.Array:
        if not (rows.ndim and values.ndim) or rows.shape[:-1] != values.shape[:-1]:
            raise ctx.error(f"cannot search {list(rows.shape)} for {list(values.shape)}")
        places = np.empty(values.shape, out_type.numpy)
        for row in np.ndindex(rows.shape[:-1]):
            places[row] = np.searchsorted(rows[row], values[row], side)
        return places

    return OpDef(
        type,
        inputs={"sorted_inputs": "T", "values": "T"},
        dtypes={"T": REALS, "out_type": INDICES},
        output="out_type",
        shape=lambda rows, values, out_type: values.sizes,
        host=host,
        gradient=no_gradient,
    )


def _top_op(**engine: Any) -> OpDef:
    return OpDef(
        "TopKV2",
        inputs={"input": "T", "k": "Tk"},
        dtypes={"T": REALS, "Tk": INDICES},
        outputs=("T", dtypes.int32),
        shape=_top_shape,
        gradient=_top_gradient,
        **engine,
    )


# Two ways to run one op. The general one comes last, so that it is the one found by its type.
TopFew, TopK = _top_op(lower=_lower_top_few), _top_op(host=_top_k)
InTopK = OpDef(
    "InTopKV2",
    inputs={"predictions": "Tpredictions", "targets": "T", "k": "T"},
    dtypes={"Tpredictions": FLOATS, "T": INDICES},
    output=dtypes.bool,
    shape=_in_top_shape,
    lower=_lower_in_top_k,
    gradient=no_gradient,
)
_SEARCHES = {"left": _search("LowerBound", "left"), "right": _search("UpperBound", "right")}


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The `k` largest along the last axis and their places, always sorted, ties by place."""
    is_narrow = isinstance(input, Operand) and input.dtype.size <= 4
    is_few = isinstance(k, int | np.integer) and k <= _FEW
    op = TopFew if is_narrow and is_few else TopK
    return TopKV2(*op.many(input, k, sorted=bool(sorted), name=name))


@composite("in_top_k")
def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether fewer than `k` classes beat each row's target. False if the row is not finite."""
    return InTopK(predictions, targets, k)


def _sorted(values: Any, axis: Any, direction: str) -> TopKV2:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    x, along = convert_to_tensor(values, name="values"), constant_value(axis)
    if along is None:
        raise ValueError(f"The axis to sort along must be a constant, not {axis!r}")
    if along != -1 and (x.rank is None or normal_axis(along, x.rank) != x.rank - 1):
        order = array.roll(array.order_with_first(x, [along]), -1, 0)
        back = array.invert_permutation(order)
        results = _sorted(array.transpose(x, order), -1, direction)
        return TopKV2(*(array.transpose(result, back) for result in results))
    if direction == "DESCENDING":
        return top_k(x, array.shape(x)[-1])
    top, places = top_k(_mirrored(x), array.shape(x)[-1])
    return TopKV2(_mirrored(top), places)


def _mirrored(x: Tensor) -> Tensor:
    """Reverses the order of numbers, and is its own inverse. Negating an integer can overflow."""
    return ~x if x.dtype.is_integer else math.negative(x)


@composite("sort")
def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    return _sorted(values, axis, direction).values  # type: ignore[no-any-return]


@composite("argsort")
def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The places that sort `values`. Equal values keep their order, whatever `stable` says."""
    return _sorted(values, axis, direction).indices  # type: ignore[no-any-return]


def _all_in_order(x: Any, in_order: Binary) -> Tensor:
    flat = array.reshape(x, [-1])
    return math.reduce_all(in_order(flat[:-1], flat[1:]))


@composite("is_non_decreasing")
def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    return _all_in_order(x, math.less_equal)


@composite("is_strictly_increasing")
def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    return _all_in_order(x, math.less)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where in each sorted row its `values` would go: before their equals, or after them."""
    if side not in _SEARCHES:
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    return _SEARCHES[side](sorted_sequence, values, out_type=as_dtype(out_type), name=name)
