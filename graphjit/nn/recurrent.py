"""Runs a cell over a batch of sequences: in a loop, or with ops of its own for each step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphjit.graph import dtypes, nest
from graphjit.graph.scopes import name_scope
from graphjit.graph.shapes import with_rank
from graphjit.graph.tensor import Tensor
from graphjit.nn.cells import require_cell
from graphjit.ops import array, math
from graphjit.ops.axes import require_rank
from graphjit.ops.basic import ensure_shape, with_dependencies
from graphjit.ops.checks import Assert
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.iteration import LONGEST_UNROLLED, iterate
from graphjit.ops.tensor_arrays import TensorArray
from graphjit.ops.variable_scopes import variable_scope

__all__ = [
    "bidirectional_dynamic_rnn",
    "dynamic_rnn",
    "raw_rnn",
    "static_bidirectional_rnn",
    "static_rnn",
    "static_state_saving_rnn",
]


def _batch_size(x: Tensor, axis: int) -> Any:
    return (x.sizes and x.sizes[axis]) or array.shape(x)[axis]


def _first_state(cell: Any, state: Any, batch_size: Any, dtype: Any) -> Any:
    if state is not None:
        return state
    if dtype is None:
        raise ValueError("An RNN needs a `dtype` if it has no `initial_state`")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def _lengths(sequence_length: Any, batch_size: Any) -> Tensor | None:
    if sequence_length is None:
        return None
    lengths = math.cast(sequence_length, dtypes.int32)
    lengths = ensure_shape(lengths, with_rank(lengths.sizes, 1))
    count = array.size(lengths)
    problem = ["sequence_length has", count, "entries for a batch of", batch_size]
    fitting: Tensor = with_dependencies([Assert(math.equal(count, batch_size), problem)], lengths)
    return fitting


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Tensor | None) -> tuple[Any, Any]:
    output, new_state = cell(inputs, state)
    if lengths is None:
        return output, new_state
    return unless_over(time >= lengths, output, new_state, state)


def unless_over(is_over: Tensor, output: Any, new_state: Any, state: Any) -> tuple[Any, Any]:
    """A sequence that has ended gives zeros, and keeps its state."""

    def chosen(new: Any, old: Any = None) -> Any:
        if not isinstance(new, Tensor) or new.rank == 0:  # it has no row for each sequence
            return new
        return array.where(is_over, array.zeros_like(new) if old is None else old, new)

    kept = nest.map_structure(chosen, new_state, state, check_types=False)
    return nest.map_structure(chosen, output), kept


def swap_batch_and_time(x: Tensor) -> Tensor:
    if x.rank is None:
        return array.transpose(x, array.concat([[1, 0], math.range(2, array.rank(x))], 0))
    return x if x.rank < 2 else array.transpose(x, [1, 0, *range(2, x.rank)])


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The output of every step, and the last state, for inputs of shape `[batch, time, ...]`."""
    require_cell("cell", cell)
    with variable_scope(scope or "rnn", values=nest.flatten(inputs)):
        inputs = nest.map_structure(convert_to_tensor, inputs)
        for x in nest.flatten(inputs):
            require_rank(x.sizes, 3)
            if not x.shape[2:].is_fully_defined():
                raise ValueError(f"An RNN must know all but the batch and time sizes of {x!r}")
        inputs = inputs if time_major else nest.map_structure(swap_batch_and_time, inputs)
        batch_size = _batch_size(nest.flatten(inputs)[0], 1)
        lengths = _lengths(sequence_length, batch_size)
        longest, steps = None, (nest.flatten(inputs)[0].sizes or [None])[0]
        # A few steps go quickest unrolled; of more, those after the longest sequence are skipped.
        if lengths is not None and (steps is None or steps > LONGEST_UNROLLED):
            longest = math.maximum(math.reduce_max(lengths), 1)  # one gives the outputs a shape

        def step(carried: Any, row: Any) -> tuple[Any, Any]:
            time, state = carried
            output, state = _step(cell, row, state, time, lengths)
            return (time + 1, state), output

        start = 0, _first_state(cell, initial_state, batch_size, dtype)
        test = None if longest is None else lambda carried: carried[0] < longest
        with name_scope("while"):
            (_, state), outputs = iterate(step, start, inputs, test=test)
        return outputs if time_major else nest.map_structure(swap_batch_and_time, outputs), state


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """As `dynamic_rnn`, for a list with the `[batch, ...]` input of each step."""
    require_cell("cell", cell)
    _require_steps(inputs)
    with variable_scope(scope or "rnn", values=nest.flatten(inputs)) as shared:
        batch_size = _batch_size(convert_to_tensor(nest.flatten(inputs[0])[0]), 0)
        state = _first_state(cell, initial_state, batch_size, dtype)
        lengths, outputs = _lengths(sequence_length, batch_size), []
        for time, row in enumerate(inputs):
            output, state = _step(cell, row, state, time, lengths)
            outputs.append(output)
            shared.reuse_variables()
        return outputs, state


