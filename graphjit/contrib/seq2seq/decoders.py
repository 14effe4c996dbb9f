"""Runs a decoder in a loop until every sequence of the batch is over."""

from __future__ import annotations

from typing import Any, NamedTuple

import graphjit as tf
from graphjit.contrib.seq2seq.helpers import Helper
from graphjit.nn.cells import require_cell
from graphjit.nn.recurrent import swap_batch_and_time, unless_over

__all__ = ["BasicDecoder", "BasicDecoderOutput", "Decoder", "dynamic_decode"]


class Decoder:
    """A subclass defines `batch_size`, `output_size`, `output_dtype`, `initialize` and `step`."""

    tracks_own_finished = False  # else a sequence that has ended stays so, whatever `step` says

    def initialize(self, name: str | None = None) -> Any:
        """Which sequences are over, the first inputs, and the first state."""
        raise NotImplementedError

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        """The outputs, the next state and inputs, and which sequences are over."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


def output_shape(cell: Any, output_layer: Any) -> Any:
    """That of one example, after the layer if there is one."""
    if output_layer is None:
        return cell.output_size
    batch = tf.TensorShape([None])
    return tf.nest.map_structure(
        lambda size: output_layer.compute_output_shape(batch.concatenate(size))[1:],
        cell.output_size,
    )


class BasicDecoder(Decoder):
    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        require_cell("cell", cell)
        if not isinstance(helper, Helper):
            raise TypeError(f"`helper` must be a Helper, not {helper!r}")
        self._cell, self._helper = cell, helper
        self._initial_state, self._output_layer = initial_state, output_layer

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        shape = output_shape(self._cell, self._output_layer)
        return BasicDecoderOutput(shape, self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        dtypes = tf.nest.map_structure(lambda _: dtype, self._cell.output_size)
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        outputs, state = self._cell(inputs, state)
        outputs = outputs if self._output_layer is None else self._output_layer(outputs)
        seen = {"time": time, "outputs": outputs, "state": state}
        sample_ids = self._helper.sample(**seen)
        finished, inputs, state = self._helper.next_inputs(**seen, sample_ids=sample_ids)
        return BasicDecoderOutput(outputs, sample_ids), state, inputs, finished


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """The outputs of all steps, the last state, and the length of each sequence.

    With `impute_finished`, a sequence that has ended gives zeros and keeps its state.
    """
    if not issubclass(type(decoder), Decoder):
        raise TypeError(f"`decoder` must be a Decoder, not {decoder!r}")

    def new_array(size: Any, dtype: Any) -> tf.TensorArray:
        batch = tf.TensorShape([tf.get_static_value(decoder.batch_size)])
        return tf.TensorArray(dtype, 0, True, element_shape=batch.concatenate(size))

    def goes_on(time: Any, finished: Any, *others: Any) -> Any:
        return ~tf.reduce_all(finished)

    def step(time: Any, finished: Any, inputs: Any, state: Any, arrays: Any, lengths: Any) -> Any:
        outputs, new_state, inputs, ends = decoder.step(time, inputs, state)
        if impute_finished:
            outputs, new_state = unless_over(finished, outputs, new_state, state)
        arrays = tf.nest.map_structure(lambda each, x: each.write(time, x), arrays, outputs)
        lengths = tf.where_v2(finished, lengths, time + 1)
        finished = ends if decoder.tracks_own_finished else ends | finished
        return time + 1, finished, inputs, new_state, arrays, lengths

    with tf.variable_scope(scope, "decoder"):
        finished, inputs, state = decoder.initialize()
        arrays = tf.nest.map_structure(new_array, decoder.output_size, decoder.output_dtype)
        start = tf.constant(0), finished, inputs, state, arrays, tf.zeros_like(finished, tf.int32)
        *_, state, arrays, lengths = tf.while_loop(
            goes_on, step, start, maximum_iterations=maximum_iterations
        )
        outputs = tf.nest.map_structure(lambda each: each.stack(), arrays)
        outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = tf.nest.map_structure(swap_batch_and_time, outputs)
        return outputs, state, lengths
