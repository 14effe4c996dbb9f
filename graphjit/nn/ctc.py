"""Connectionist temporal classification: labels for sequences, with no alignment given.

Logits are `[time, batch, classes]`, and the last class is the blank.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math, sparse
from graphjit.ops.basic import with_dependencies
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.iteration import iterate
from graphjit.ops.nn.prefix_search import CTCBeamSearchDecoder
from graphjit.ops.sparse import SparseTensor

__all__ = [
    "collapse_repeated",
    "ctc_beam_search_decoder",
    "ctc_beam_search_decoder_v2",
    "ctc_greedy_decoder",
    "ctc_loss",
    "ctc_loss_v2",
]

_NEVER = -1e30  # as a log probability: minus infinity would give gradients of NaN


def _shifted(x: Tensor, places: int, filler: Any) -> Tensor:
    """Each row, moved to the right."""
    return array.pad(x, [[0, 0], [places, 0]], constant_values=filler)[:, :-places]


def _kept(rows: Tensor, keep: Tensor) -> SparseTensor:
    """The chosen elements of each row, closed up to the left."""
    places = math.cumsum(math.cast(keep, dtypes.int64), 1)
    where, size = array.where(keep), array.shape(rows, out_type=dtypes.int64)[0]
    indices = array.stack([where[:, 0], array.gather_nd(places, where) - 1], 1)
    shape = array.stack([size, math.maximum(math.reduce_max(places), 0)])
    return SparseTensor(indices, array.gather_nd(rows, where), shape)


def _is_new(rows: Tensor) -> Tensor:
    """Whether each label differs from the one before."""
    return math.not_equal(rows, _shifted(rows, 1, -1))


@composite("CTCLoss", logits="inputs")
def ctc_loss(
    labels: SparseTensor,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
) -> Tensor:
    """Minus the log probability of all the alignments of each row of `labels`."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, not {labels!r}")
    logits, lengths = convert_to_tensor(inputs), math.cast(sequence_length, dtypes.int32)
    logits = logits if time_major else array.transpose(logits, [1, 0, 2])
    steps, batch, classes = array.unstack(array.shape(logits), 3)
    blank = classes - 1
    shape = array.stack([math.cast(batch, dtypes.int64), labels.dense_shape[1]])
    rows = sparse.sparse_to_dense(labels.indices, shape, labels.values, blank, False)
    has_gap = math.reduce_any((rows < blank) & (_shifted(rows, 1, 0) >= blank))
    problem = ["Labels must be below the blank, which is class", blank, "but are", labels.values]
    rows = with_dependencies([Assert(~has_gap, problem)], rows)
    if preprocess_collapse_repeated:
        rows = sparse.sparse_tensor_to_dense(_kept(rows, (rows < blank) & _is_new(rows)), blank)
    counts = math.reduce_sum(math.cast(rows < blank, dtypes.int32), 1)
    is_scored = (counts <= lengths) & (lengths > 0)
    is_sound = (lengths <= steps) & (is_scored | (lengths <= 0) | ignore_longer_outputs_than_inputs)
    problem = ["Not enough time for labels of lengths", counts, "in", lengths, "of", steps, "steps"]
    is_scored = with_dependencies([Assert(math.reduce_all(is_sound), problem)], is_scored)

    # A path goes through the labels with a blank before, between and after them.
    rows = array.pad(math.minimum(rows, blank), [[0, 0], [0, 1]], constant_values=blank)
    pairs = array.stack([array.zeros_like(rows) + blank, rows], 2)
    states = array.reshape(pairs, [batch, 2 * array.shape(rows)[1]])
    may_stay = math.equal(states, blank) | ctc_merge_repeated
    may_skip = (states < blank) & (
        math.not_equal(states, _shifted(states, 2, -1)) | (not ctc_merge_repeated)
    )
    by_class = array.transpose(nn.log_softmax(logits), [1, 2, 0])
    emitted = array.transpose(array.gather(by_class, states, batch_dims=1), [2, 0, 1])
    places = math.range(array.shape(states)[1])

    def step(reach: Tensor, row: Any) -> tuple[Tensor, Any]:
        time, emission = row
        stay = array.where_v2(may_stay, reach, _NEVER)
        skip = array.where_v2(may_skip, _shifted(reach, 2, _NEVER), _NEVER)
        arrived = math.reduce_logsumexp([stay, _shifted(reach, 1, _NEVER), skip], 0) + emission
        return array.where(time < lengths, arrived, reach), ()

    start = array.where_v2(math.equal(places, 0), array.zeros_like(states, logits.dtype), _NEVER)
    reach, _ = iterate(step, start, (math.range(steps), emitted))
    is_end = (places <= 2 * counts[:, None]) & (places >= 2 * counts[:, None] - 1)
    loss = -math.reduce_logsumexp(array.where_v2(is_end, reach, _NEVER), 1)
    return array.where_v2(is_scored, array.where_v2(loss > -_NEVER / 2, np.inf, loss), 0)


@composite("ctc_loss")
def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Any class may be the blank. `labels` may be dense, and then the blank is by default 0."""
    if not isinstance(labels, SparseTensor):
        rows = convert_to_tensor(labels)
        labels = _kept(rows, array.sequence_mask(label_length, array.shape(rows)[1]))
    elif blank_index is None:
        raise ValueError("Sparse labels need a blank_index")
    classes = array.shape(logits)[2]
    blank, given = (blank_index or 0) % classes, math.cast(labels.values, dtypes.int32)
    others = math.range(classes - 1)
    order = array.concat([others + math.cast(others >= blank, dtypes.int32), [blank]], 0)
    renumbered = given - math.cast(given > blank, dtypes.int32)
    labels = SparseTensor(labels.indices, renumbered, labels.dense_shape)
    logits = array.gather(logits, order, axis=2)
    return ctc_loss(labels, logits, logit_length, time_major=logits_time_major)


@composite("collapse_repeated_labels")
def collapse_repeated(
    labels: Any, seq_length: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Each row with its runs of one label made single, padded with zeros; and the new lengths."""
    rows, lengths = convert_to_tensor(labels), convert_to_tensor(seq_length)
    keep = array.sequence_mask(lengths, array.shape(rows)[1]) & _is_new(rows)
    counts = math.reduce_sum(math.cast(keep, lengths.dtype), 1)
    return sparse.sparse_tensor_to_dense(_kept(rows, keep), name=name), counts


@composite("CTCGreedyDecoder")
def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    """A list with the labels of the best class at each step, and minus the sum of those logits."""
    logits = array.transpose(inputs, [1, 0, 2])
    best, shape = math.argmax(logits, 2), array.shape(logits, out_type=dtypes.int64)
    in_time = array.sequence_mask(sequence_length, shape[1])
    labels = _kept(best, in_time & (best < shape[2] - 1) & (_is_new(best) | (not merge_repeated)))
    scores = array.where_v2(in_time, math.reduce_max(logits, 2), 0)
    return [labels], -math.reduce_sum(scores, 1, keepdims=True)


def ctc_beam_search_decoder(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """The labels of each of the best paths, and their log probabilities, `[batch, top_paths]`."""
    *parts, scores = CTCBeamSearchDecoder.many(
        inputs,
        sequence_length,
        beam_width=beam_width,
        top_paths=top_paths,
        merge_repeated=merge_repeated,
    )
    return [SparseTensor(*parts[rank::top_paths]) for rank in range(top_paths)], scores


def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """It keeps a label that a path spells twice."""
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)
