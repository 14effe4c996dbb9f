"""Cells that add an embedding, a projection or attention to another cell."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import graphjit as tf
from graphjit.contrib.layers.parts import ZEROS, last_dimension
from graphjit.nn.cells import RNNCell, require_cell

__all__ = [
    "AttentionCellWrapper",
    "EmbeddingWrapper",
    "InputProjectionWrapper",
    "OutputProjectionWrapper",
]


def linear(
    args: Any,
    output_size: Any,
    bias: bool = True,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Any:
    """An affine map of some matrices side by side, whose weights are in the open scope."""
    x = tf.concat(tf.nest.flatten(args), 1)
    shape = [last_dimension(x.shape.with_rank(2)), output_size]
    y = tf.matmul(x, tf.get_variable("kernel", shape, x.dtype, kernel_initializer))
    if not bias:
        return y
    return tf.nn.bias_add(
        y, tf.get_variable("bias", [output_size], x.dtype, bias_initializer or ZEROS)
    )


def additive_attention(memory: tf.Tensor, kernel: Any, vector: Any) -> Callable[[Any], tf.Tensor]:
    """From a query to its mean of `memory`, which is `[batch, time, features]` (Bahdanau, 2015)."""
    keys = tf.tensordot(memory, kernel[0, 0], 1)  # checkpoints have it as a 1 x 1 convolution

    def attend(query: Any) -> Any:
        scores = tf.reduce_sum(vector * tf.tanh(keys + linear(query, vector.shape[0])[:, None]), 2)
        return tf.reduce_sum(tf.nn.softmax(scores)[..., None] * memory, 1)

    return attend


class _Wrapper(RNNCell):
    """It has weights and a scope, in which the other cell's scope lies."""

    def __init__(self, cell: Any, reuse: Any) -> None:
        super().__init__(_reuse=reuse)
        require_cell("cell", cell)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class EmbeddingWrapper(_Wrapper):
    """Takes a batch of integers, and gives the cell their embeddings."""

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._shape, self._initializer = [embedding_classes, embedding_size], initializer
        if min(self._shape) < 1:
            raise ValueError(f"The sizes of an embedding must be positive, not {self._shape}")

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        dtype = tf.nest.flatten(state)[0].dtype
        table = tf.get_variable("embedding", self._shape, dtype, initializer)
        return self._cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)


class InputProjectionWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._num_proj, self._activation = num_proj, activation or tf.identity

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        return self._cell(self._activation(linear(inputs, self._num_proj)), state)


class OutputProjectionWrapper(_Wrapper):
    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        if output_size < 1:
            raise ValueError(f"output_size must be positive, not {output_size}")
        self._output_size, self._activation = output_size, activation or tf.identity

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        output, state = self._cell(inputs, state)
        return self._activation(linear(output, self._output_size)), state


class AttentionCellWrapper(_Wrapper):
    """Attends to its own last `attn_length` outputs, which its state holds."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        if attn_length < 1:
            raise ValueError(f"attn_length must be positive, not {attn_length}")
        if tf.nest.is_nested(cell.state_size) and not state_is_tuple:
            raise ValueError("With `state_is_tuple=False`, the cell's state cannot be a tuple")
        self._length, self._size = attn_length, attn_size or cell.output_size
        self._sizes = cell.state_size, self._size, self._size * attn_length
        self._vector_size, self._input_size = attn_vec_size or self._size, input_size
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Any:
        return self._sizes if self._state_is_tuple else sum(self._sizes)

    @property
    def output_size(self) -> Any:
        return self._size

    zero_state = RNNCell.zero_state

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        inner, attended, past = state if self._state_is_tuple else tf.split(state, self._sizes, 1)
        inputs = linear([inputs, attended], self._input_size or inputs.shape[1])
        output, inner = self._cell(inputs, inner)
        with tf.variable_scope("attention"):
            kernel = tf.get_variable("attn_w", [1, 1, self._size, self._vector_size])
            vector = tf.get_variable("attn_v", [self._vector_size])
            memory = tf.reshape(past, [-1, self._length, self._size])
            attended = additive_attention(memory, kernel, vector)(inner)
        with tf.variable_scope("attn_output_projection"):
            output = linear([output, attended], self._size)
        state = inner, attended, tf.concat([past[:, self._size :], output], 1)
        return output, state if self._state_is_tuple else tf.concat(state, 1)
