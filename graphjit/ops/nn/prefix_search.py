"""The beam search over the labellings of a sequence, for networks that were trained with CTC."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient


def _best_prefixes(log_probs: ir.Array, width: int) -> list[tuple[tuple[int, ...], float]]:
    """The likeliest labellings of one sequence that a beam finds, with their log probabilities."""
    prefixes: list[tuple[int, ...]] = [()]
    in_blank, in_label = np.zeros(1), np.full(1, -np.inf)  # by how a prefix's paths end
    for row in log_probs:
        total, count = np.logaddexp(in_blank, in_label), len(prefixes)
        last = np.array([prefix[-1] if prefix else -1 for prefix in prefixes])
        is_repeat = last[:, None] == np.arange(len(row) - 1)  # a blank must come between
        longer = np.where(is_repeat, in_blank[:, None], total[:, None]) + row[:-1]
        in_blank, in_label = total + row[-1], in_label + row[last]
        numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        parents = np.array([numbers.get(prefix[:-1], -1) for prefix in prefixes])
        (joined,) = np.nonzero((parents >= 0) & (last >= 0))  # a longer parent is this prefix
        place = parents[joined], last[joined]
        in_label[joined], longer[place] = np.logaddexp(in_label[joined], longer[place]), -np.inf
        total = np.append(np.logaddexp(in_blank, in_label), longer)
        size = np.clip(np.isfinite(total).sum(), 1, width)
        best = np.argpartition(-total, size - 1)[:size]
        in_blank = np.append(in_blank, np.full(longer.size, -np.inf))[best]
        in_label = np.append(in_label, longer)[best]
        labels = len(row) - 1
        prefixes = [
            (*prefixes[each // labels], each % labels) if each >= 0 else prefixes[each]
            for each in (best - count).tolist()
        ]
    scored = zip(prefixes, np.logaddexp(in_blank, in_label), strict=True)
    return sorted(scored, key=lambda pair: -pair[1])


def _search(
    ctx: HostContext,
    logits: ir.Array,
    lengths: ir.Array,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
) -> list[ir.Array]:
    if logits.ndim != 3 or lengths.shape != logits.shape[1:2] or (lengths > len(logits)).any():
        raise ctx.error(f"logits of shape {logits.shape} do not fit the lengths {lengths}")
    log_probs = logits - np.logaddexp.reduce(logits, 2, keepdims=True)
    beams = [_best_prefixes(log_probs[: max(n, 0), b], beam_width) for b, n in enumerate(lengths)]
    if any(len(beam) < top_paths for beam in beams):
        raise ctx.error(f"the beam holds fewer than {top_paths} paths")
    paths = []
    for rank in range(top_paths):
        rows = [np.array(beam[rank][0], np.int64) for beam in beams]
        rows = [row[np.diff(row, prepend=-1) != 0] if merge_repeated else row for row in rows]
        shape = np.array([len(rows), max(map(len, rows), default=0)])
        is_present = np.arange(shape[1]) < np.array([*map(len, rows)])[:, None]
        paths.append([np.argwhere(is_present), np.concatenate([shape[:0], *rows]), shape])
    scores = np.array([[score for _, score in beam[:top_paths]] for beam in beams], logits.dtype)
    return [path[part] for part in range(3) for path in paths] + [scores.reshape(-1, top_paths)]


def _search_shapes(*inputs: Tensor, top_paths: int, **attrs: Any) -> list[Any]:
    parts = (None, 2), (None,), (2,)
    return [*(part for part in parts for _ in range(top_paths)), (None, top_paths)]


CTCBeamSearchDecoder = OpDef(
    "CTCBeamSearchDecoder",
    inputs={"inputs": dtypes.float32, "sequence_length": dtypes.int32},
    outputs=lambda *inputs, top_paths, **attrs: [*[dtypes.int64] * 3 * top_paths, dtypes.float32],
    shape=_search_shapes,
    host=_search,
    gradient=no_gradient,
)
