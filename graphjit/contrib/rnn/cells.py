"""The cells that only tf.contrib has."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.contrib.layers.normalization import layer_norm
from graphjit.contrib.layers.parts import last_dimension
from graphjit.nn.cells import GRUCell, LSTMCell, LSTMStateTuple, RNNCell

__all__ = [
    "GRUBlockCell",
    "GRUBlockCellV2",
    "LSTMBlockCell",
    "LSTMBlockFusedCell",
    "LayerNormBasicLSTMCell",
]


class LSTMBlockCell(LSTMCell):
    """An LSTMCell. The compiler fuses any cell, so TensorFlow's fused ones need no code."""

    _peephole_order = "ifo"

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: Any = "lstm_cell",
    ) -> None:
        limit = cell_clip if cell_clip and cell_clip > 0 else None
        super().__init__(
            num_units,
            use_peephole,
            limit,
            forget_bias=forget_bias,
            reuse=reuse,
            name=name,
            dtype=dtype,
        )


class LSTMBlockFusedCell(tf.layers.Layer):
    """Runs an LSTM over whole sequences: a tensor `[time, batch, features]`, or a list of steps."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: Any = "lstm_fused_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.num_units = num_units
        self._cell = LSTMBlockCell(num_units, forget_bias, cell_clip, use_peephole, dtype)

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, Any]:
        self._cell._settle_scope(tf.get_variable_scope())  # its weights are this layer's
        steps = tf.stack(inputs) if isinstance(inputs, list) else inputs
        start = None if initial_state is None else LSTMStateTuple(*initial_state)
        outputs, state = tf.nn.dynamic_rnn(
            self._cell, steps, sequence_length, start, dtype, time_major=True
        )
        self._weights = self._cell._weights
        return tf.unstack(outputs) if isinstance(inputs, list) else outputs, state


class GRUBlockCellV2(GRUCell):
    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: Any = None,
        name: Any = "gru_cell",
    ) -> None:
        sizes = [size for size in (num_units, cell_size) if size is not None]
        if len(sizes) != 1:
            raise ValueError("Give either num_units or cell_size")
        super().__init__(sizes[0], reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    """A GRUCell whose variables have older names."""

    def add_weight(self, name: str, *args: Any, **kwargs: Any) -> Any:
        part, role = name.split("/")
        name = f"{'w' if role == 'kernel' else 'b'}_{'ru' if part == 'gates' else 'c'}"
        return super().add_weight(name, *args, **kwargs)


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM that normalises its gates and its memory, and can drop out what it would remember."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._first_values = layer_norm, {"gamma": norm_gain, "beta": norm_shift}
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> Any:
        return self._num_units

    def call(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        c, h = state
        joined, width = tf.concat([inputs, h], 1), 4 * self._num_units
        gates = joined @ tf.get_variable("kernel", [last_dimension(joined.shape), width], h.dtype)
        if not self._layer_norm:
            gates += tf.get_variable("bias", [width], h.dtype)
        names = "input", "transform", "forget", "output"
        i, new, f, o = map(self._normalized, tf.split(gates, 4, axis=1), names)
        new = self._activation(new)
        if not isinstance(self._keep_prob, int | float) or self._keep_prob < 1:
            new = tf.nn.dropout(new, self._keep_prob, seed=self._seed)
        c = self._normalized(c * tf.sigmoid(f + self._forget_bias) + tf.sigmoid(i) * new, "state")
        h = self._activation(c) * tf.sigmoid(o)
        return h, LSTMStateTuple(c, h)

    def _normalized(self, x: tf.Tensor, scope: str) -> Any:
        if not self._layer_norm:
            return x
        for name, value in self._first_values.items():
            start = tf.constant_initializer(value)
            tf.get_variable(f"{scope}/{name}", [self._num_units], x.dtype, start)
        return layer_norm(x, reuse=True, scope=scope)
