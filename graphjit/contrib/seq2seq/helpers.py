"""Helpers tell a decoder what to make of each output, what to read next, and when to stop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import graphjit as tf
from graphjit.nn.recurrent import swap_batch_and_time

__all__ = [
    "CustomHelper",
    "GreedyEmbeddingHelper",
    "Helper",
    "InferenceHelper",
    "SampleEmbeddingHelper",
    "ScheduledEmbeddingTrainingHelper",
    "TrainingHelper",
]

Function = Callable[..., Any]


class Helper:
    _batch_size: Any
    _sample_shape: Any = ()
    _sample_dtype: Any = tf.int32

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self._sample_shape)

    @property
    def sample_ids_dtype(self) -> Any:
        return self._sample_dtype

    def initialize(self, name: str | None = None) -> Any:
        """Which sequences are over before they start, and the first inputs."""
        raise NotImplementedError

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        """What each sequence says at this step: here, its likeliest symbol."""
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        """Which sequences are over, the next inputs, and the next state."""
        raise NotImplementedError


def embedder(embedding: Any) -> Function:
    """`embedding` is a table, or already a function of ids."""
    return (
        embedding if callable(embedding) else functools.partial(tf.nn.embedding_lookup, embedding)
    )


def _drawn(logits: Any, seed: int | None) -> Any:
    return tf.multinomial(logits, 1, seed, output_dtype=tf.int32)[:, 0]


class TrainingHelper(Helper):
    """Reads the given inputs, whatever the decoder says."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None
    ) -> None:
        with tf.name_scope(name, "TrainingHelper", [inputs, sequence_length]):
            self.inputs = tf.convert_to_tensor(inputs, name="inputs")
            self.sequence_length = tf.convert_to_tensor(sequence_length, name="sequence_length")
            self.sequence_length.shape.assert_has_rank(1)
            self._batch_size = tf.size(self.sequence_length)
            steps = self.inputs if time_major else swap_batch_and_time(self.inputs)
            self._steps = tf.TensorArray(steps.dtype, tf.shape(steps)[0]).unstack(steps)

    def _read(self, time: Any) -> tuple[Any, Any]:
        finished = time >= self.sequence_length
        # Once all are over the inputs are not used, but they must lie in range.
        return finished, self._steps.read(tf.where(tf.reduce_all(finished), 0, time))

    def initialize(self, name: str | None = None) -> Any:
        return self._read(tf.constant(0))

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Any:
        return *self._read(time + 1), state


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With `sampling_probability` a sequence reads a symbol that it drew. Else its sample is -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn, self._probability = embedder(embedding), sampling_probability
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        chance = tf.random_uniform([self.batch_size], seed=self._scheduling_seed)
        return tf.where_v2(chance < self._probability, _drawn(outputs, self._seed), -1)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None
    ) -> Any:
        finished, given = self._read(time + 1)
        drawn = self._embedding_fn(tf.maximum(sample_ids, 0))
        return finished, tf.where(sample_ids < 0, given, drawn), state


class GreedyEmbeddingHelper(Helper):
    """Reads the embedding of what it last said, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = tf.convert_to_tensor(start_tokens, tf.int32, "start_tokens")
        self._end_token = tf.convert_to_tensor(end_token, tf.int32, "end_token")
        self._start_tokens.shape.assert_has_rank(1)
        self._end_token.shape.assert_has_rank(0)
        self._batch_size = tf.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> Any:
        return tf.zeros([self.batch_size], tf.bool), self._start_inputs

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        return tf.equal(sample_ids, self._end_token), self._embedding_fn(sample_ids), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Draws each symbol from the softmax of the outputs."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._temperature = 1 if softmax_temperature is None else softmax_temperature
        self._seed = seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return _drawn(outputs / self._temperature, self._seed)


class InferenceHelper(Helper):
    """Says `sample_fn(outputs)`, and reads `next_inputs_fn` of that until `end_fn` of it holds."""

    def __init__(
        self,
        sample_fn: Function,
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Function,
        next_inputs_fn: Function | None = None,
    ) -> None:
        self._sample_fn, self._end_fn = sample_fn, end_fn
        self._next_inputs_fn = next_inputs_fn or tf.identity
        self._sample_shape, self._sample_dtype = sample_shape, sample_dtype
        self._start_inputs = tf.convert_to_tensor(start_inputs, name="start_inputs")
        self._batch_size = tf.shape(self._start_inputs)[0]

    def initialize(self, name: str | None = None) -> Any:
        return tf.zeros([self.batch_size], tf.bool), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        return self._end_fn(sample_ids), self._next_inputs_fn(sample_ids), state


class CustomHelper(Helper):
    """Takes its three methods as functions."""

    def __init__(
        self,
        initialize_fn: Function,
        sample_fn: Function,
        next_inputs_fn: Function,
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn = initialize_fn, sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_shape = sample_ids_shape or ()
        self._sample_dtype = sample_ids_dtype or tf.int32

    def initialize(self, name: str | None = None) -> Any:
        finished, inputs = self._initialize_fn()
        self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)
