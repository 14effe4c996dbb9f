"""tf.contrib.crf: linear-chain conditional random fields.

Scores are `[batch, time, tags]`, and `transition_params[i, j]` is the score of tag j after tag i.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import graphjit as tf
from graphjit.lazy import lacking
from graphjit.nn.recurrent import swap_batch_and_time
from graphjit.ops.iteration import iterate

__all__ = [
    "crf_binary_score", "crf_decode", "crf_log_likelihood", "crf_log_norm", "crf_sequence_score",
    "crf_unary_score", "viterbi_decode",
]  # fmt: skip

__getattr__ = lacking(globals())


def _masked_sum(scores: Any, lengths: Any) -> Any:
    return tf.reduce_sum(scores * tf.sequence_mask(lengths, tf.shape(scores)[1], scores.dtype), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Any:
    chosen = tf.gather(inputs, tf.expand_dims(tag_indices, 2), batch_dims=2)
    return _masked_sum(chosen[..., 0], sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    pairs = tf.stack([tag_indices[:, :-1], tag_indices[:, 1:]], 2)
    return _masked_sum(tf.gather_nd(transition_params, pairs), tf.subtract(sequence_lengths, 1))


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Any:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def _forward(inputs: Any, lengths: Any, transitions: Any, fold: Any) -> tuple[Any, Any]:
    """Folds the scores of all paths that end in each tag. Also gives each tag's best forerunner."""

    def step(reach: Any, row: Any) -> tuple[Any, Any]:
        time, scores = row
        paths, is_live = reach[..., None] + transitions, ((time > 0) & (time < lengths))[:, None]
        best = tf.argmax(paths, 1, output_type=tf.int32)
        forerunners = tf.where_v2(is_live, best, tf.range(tf.shape(reach)[1]))
        return tf.where_v2(is_live, scores + fold(paths, 1), reach), forerunners

    steps, lengths = swap_batch_and_time(tf.convert_to_tensor(inputs)), tf.cast(lengths, tf.int32)
    return iterate(step, steps[0], (tf.range(tf.shape(steps)[0]), steps))


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    reach, _ = _forward(inputs, sequence_lengths, transition_params, tf.reduce_logsumexp)
    return tf.where_v2(tf.greater(sequence_lengths, 0), tf.reduce_logsumexp(reach, 1), 0)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[tf.Tensor, Any]:
    """That of each sequence of tags, and the transitions: by default, a new variable."""
    if transition_params is None:
        transition_params = tf.get_variable("transitions", [inputs.shape[2]] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """The best tags, with zeros after each sequence's end, and their scores."""

    def back(tags: Any, forerunners: Any) -> tuple[Any, Any]:
        return tf.gather(forerunners, tags[:, None], batch_dims=1)[:, 0], tags

    reach, forerunners = _forward(potentials, sequence_length, transition_params, tf.reduce_max)
    _, tags = iterate(back, tf.argmax(reach, 1, output_type=tf.int32), forerunners, reverse=True)
    is_live = tf.sequence_mask(sequence_length, tf.shape(tags)[0])
    return tf.where_v2(is_live, tf.transpose(tags), 0), tf.reduce_max(reach, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """`crf_decode` for one sequence, in NumPy."""
    reach, trail = score[0], []
    for row in score[1:]:
        paths = reach[:, None] + transition_params
        reach = row + paths.max(0)
        trail.append(paths.argmax(0).astype(np.int32))
    tags = [np.argmax(reach)]
    for forerunners in reversed(trail):
        tags.append(forerunners[tags[-1]])
    return tags[::-1], np.max(reach)
