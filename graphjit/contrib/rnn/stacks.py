"""Bidirectional layers on top of each other: each reads both directions of the one below."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import graphjit as tf

__all__ = ["stack_bidirectional_dynamic_rnn", "stack_bidirectional_rnn"]


def _stacked(layer: Callable[..., Any], x: Any, scope: Any, *lists: Any) -> tuple[Any, Any, Any]:
    """`lists` are the cells of each direction, and then their first states or None."""
    count = len(lists[0] or ())
    columns = [*lists[:2], *([None] * count if each is None else each for each in lists[2:])]
    if not count or any(len(each or ()) != count for each in columns):
        raise ValueError("The lists of cells and of states must have one length, and not be empty")
    states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for number, row in enumerate(zip(*columns, strict=True)):
            with tf.variable_scope(f"cell_{number}"):
                x, *last = layer(x, *row)
            states.append(last)
    forwards, backwards = zip(*states, strict=True)
    return x, forwards, backwards


def stack_bidirectional_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """The top layer's output for each step, and every layer's last state in each direction."""

    def layer(x: Any, cell_fw: Any, cell_bw: Any, first_fw: Any, first_bw: Any) -> Any:
        return tf.nn.static_bidirectional_rnn(
            cell_fw, cell_bw, x, first_fw, first_bw, dtype, sequence_length, tf.get_variable_scope()
        )

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    def layer(x: Any, cell_fw: Any, cell_bw: Any, first_fw: Any, first_bw: Any) -> Any:
        outputs, last = tf.nn.bidirectional_dynamic_rnn(
            cell_fw, cell_bw, x, sequence_length, first_fw, first_bw, dtype, time_major=time_major
        )
        return tf.concat(outputs, 2), *last

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)