def static_state_saving_rnn(
    cell: Any,
    inputs: Sequence[Any],
    state_saver: Any,
    state_name: Any,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Starts from `state_saver.state(name)`, and ends with its `save_state(name, value)`."""
    names = nest.flatten(state_name)
    first = nest.pack_sequence_as(cell.state_size, map(state_saver.state, names))
    outputs, state = static_rnn(cell, inputs, first, None, sequence_length, scope)
    saves = list(map(state_saver.save_state, names, nest.flatten(state)))
    last = outputs[-1], state
    outputs[-1], state = nest.map_structure(lambda x: with_dependencies(saves, x), last)
    return outputs, state


def raw_rnn(
    cell: Any,
    loop_fn: Callable[[Tensor, Any, Any, Any], Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """TensorArrays of what `loop_fn` emits, the last state, and the last state of `loop_fn`.

    It is called with the time and with the cell's output and state and its own, all None at first.
    It gives which sequences are over, the next input and state, what to emit, and its own state.
    """
    require_cell("cell", cell)
    with variable_scope(scope or "rnn"):
        start = convert_to_tensor(0)
        is_over, inputs, state, emitted, own = loop_fn(start, None, None, None)
        state = nest.map_structure(convert_to_tensor, state)
        batch, dtype = nest.flatten(inputs)[0].shape[:1], nest.flatten(state)[0].dtype

        def new_array(like: Any) -> TensorArray:
            kind, shape = (dtype, like) if emitted is None else (like.dtype, like.shape)
            return TensorArray(kind, 0, True, element_shape=batch.concatenate(shape))

        def step(carried: Any, _: Any) -> tuple[Any, Any]:
            time, was_over, inputs, state, arrays, own = carried
            output, new_state = cell(inputs, state)
            ends, inputs, new_state, emit, new_own = loop_fn(time + 1, output, new_state, own)
            emit, state = unless_over(was_over, emit, new_state, state)
            arrays = nest.map_structure(lambda each, x: each.write(time, x), arrays, emit)
            own = own if new_own is None else new_own
            return (time + 1, was_over | ends, inputs, state, arrays, own), ()

        arrays = nest.map_structure(new_array, cell.output_size if emitted is None else emitted)
        first = start, is_over, inputs, state, arrays, 0 if own is None else own
        with name_scope("while"):
            last = iterate(step, first, test=lambda carried: ~math.reduce_all(carried[1]))[0]
        *_, state, arrays, last_own = last
        return arrays, state, None if own is None else last_own


def _require_steps(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError(f"`inputs` must be a list with an item for each step, not {inputs!r}")
    if not inputs:
        raise ValueError("`inputs` must not be empty")


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The pair of outputs and the pair of last states, forwards and backwards."""
    time_axis = 0 if time_major else 1

    def reverse(x: Any) -> Tensor:
        if sequence_length is None:
            return array.reverse(x, [time_axis])
        return array.reverse_sequence(x, sequence_length, time_axis, 1 - time_axis)

    def run(name: str, cell: Any, x: Any, state: Any) -> tuple[Any, Any]:
        return dynamic_rnn(
            cell, x, sequence_length, state, dtype, time_major=time_major, scope=name
        )

    with variable_scope(scope or "bidirectional_rnn"):
        forwards, state_fw = run("fw", cell_fw, inputs, initial_state_fw)
        backwards, state_bw = run(
            "bw", cell_bw, nest.map_structure(reverse, inputs), initial_state_bw
        )
    return (forwards, nest.map_structure(reverse, backwards)), (state_fw, state_bw)


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """The outputs of both directions side by side for each step, and the two last states."""
    _require_steps(inputs)

    def reverse(steps: Sequence[Any]) -> list[Any]:
        if sequence_length is None:
            return list(steps[::-1])
        stacks = (array.stack(leaves) for leaves in zip(*map(nest.flatten, steps), strict=True))
        turned = (array.unstack(array.reverse_sequence(x, sequence_length, 0, 1)) for x in stacks)
        return [nest.pack_sequence_as(steps[0], leaves) for leaves in zip(*turned, strict=True)]

    with variable_scope(scope or "bidirectional_rnn"):
        options = dtype, sequence_length
        forwards, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, *options, "fw")
        backwards, state_bw = static_rnn(cell_bw, reverse(inputs), initial_state_bw, *options, "bw")
    outputs = nest.map_structure(lambda *pair: array.concat(pair, 1), forwards, reverse(backwards))
    return outputs, state_fw, state_bw
