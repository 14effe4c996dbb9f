"""Attention: at each step a cell reads a weighted mean of a memory, `[batch, time, features]`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import graphjit as tf
from graphjit.contrib.layers.parts import ONES, ZEROS, last_dimension
from graphjit.graph.nest import as_list
from graphjit.nn.cells import RNNCell, require_cell

__all__ = [
    "AttentionMechanism",
    "AttentionWrapper",
    "AttentionWrapperState",
    "BahdanauAttention",
    "LuongAttention",
    "hardmax",
]


def hardmax(logits: Any, name: str | None = None) -> Any:
    logits = tf.convert_to_tensor(logits)
    return tf.one_hot(tf.argmax(logits, -1), tf.shape(logits)[-1], dtype=logits.dtype, name=name)


class AttentionMechanism:
    """`alignments, state = mechanism(query, state)` gives the weight of each time of `values`."""


class _ScoredAttention(AttentionMechanism):
    """A subclass scores a query against the keys, which are a projection of the memory."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        lengths: Any,
        probability_fn: Any,
        score_mask_value: Any,
        dtype: Any,
        custom_key_value_fn: Any,
        name: str,
    ) -> None:
        self._num_units, self.dtype = num_units, dtype or tf.float32
        self._probability_fn = probability_fn or tf.nn.softmax
        self._masked_score = -math.inf if score_mask_value is None else score_mask_value
        self.memory_layer = _projection(num_units, "memory_layer", self.dtype)
        with tf.name_scope(name, values=[memory]):
            values, self._mask = tf.convert_to_tensor(memory, name="memory"), None
            if lengths is not None:
                positive = tf.assert_positive(lengths, message="memory_sequence_length has a 0")
                with tf.control_dependencies([positive]):
                    self._mask = tf.sequence_mask(lengths, tf.shape(values)[1])
                values *= tf.cast(self._mask, values.dtype)[..., None]
            self.keys, self.values = self.memory_layer(values), values
            if custom_key_value_fn is not None:
                self.keys, self.values = custom_key_value_fn(self.keys, self.values)
            self.batch_size, self.alignments_size = (
                self.keys.shape.as_list()[axis] or tf.shape(self.keys)[axis] for axis in (0, 1)
            )
            self.state_size = self.alignments_size

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return tf.zeros([batch_size, self.alignments_size], dtype)

    initial_state = initial_alignments

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        scores = self._score(query)
        if self._mask is not None:
            scores = tf.where_v2(self._mask, scores, self._masked_score)
        alignments = self._probability_fn(scores)
        return alignments, alignments

    def _score(self, query: Any) -> Any:
        raise NotImplementedError


def _projection(units: int, name: str, dtype: Any) -> Any:
    return tf.layers.Dense(units, use_bias=False, name=name, dtype=dtype)


class LuongAttention(_ScoredAttention):
    """Scores are dot products, times a learned number if `scale` is set."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        options = probability_fn, score_mask_value, dtype, custom_key_value_fn, name
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self._scale, self.query_layer = scale, None

    def _score(self, query: Any) -> Any:
        if last_dimension(query.shape) != last_dimension(self.keys.shape):
            raise ValueError(f"num_units is {self._num_units}, but must be the size of {query!r}")
        with tf.variable_scope(None, "luong_attention", [query]):
            scores = tf.reduce_sum(self.keys * query[:, None], 2)
            if not self._scale:
                return scores
            return tf.get_variable("attention_g", [], query.dtype, ONES) * scores


class BahdanauAttention(_ScoredAttention):
    """Scores come from one hidden layer, whose output weights may be normalised."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        options = probability_fn, score_mask_value, dtype, custom_key_value_fn, name
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self._normalize = normalize
        self.query_layer = _projection(num_units, "query_layer", self.dtype)

    def _score(self, query: Any) -> Any:
        with tf.variable_scope(None, "bahdanau_attention", [query], dtype=query.dtype):
            hidden = self.keys + self.query_layer(query)[:, None]
            vector = tf.get_variable("attention_v", [self._num_units])
            if self._normalize:
                start = tf.constant_initializer(self._num_units**-0.5)
                length = tf.get_variable("attention_g", [], initializer=start)
                vector = length * vector * tf.rsqrt(tf.reduce_sum(tf.square(vector)))
                hidden += tf.get_variable("attention_b", [self._num_units], initializer=ZEROS)
            return tf.reduce_sum(vector * tf.tanh(hidden), 2)


