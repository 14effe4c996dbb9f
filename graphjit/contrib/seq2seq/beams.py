"""Beam search: each example keeps its best few sequences, as `[batch, beam, ...]` tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import graphjit as tf
from graphjit.contrib.seq2seq.decoders import Decoder
from graphjit.contrib.seq2seq.helpers import GreedyEmbeddingHelper
from graphjit.nn.cells import require_cell

__all__ = [
    "BeamSearchDecoder",
    "BeamSearchDecoderOutput",
    "BeamSearchDecoderState",
    "FinalBeamSearchDecoderOutput",
    "gather_tree",
    "tile_batch",
]


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any = ()


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    predicted_ids: Any
    beam_search_decoder_output: Any


def _batched(change: Callable[[Any], Any], values: Any) -> Any:
    """Changes the tensors of a nest that have a batch axis."""
    return tf.nest.map_structure(lambda x: change(x) if getattr(x, "rank", 0) else x, values)


def _with_leading(x: Any, count: int, sizes: list[Any]) -> Any:
    """`x` with these sizes in place of its first `count`."""
    return tf.reshape(x, tf.concat([sizes, tf.shape(x)[count:]], 0))


def _of_parents(x: Any, parents: Any) -> Any:
    return tf.gather(x, parents, batch_dims=1)


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Repeats each row, once for each beam."""

    def tiled(x: Any) -> Any:
        x = tf.convert_to_tensor(x)
        copies = tf.tile(x[:, None], [1, multiplier, *[1] * (len(x.shape) - 1)])
        return _with_leading(copies, 2, [tf.shape(x)[0] * multiplier])

    with tf.name_scope(name, "tile_batch", tf.nest.flatten(t)):
        return tf.nest.map_structure(tiled, t)


def _ancestors(parent_ids: Any, is_live: Any) -> Any:
    """For each time, the beam that each final beam descends from."""

    def back(carried: Any, row: Any) -> Any:
        (_, beams), (parents, is_live) = carried, row
        return beams, tf.where_v2(is_live, _of_parents(parents, beams), beams)

    last = tf.broadcast_to(tf.range(tf.shape(parent_ids)[2]), tf.shape(parent_ids)[1:])
    return tf.scan(back, (parent_ids, is_live), (last, last), reverse=True)[0]


def gather_tree(
    step_ids: Any,
    parent_ids: Any,
    max_sequence_lengths: Any,
    end_token: Any,
    name: str | None = None,
) -> Any:
    """The symbols of each final beam, `[time, batch, beam]`. After `end_token` it is repeated."""
    is_live = (tf.range(tf.shape(step_ids)[0])[:, None] < max_sequence_lengths)[..., None]
    ids = tf.gather(step_ids, _ancestors(tf.convert_to_tensor(parent_ids), is_live), batch_dims=2)
    has_ended = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32)) > 0
    return tf.where_v2(is_live & ~has_ended, ids, end_token, name)


class BeamSearchDecoder(Decoder):
    """`initial_state`, and the memory of any attention, must have gone through `tile_batch`."""

    tracks_own_finished = True

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        require_cell("cell", cell)
        if tf.get_static_value(coverage_penalty_weight) != 0:
            raise NotImplementedError("`coverage_penalty_weight` must be 0")
        self._cell, self._output_layer, self._width = cell, output_layer, beam_width
        self._reader = GreedyEmbeddingHelper(
            embedding, tile_batch(start_tokens, beam_width), end_token
        )
        self._end_token, self.batch_size = end_token, tf.size(start_tokens)
        self._length_weight, self._reorders = length_penalty_weight, reorder_tensor_arrays
        self._initial_state = self._split(initial_state)
        self._dtype = tf.nest.flatten(initial_state)[0].dtype
        self.output_size = BeamSearchDecoderOutput(*[tf.TensorShape([beam_width])] * 3)
        self.output_dtype = BeamSearchDecoderOutput(self._dtype, tf.int32, tf.int32)

    def _split(self, values: Any) -> Any:
        return _batched(lambda x: _with_leading(x, 1, [self.batch_size, self._width]), values)

    def _merged(self, values: Any) -> Any:
        return _batched(lambda x: _with_leading(x, 2, [self.batch_size * self._width]), values)

    def initialize(self, name: str | None = None) -> Any:
        """The beams would all be alike, so only the first takes part in the first step."""
        shape = [self.batch_size, self._width]
        finished = tf.broadcast_to(tf.range(self._width) > 0, shape)
        log_probs = tf.where_v2(finished, -math.inf, tf.zeros(shape, self._dtype))
        lengths = tf.zeros(shape, tf.int64)
        state = BeamSearchDecoderState(self._initial_state, log_probs, finished, lengths)
        return finished, self._reader.initialize()[1], state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        logits, cell_state = self._cell(inputs, self._merged(state.cell_state))
        logits = self._split(logits if self._output_layer is None else self._output_layer(logits))
        symbols, finished = tf.shape(logits)[2], state.finished[..., None]
        is_end = tf.equal(tf.range(symbols), self._end_token)
        # A beam that is over can only repeat its end, which costs nothing.
        only_end = tf.where_v2(is_end, tf.zeros([], self._dtype), self._dtype.min)
        steps = tf.where_v2(finished, only_end, tf.nn.log_softmax(logits))
        log_probs = state.log_probs[..., None] + steps
        lengths = state.lengths[..., None] + tf.cast(~finished & ~is_end, tf.int64)
        penalties = ((5 + tf.cast(lengths, self._dtype)) / 6) ** self._length_weight
        flat = [self.batch_size, self._width * symbols]
        scores, best = tf.nn.top_k(tf.reshape(log_probs / penalties, flat), self._width)
        ids, parents = best % symbols, best // symbols
        kept = self._split(cell_state), state.finished, state.lengths
        cell_state, was_over, lengths = _batched(lambda x: _of_parents(x, parents), kept)
        ends, inputs, _ = self._reader.next_inputs(time, None, None, self._merged(ids))
        state = BeamSearchDecoderState(
            cell_state,
            _of_parents(tf.reshape(log_probs, flat), best),
            was_over | self._split(ends),
            lengths + tf.cast(~was_over, tf.int64),
        )
        return BeamSearchDecoderOutput(scores, ids, parents), state, inputs, state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        lengths, parents = tf.cast(final_state.lengths, tf.int32), outputs.parent_ids
        longest, times = tf.reduce_max(lengths, 1), tf.range(tf.shape(parents)[0])[:, None, None]
        ids = gather_tree(outputs.predicted_ids, parents, longest, self._end_token)

        def reordered(history: Any) -> Any:
            """A TensorArray in the cell's state becomes a tensor, in the final order of beams."""
            if not (self._reorders and isinstance(history, tf.TensorArray)):
                return history
            ancestors = _ancestors(parents, times < longest[:, None])
            beams = tf.where_v2(times < lengths, ancestors, tf.range(self._width))
            rows = history.stack()
            split = _with_leading(rows, 2, tf.unstack(tf.shape(parents)))
            return tf.reshape(tf.gather(split, beams, batch_dims=2), tf.shape(rows))

        cell_state = tf.nest.map_structure(reordered, final_state.cell_state)
        final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
