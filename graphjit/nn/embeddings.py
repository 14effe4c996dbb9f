"""Looks up rows of a table of embeddings, which may be split into shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math, sparse
from graphjit.ops.basic import identity
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.sparse import SparseTensor

__all__ = ["embedding_lookup", "embedding_lookup_sparse", "safe_embedding_lookup_sparse"]


@composite("embedding_lookup")
def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """The rows `ids` of `params`, each shortened to `max_norm` if that is given.

    `params` may be a list of shards. With "mod" the ids are dealt to them in turn, and with "div"
    each has a run of consecutive ids. Ids are always checked, whatever `validate_indices` is.
    """
    shards = params if isinstance(params, list) else [params]
    if params is None or not shards:
        raise ValueError("params must hold at least one tensor")
    ids = convert_to_tensor(ids, name="ids")
    if len(shards) == 1:
        rows = array.gather(shards[0], ids, name=name)
    else:
        rows = _from_shards([convert_to_tensor(shard) for shard in shards], ids, partition_strategy)
    if max_norm is not None:
        rows = math.clip_by_norm(rows, max_norm, math.range(array.rank(ids), array.rank(rows)))
    return identity(rows)


@composite("embedding_lookup_sparse")
def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
) -> Tensor:
    """For each row of `sp_ids`, the weighted "sum" of its embeddings, or their "mean".

    "sqrtn" divides the sum by the length of the vector of weights.
    """
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f'combiner must be "mean", "sqrtn" or "sum", not {combiner!r}')
    if not (isinstance(sp_ids, SparseTensor) and isinstance(sp_weights, SparseTensor | None)):
        raise TypeError("sp_ids must be a SparseTensor, and sp_weights one too, or None")
    rows = embedding_lookup(params, sp_ids.values, partition_strategy, max_norm=max_norm)
    weights = array.ones_like(sp_ids.values) if sp_weights is None else sp_weights.values
    column = array.concat([array.shape(weights), array.ones_like(array.shape(rows)[1:])], 0)
    weights, owners = array.reshape(math.cast(weights, rows.dtype), column), sp_ids.indices[:, 0]
    total = math.segment_sum(rows * weights, owners)
    if combiner == "sum":
        return identity(total, name)
    if combiner == "sqrtn":
        return math.div_no_nan(total, math.sqrt(math.segment_sum(weights * weights, owners)), name)
    return math.div_no_nan(total, math.segment_sum(weights, owners), name)


@composite("embedding_lookup")
def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:
    """Combines over the last axis, without negative ids or, unless it sums, weights up to 0.

    A row that is left with no id gives the embedding of `default_id`, or else zeros.
    """
    leading, width = sparse_ids.dense_shape[:-1], sparse_ids.dense_shape[-1]
    ids = sparse.sparse_reshape(sparse_ids, array.stack([math.reduce_prod(leading), width]))
    weights = array.ones_like(ids.values) if sparse_weights is None else sparse_weights.values
    is_valid = (ids.values >= 0) & ((weights > 0) | (combiner == "sum"))

    def filled(values: Tensor, filler: int) -> Any:
        valid = sparse.sparse_retain(SparseTensor(ids.indices, values, ids.dense_shape), is_valid)
        return sparse.sparse_fill_empty_rows(valid, filler)

    (full_ids, is_empty), (full_weights, _) = (
        filled(ids.values, default_id or 0),
        filled(weights, 1),
    )
    options = partition_strategy, None, combiner, max_norm
    rows = embedding_lookup_sparse(embedding_weights, full_ids, full_weights, *options)
    rows = array.where(is_empty, array.zeros_like(rows), rows) if default_id is None else rows
    shape = array.concat([math.cast(leading, dtypes.int32), array.shape(rows)[1:]], 0)
    return array.reshape(rows, shape, name)


def _from_shards(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> Tensor:
    flat = array.reshape(ids, [-1])
    owners, rows = _locate(shards, flat, strategy)
    owners = math.cast(owners, dtypes.int32)
    places = array.dynamic_partition(math.range(array.size(flat)), owners, len(shards))
    wanted = array.dynamic_partition(rows, owners, len(shards))
    found = array.dynamic_stitch(places, list(map(array.gather, shards, wanted)))
    return array.reshape(found, array.concat([array.shape(ids), array.shape(shards[0])[1:]], 0))


def _locate(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> tuple[Tensor, Tensor]:
    """The shard of each id, and its row there."""
    count = len(shards)
    if strategy == "mod":
        return ids % count, ids // count
    if strategy != "div":
        raise ValueError(f'partition_strategy must be "mod" or "div", not {strategy!r}')
    total = math.add_n([array.shape(shard, out_type=ids.dtype)[0] for shard in shards])
    least, longer = total // count, total % count  # the first `longer` shards have a row more
    owners = math.maximum(ids // (least + 1), (ids - longer) // math.maximum(least, 1))
    return owners, ids - owners * least - math.minimum(owners, longer)
