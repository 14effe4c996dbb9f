"""tf.nn.rnn_cell: the cells, and the wrappers that add dropout, a shortcut or a device to one."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

from graphjit.graph import nest
from graphjit.graph.scopes import device as on_device
from graphjit.graph.tensor import Operand, Tensor
from graphjit.lazy import lacking
from graphjit.nn.cells import (
    BasicLSTMCell,
    BasicRNNCell,
    GRUCell,
    LayerRNNCell,
    LSTMCell,
    LSTMStateTuple,
    MultiRNNCell,
    RNNCell,
    require_cell,
    shape_for_batch,
)
from graphjit.nn.composites import dropout
from graphjit.ops import math, random
from graphjit.ops.static import constant_value
from graphjit.ops.tensor_arrays import TensorArray

__all__ = [
    "BasicLSTMCell", "BasicRNNCell", "DeviceWrapper", "DropoutWrapper", "GRUCell", "LSTMCell",
    "LSTMStateTuple", "LayerRNNCell", "MultiRNNCell", "RNNCell", "ResidualWrapper",
]  # fmt: skip


class _Wrapper(RNNCell):
    """It has no scope of its own, so a cell's variables are named alike with it and without."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_cell("cell", cell)
        self._cell = self.cell = self.wrapped_cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        results = self._cell(inputs, state, scope=scope)
        self._adopt(self._cell)
        return results


class DropoutWrapper(_Wrapper):
    """With `variational_recurrent`, one mask serves all the steps and examples of a run."""

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._visitor, self._seed = dropout_state_filter_visitor or _all_but_memory, seed
        if not callable(self._visitor):
            raise TypeError("`dropout_state_filter_visitor` must be callable")
        self._keep: dict[str, Any] = {}  # for the places where something may be dropped
        given = {"input": input_keep_prob, "state": state_keep_prob, "output": output_keep_prob}
        for place, keep in given.items():
            known = constant_value(keep)
            if known is not None and not 0 <= known <= 1:
                raise ValueError(f"`{place}_keep_prob` must be between 0 and 1, not {known}")
            if known is None or known < 1:
                self._keep[place] = keep if known is None else float(known)
        self._noise: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            if dtype is None or (input_size is None and "input" in self._keep):
                raise ValueError("`variational_recurrent` needs `dtype`; on inputs, `input_size`")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for place in (place for place in sizes if sizes[place] is not None):
                self._noise[place] = [
                    random.random_uniform(
                        shape_for_batch(1, size), 0, 1, dtype, self._seed_for(place, n)
                    )
                    for n, size in enumerate(nest.flatten(sizes[place]))
                ]

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = super().__call__(self._dropped("input", inputs), state, scope)
        state = self._dropped("state", state, self._visitor)
        return self._dropped("output", output), state

    def _dropped(
        self, place: str, values: Any, visitor: Callable[[Any], Any] = lambda _: True
    ) -> Any:
        if place not in self._keep:
            return values
        keep, numbers = self._keep[place], itertools.count()

        def drop(x: Any, is_chosen: bool) -> Any:
            number = next(numbers)
            if not is_chosen:
                return x
            if place in self._noise:
                return x / keep * math.floor(keep + self._noise[place][number])
            return dropout(x, rate=1.0 - keep, seed=self._seed_for(place, number))

        return nest.pack_sequence_as(
            values, map(drop, nest.flatten(values), _chosen(visitor, values))
        )

    def _seed_for(self, place: str, number: int) -> int | None:
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{place}_{number}".encode(), usedforsecurity=False)
        return int.from_bytes(digest.digest()[:4]) % 2**31


def _all_but_memory(state: Any) -> Any:
    if isinstance(state, LSTMStateTuple):
        return LSTMStateTuple(c=False, h=True)
    return not isinstance(state, TensorArray)


def _chosen(visitor: Callable[[Any], Any], value: Any, answer: Any = None) -> list[bool]:
    """For each leaf, whether `visitor` lets it through. It answers for a nest, or for each item."""
    answer = visitor(value) if answer is None else answer
    if answer is False or not nest.is_nested(value):
        return [answer] * len(nest.flatten(value))
    keys = sorted(value) if isinstance(value, dict) else range(len(value))
    answers = [None if answer is True or answer[key] is True else answer[key] for key in keys]
    pairs = zip(keys, answers, strict=True)
    return [leaf for key, each in pairs for leaf in _chosen(visitor, value[key], each)]


class ResidualWrapper(_Wrapper):
    """Adds the input to the output, or gives `residual_fn(inputs, outputs)`."""

    def __init__(
        self, cell: Any, residual_fn: Callable[..., Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = super().__call__(inputs, state, scope)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state
        return nest.map_structure(_with_shortcut, inputs, outputs), state


def _with_shortcut(x: Operand, y: Operand) -> Tensor:
    x.shape.assert_is_compatible_with(y.shape)
    return x + y


class DeviceWrapper(_Wrapper):
    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with on_device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with on_device(self._device):
            return super().__call__(inputs, state, scope)


__getattr__ = lacking(globals())
