"""The cells of recurrent networks, with TensorFlow's variable names and orders of gates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from graphjit import nn
from graphjit.graph import nest
from graphjit.graph.shapes import as_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.layers.base import InputSpec, Layer
from graphjit.ops import array, initializers, math
from graphjit.ops.variable_scopes import get_variable_scope, variable_scope


def require_cell(name: str, cell: Any) -> None:
    missing = [x for x in ("output_size", "state_size", "__call__") if not hasattr(cell, x)]
    if not (hasattr(cell, "zero_state") or hasattr(cell, "get_initial_state")):
        missing.append("zero_state")
    if missing:
        raise TypeError(f"`{name}` must be an RNNCell, but {cell!r} lacks {', '.join(missing)}")


def shape_for_batch(batch_size: Any, size: Any) -> Any:
    """`size` is one of a cell's sizes: a number, a shape, or a tensor that holds either."""
    if any(isinstance(x, Operand) and x.rank for x in (batch_size, size)):
        return array.concat([array.reshape(x, [-1]) for x in (batch_size, size)], 0)
    leading = batch_size if isinstance(batch_size, Operand) else int(batch_size)
    return [leading, *([size] if isinstance(size, Operand) else as_sizes(size) or ())]


class RNNCell(Layer):
    """One step: `output, state = cell(inputs, state)`. Subclasses define `call` and both sizes."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with variable_scope(scope or get_variable_scope(), custom_getter=self._noted) as entered:
            return super().__call__(inputs, state, scope=scope and entered)

    def _noted(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Whatever `call` takes from `get_variable` is one of the cell's weights."""
        variable = getter(*args, **kwargs)
        self._weights.setdefault(variable, getattr(variable, "trainable", True))
        return variable

    def _adopt(self, cell: Any) -> None:
        self._weights.update(getattr(cell, "_weights", {}))

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `state_size`")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `output_size`")

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return nest.map_structure(
            lambda size: array.zeros(shape_for_batch(batch_size, size), dtype), self.state_size
        )

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        if inputs is not None:
            batch_size, dtype = array.shape(inputs)[0], inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("An initial state needs `inputs`, or else `batch_size` and `dtype`")
        return self.zero_state(batch_size, dtype)


class LayerRNNCell(RNNCell):
    """A cell that makes its weights in `build`, as other layers do."""

    def __call__(  # type: ignore[override]
        self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)


class _StandardCell(LayerRNNCell):
    def __init__(self, num_units: int, activation: Any, reuse: Any, **options: Any) -> None:
        super().__init__(_reuse=reuse, **options)
        self.input_spec = InputSpec(ndim=2)
        self._num_units, self._activation = num_units, _activation(activation)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _add_affine(
        self, prefix: str, input_shape: Any, blocks: int, kernel: Any = None, bias: Any = None
    ) -> tuple[Any, Any]:
        """The kernel and the bias that map the input and the last output to `blocks` gates."""
        depth, width = input_shape.as_list()[-1], blocks * self._num_units
        if depth is None:
            raise ValueError(f"{self.name} must know the last size of its input, not {input_shape}")
        return (
            self.add_weight(f"{prefix}kernel", [depth + self.output_size, width], None, kernel),
            self.add_weight(f"{prefix}bias", [width], None, bias or initializers.Zeros()),
        )


def _activation(function: Any) -> Any:
    """It may be given by name."""
    if not isinstance(function, str):
        return function or math.tanh
    if function != "linear" and not hasattr(nn, function):
        raise ValueError(f"Unknown activation function: {function!r}")
    return getattr(nn, function, lambda x: x)


def _affine(inputs: Any, previous: Any, kernel: Any, bias: Any) -> Tensor:
    return nn.bias_add(math.matmul(array.concat([inputs, previous], 1), kernel), bias)


class BasicRNNCell(_StandardCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)

    def build(self, input_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", input_shape, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_StandardCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)
        self._initializers = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        kernel, bias = self._initializers
        gates = self._add_affine("gates/", input_shape, 2, kernel, bias or initializers.Ones())
        self._gate_kernel, self._gate_bias = gates
        candidate = self._add_affine("candidate/", input_shape, 1, kernel, bias)
        self._candidate_kernel, self._candidate_bias = candidate
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        gates = math.sigmoid(_affine(inputs, state, self._gate_kernel, self._gate_bias))
        reset, update = array.split(gates, 2, axis=1)
        candidate = _affine(inputs, reset * state, self._candidate_kernel, self._candidate_bias)
        output = update * state + (1 - update) * self._activation(candidate)
        return output, output


class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"The state has two types: {self.c.dtype.name}, {self.h.dtype.name}")
        return self.c.dtype


class LSTMCell(_StandardCell):
    """An LSTM, which can have peepholes, a projection of its output, and limits on both."""

    _peephole_order = "fio"  # in which their variables are made

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        if num_unit_shards is not None or num_proj_shards is not None:
            raise NotImplementedError("`num_unit_shards` and `num_proj_shards` need a partitioner")
        super().__init__(num_units, activation, reuse, name=name, dtype=dtype, **kwargs)
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._cell_clip, self._num_proj, self._proj_clip = cell_clip, num_proj, proj_clip
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, input_shape: Any) -> None:
        def weight(name: str, *shape: int) -> Any:
            return self.add_weight(name, [self._num_units, *shape], None, self._initializer)

        self._kernel, self._bias = self._add_affine("", input_shape, 4, self._initializer)
        if self._use_peepholes:
            self._peepholes = {gate: weight(f"w_{gate}_diag") for gate in self._peephole_order}
        if self._num_proj:
            self._proj_kernel = weight("projection/kernel", self._num_proj)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        def gate(name: str, value: Tensor, c: Tensor) -> Tensor:
            return math.sigmoid(value + self._peepholes[name] * c if self._use_peepholes else value)

        if not self._state_is_tuple:
            state = array.split(state, [self._num_units, self.output_size], axis=1)
        c, h = state
        i, new, f, o = array.split(_affine(inputs, h, self._kernel, self._bias), 4, axis=1)
        c = gate("f", f + self._forget_bias, c) * c + gate("i", i, c) * self._activation(new)
        c = _clipped(c, self._cell_clip)
        h = gate("o", o, c) * self._activation(c)
        if self._num_proj:
            h = _clipped(math.matmul(h, self._proj_kernel), self._proj_clip)
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else array.concat([c, h], 1)


def _clipped(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else math.clip_by_value(x, -limit, limit)


class BasicLSTMCell(LSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        options = {"activation": activation, "reuse": reuse, "name": name, "dtype": dtype, **kwargs}
        super().__init__(
            num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **options
        )


class MultiRNNCell(RNNCell):
    """Cells on top of each other: the output of one is the input of the next."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell")
        if not nest.is_nested(cells):
            raise TypeError(f"`cells` must be a list or a tuple, not {cells!r}")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("With `state_is_tuple=False`, no cell can have a tuple for its state")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        if not self._state_is_tuple:
            state = array.split(state, [cell.state_size for cell in self._cells], axis=1)
        if not nest.is_nested(state) or len(state) != len(self._cells):
            raise ValueError(f"Expected a tuple of {len(self._cells)} states, but got {state!r}")
        states = []
        for number, cell in enumerate(self._cells):
            with variable_scope(f"cell_{number}"):
                inputs, new_state = cell(inputs, state[number])
            states.append(new_state)
            self._adopt(cell)
        return inputs, tuple(states) if self._state_is_tuple else array.concat(states, 1)