class AttentionWrapperState(NamedTuple):
    """The last three have an item for each mechanism, if a list of them was given."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> Self:
        return self._replace(**kwargs)


def _attend(mechanism: Any, cell_output: Any, state: Any, layer: Any) -> tuple[Any, Any, Any]:
    alignments, state = mechanism(cell_output, state=state)
    context = tf.reduce_sum(alignments[..., None] * mechanism.values, 1)
    attention = context if layer is None else layer(tf.concat([cell_output, context], 1))
    return attention, alignments, state


class AttentionWrapper(RNNCell):
    """The cell's output is the query, and the last step's attention is part of its input."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        require_cell("cell", cell)
        self._cell, self._initial_cell_state = cell, initial_cell_state
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms = as_list(attention_mechanism)
        if not all(isinstance(each, AttentionMechanism) for each in mechanisms):
            raise TypeError(f"Expected AttentionMechanisms, not {attention_mechanism!r}")
        if attention_layer_size is not None:
            if attention_layer is not None:
                raise ValueError("Give attention_layer_size or attention_layer, but not both")
            sizes = as_list(attention_layer_size)
            attention_layer = [_projection(size, "attention_layer", dtype) for size in sizes]
        self._layers = as_list(attention_layer or [None] * len(mechanisms))
        if len(self._layers) != len(mechanisms):
            raise ValueError(f"{len(mechanisms)} mechanisms need as many attention layers")
        self._attention_layer_size = sum(map(self._attention_size, mechanisms, self._layers))
        self._cell_input_fn = cell_input_fn or (lambda *both: tf.concat(both, -1))
        self._attention_fn = attention_fn or _attend
        self._alignment_history, self._output_attention = alignment_history, output_attention

    def _attention_size(self, mechanism: Any, layer: Any) -> int:
        size = last_dimension(mechanism.values.shape)
        if layer is None:
            return size
        return last_dimension(layer.compute_output_shape([None, self._cell.output_size + size]))

    def _state(self, cell_state: Any, attention: Any, time: Any, rows: list[Any]) -> Any:
        """`rows` has the alignments, their history and the state of each mechanism."""
        rest = zip(*rows, strict=True) if self._is_multi else rows[0]
        return AttentionWrapperState(cell_state, attention, time, *rest)

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> Any:
        rows = [
            (x.alignments_size, x.alignments_size if self._alignment_history else (), x.state_size)
            for x in self._attention_mechanisms
        ]
        sizes = self._cell.state_size, self._attention_layer_size, tf.TensorShape([])
        return self._state(*sizes, rows)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        cell_state, rows = self._initial_cell_state, []
        if cell_state is None:
            cell_state = self._cell.zero_state(batch_size, dtype)
        for mechanism in self._attention_mechanisms:
            alignments = mechanism.initial_alignments(batch_size, dtype)
            history: Any = ()
            if self._alignment_history:
                history = tf.TensorArray(dtype, 0, True, element_shape=alignments.shape)
            rows.append((alignments, history, mechanism.initial_state(batch_size, dtype)))
        attention = tf.zeros([batch_size, self._attention_layer_size], dtype)
        return self._state(cell_state, attention, tf.zeros([], tf.int32), rows)

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"The state must be an AttentionWrapperState, not {state!r}")
        inputs = self._cell_input_fn(inputs, state.attention)
        output, cell_state = self._cell(inputs, state.cell_state)
        kept = state.alignment_history, state.attention_state
        histories, states = (each if self._is_multi else [each] for each in kept)
        attentions, rows = [], []
        for mechanism, layer, history, own in zip(
            self._attention_mechanisms, self._layers, histories, states, strict=True
        ):
            attention, alignments, own = self._attention_fn(mechanism, output, own, layer)
            history = history.write(state.time, alignments) if self._alignment_history else ()
            attentions.append(attention)
            rows.append((alignments, history, own))
        state = self._state(cell_state, tf.concat(attentions, 1), state.time + 1, rows)
        return state.attention if self._output_attention else output, state
