"""The eager graph, which runs each op as it is made."""

from __future__ import annotations

import contextvars
import functools
import random
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from graphjit.eager.kernels import Kernel, Question, State, frozen, prepare
from graphjit.errors import ResourceExhaustedError
from graphjit.graph.arrays import as_array
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.graph.values import EagerTensor
from graphjit.ops.definition import OpDef, convert_inputs
from graphjit.session.store import Store

_MOST_KERNELS = 20_000
_LARGEST_SEED = 2**31 - 1
_NUMBERS = (float, int)

_kernels: dict[Hashable, Kernel | Question] = {}
with np.errstate(all="ignore"):
    _quiet = contextvars.copy_context()  # ten times quicker to enter than `errstate` itself


class EagerOperation(Operation):
    """What a tape remembers of an op that has run."""

    controls, branch, device, file, line = (), None, "", "", 0

    def __init__(
        self, definition: OpDef, inputs: Any, attrs: Mapping[str, Any], outputs: list[Tensor]
    ) -> None:
        self.definition, self.name = definition, definition.type
        self.inputs, self.attrs, self.outputs = tuple(inputs), attrs, outputs


class EagerGraph(Graph):
    """The default graph in eager mode. Of a graph it has only the scopes and the collections."""

    eager = True

    def __init__(self) -> None:
        self.stores: weakref.WeakSet[Store] = weakref.WeakSet()  # of the traced functions
        super().__init__()

    def execute(
        self, definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Tensor]:
        for x in inputs:
            if type(x) is not EagerTensor:
                inputs = self._converted(definition, inputs, attrs)
                break
        key: Hashable = (definition, *[x.kind for x in inputs], *attrs.items())
        try:
            kernel = _kernels.get(key)
        except TypeError:  # an attr is a list
            kernel = None
        if type(kernel) is not Kernel:
            kernel = _kernel_for(definition, inputs, attrs, key if kernel else None)
        if kernel.keeps_state:  # and may keep its inputs, too
            arrays = [self._state_for(definition, kernel, attrs), attrs]
            arrays += [x.detach() for x in inputs]
        else:
            arrays = [x.array for x in inputs]
        try:
            results = _quiet.copy().run(kernel.run, *arrays)
        except MemoryError as error:
            raise ResourceExhaustedError(None, None, f"Out of memory: {error}") from None
        if kernel.shares and any([x.borrowed for x in inputs]):
            results = [result.copy() for result in results]
        if kernel.write:
            _quiet.copy().run(kernel.write, inputs, *results[len(kernel.outputs) :])
            if not kernel.outputs:
                return [inputs[0]]
        pairs = zip(results, kernel.outputs, strict=False)
        outputs: list[Tensor] = [EagerTensor(array, *kind) for array, kind in pairs]
        if self.scopes.observers:
            self.show(EagerOperation(definition, inputs, attrs, outputs))
        return outputs

    def show(self, op: Operation) -> None:
        """Shows the tapes an op that has run."""
        scopes = self.scopes
        if scopes.gradient_overrides:
            op.gradient_override = scopes.gradient_overrides.get(op.type)
        for observer in scopes.observers:
            observer.observe(op)

    def _converted(
        self, definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> Sequence[Any]:
        """The inputs as eager tensors, or as variables where the op writes to them."""
        if len(inputs) == 2 and _takes_alike(definition):  # the usual case, without the search
            x, y = [x._as_tensor() if isinstance(x, Operand) else x for x in inputs]
            if type(x) is EagerTensor and type(y) in _NUMBERS:
                y = _number(y, x.dtype) if y else EagerTensor(as_array(y, x.dtype), x.dtype)
            elif type(y) is EagerTensor and type(x) in _NUMBERS:
                x = _number(x, y.dtype) if x else EagerTensor(as_array(x, y.dtype), y.dtype)
            if type(x) is type(y) is EagerTensor:
                return x, y
            inputs = x, y
        for x in inputs:
            if isinstance(x, Operand) and x.graph is not self:
                raise TypeError(
                    f"{x!r} belongs to a graph or to a tf.function, and cannot be used outside it"
                )
        return convert_inputs(definition, inputs, attrs, self, f"{definition.type}/")[0]

    # Random streams

    @property
    def seed(self) -> int | None:
        return self._seed

    @seed.setter
    def seed(self, seed: int | None) -> None:
        self._seed, self._seeds = seed, random.Random(None if seed is None else int(seed))
        self._streams: dict[Hashable, State] = {}
        self._drawn: int | None = None
        for store in self.stores:
            store.restart_ops()

    def next_op_seed(self) -> int:
        self._drawn = seed = self._seeds.randint(0, _LARGEST_SEED)
        return seed

    def _state_for(self, definition: OpDef, kernel: Kernel, attrs: Mapping[str, Any]) -> State:
        """Calls with the same op, dtype and seeds share a stream. A drawn seed is used once."""
        seeds = attrs.get("seed"), attrs.get("seed2")
        if not any(seeds) or seeds[1] == self._drawn:
            return {}
        return self._streams.setdefault((definition, kernel.outputs[0][0], seeds), {})

    # Without ops there is nothing to name apart, to order or to collect.

    def _unused(self, name: str, mark_as_used: bool = True) -> str:
        return name

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> AbstractContextManager[None]:
        return nullcontext()

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        if isinstance(obj, str):
            return super().as_graph_element(obj, allow_tensor, allow_operation)
        raise RuntimeError(
            "In eager mode there is no graph for a session to run. Use .numpy(), or build the "
            "ops inside `with tf.Graph().as_default():`"
        )

    def operation_of(self, item: Any) -> Any:
        return None

    def add_to_collection(self, name: Any, value: Any) -> None:
        pass


@functools.cache
def _takes_alike(definition: OpDef) -> bool:
    """Whether the op takes two tensors of one dtype."""
    names = "".join(definition.inputs)
    return list(definition.inputs.values()) == ["T", "T"] and not set(names) & set("&*")


@functools.lru_cache(1024, typed=True)
def _number(value: float, dtype: DType) -> EagerTensor:
    """Not for zeros: 0.0 and -0.0 are one key."""
    return EagerTensor(as_array(value, dtype), dtype)


def _kernel_for(
    definition: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], key: Hashable
) -> Kernel:
    """Follows the questions that the op has about its inputs' values, preparing what is new."""
    if key is None:
        key = (definition, *[x.kind for x in inputs], *frozen(dict(attrs)))
    told: dict[int, bool] = {}
    while True:
        found = _kernels.get(key)
        if found is None:
            if len(_kernels) > _MOST_KERNELS:
                _kernels.clear()
            found = _kernels[key] = prepare(definition, inputs, attrs, told)
        if isinstance(found, Kernel):
            return found
        answer = found.answer(inputs)
        for position in found.positions:
            told[position] = bool(answer)
        key = (key, answer)
