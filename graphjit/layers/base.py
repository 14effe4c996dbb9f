"""The base of every layer: its variable scope, its weights, and its losses and updates."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from graphjit.graph import dtypes, nest
from graphjit.graph.graph import graph_of
from graphjit.graph.scopes import GraphKeys, add_to_collection, get_collection_ref, name_scope
from graphjit.graph.shapes import TensorShape, as_sizes, compatible
from graphjit.graph.tensor import Operand
from graphjit.ops import array, math
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.variable_scopes import VariableScope, get_variable, variable_scope

__all__ = ["InputSpec", "Layer"]

_NAME_COUNTS = ("private", "layer names")


@dataclass
class InputSpec:
    """What a layer asks of an input. `axes` gives the sizes of some of its axes."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Mapping[int, Any] = field(default_factory=dict)

    def problem_with(self, x: Operand) -> str | None:
        sizes, limits = x.sizes, (self.ndim, self.min_ndim, self.max_ndim)
        if self.dtype is not None and x.dtype.base_dtype != self.dtype:
            return f"its dtype must be {dtypes.as_dtype(self.dtype).name}"
        if sizes is None:
            return "its rank must be known" if any(n is not None for n in limits) else None
        if self.ndim not in (None, len(sizes)):
            return f"its rank must be {self.ndim}"
        if self.min_ndim is not None and len(sizes) < self.min_ndim:
            return f"its rank must be at least {self.min_ndim}"
        if self.max_ndim is not None and len(sizes) > self.max_ndim:
            return f"its rank must be at most {self.max_ndim}"
        for axis, size in (self.axes or {}).items():
            if not compatible((sizes[axis],), as_sizes([size])):
                return f"its axis {axis} must have size {size}"
        return None if compatible(sizes, as_sizes(self.shape)) else f"it must be {self.shape}"


class Layer:
    """A function with variables. Subclasses make them in `build`, and use them in `call`.

    The first call fixes the layer's variable scope and builds it. Later calls share its weights.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        *,
        activity_regularizer: Callable[..., Any] | None = None,
        _scope: Any = None,
        _reuse: Any = None,
    ) -> None:
        own_name = _snake_case(type(self).__name__)
        self._base_name = name.name if isinstance(name, VariableScope) else name or own_name
        self.name = name if name and isinstance(name, str) else _numbered(own_name)
        self.trainable, self.built = trainable, False
        self.dtype = None if dtype is None else dtypes.as_dtype(dtype).name
        self.activity_regularizer = activity_regularizer
        self.input_spec: InputSpec | Sequence[InputSpec | None] | None = None
        self._reuse = _reuse
        self._scope: VariableScope | None = None
        self._weights: dict[Any, bool] = {}  # whether each is trainable
        self.losses: list[Any] = []
        self.updates: list[Any] = []
        if _scope:
            self._settle_scope(_scope)

    def build(self, input_shape: Any) -> None:
        """Makes the weights for inputs of this shape."""
        self.built = True

    def call(self, inputs: Any) -> Any:
        return inputs

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        with graph_of(nest.flatten(inputs)).as_default(), self._in_scope(scope) as entered:
            inputs = nest.map_structure(_as_input, inputs)
            self._check(inputs)
            if not self.built:
                self._build_for(inputs)
            if "scope" in inspect.signature(self.call).parameters:
                kwargs["scope"] = entered
            outputs = self.call(inputs, *args, **kwargs)
            if self.activity_regularizer:
                self._regularize(nest.flatten(outputs), self.activity_regularizer)
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def add_weight(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Callable[..., Any] | None = None,
        trainable: bool | None = None,
        constraint: Callable[..., Any] | None = None,
        **options: Any,
    ) -> Any:
        """Makes or finds a variable in the layer's scope. `options` are get_variable's."""
        trainable = (trainable is None or trainable) and self.trainable
        options |= {"trainable": trainable, "constraint": constraint}
        with self._in_scope():
            variables = get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
            known = len(variables)
            weight = get_variable(name, shape, dtype or self.dtype, initializer, **options)
            if regularizer and len(variables) > known:  # a shared weight is penalised once
                with weight.graph.control_dependencies(None), name_scope(f"{name}/Regularizer"):
                    self.add_loss(regularizer(weight))
        self._weights[weight] = trainable and getattr(weight, "trainable", True)
        return weight

    add_variable = add_weight

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Adds tensors, or functions that give them, to the regularization losses."""
        for item in nest.flatten(losses):
            if (loss := item() if callable(item) else item) is not None:
                self.losses.append(loss)
                add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Adds ops for a training step to run to UPDATE_OPS, unless the layer is frozen."""
        for item in nest.flatten(updates) if self.trainable else ():
            update = item() if callable(item) else item
            self.updates.append(getattr(update, "op", update))
            add_to_collection(GraphKeys.UPDATE_OPS, self.updates[-1])

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"Layer {self.name} has no scope until it is first called")
        return self._scope.name

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    @property
    def trainable_weights(self) -> list[Any]:
        return [weight for weight, trains in self._weights.items() if trains and self.trainable]

    @property
    def non_trainable_weights(self) -> list[Any]:
        return [
            weight for weight in self._weights if not (self._weights[weight] and self.trainable)
        ]

    variables = weights
    trainable_variables = trainable_weights
    non_trainable_variables = non_trainable_weights

    def count_params(self) -> int:
        return sum(weight.shape.num_elements() for weight in self.weights)

    def _settle_scope(self, wanted: Any) -> VariableScope:
        if self._scope is None:
            # A reusing layer wants the scope that has its name, and any other a new one.
            wanted = wanted or (self._base_name if self._reuse else None)
            with variable_scope(wanted, self._base_name) as self._scope:
                pass
        return self._scope

    @contextmanager
    def _in_scope(self, wanted: Any = None) -> Iterator[VariableScope]:
        home, reuse = self._settle_scope(wanted), self.built or self._reuse
        with (
            variable_scope(home, reuse=reuse, auxiliary_name_scope=False) as scope,
            name_scope(home.original_name_scope),
        ):
            yield scope

    def _check(self, inputs: Any) -> None:
        for spec, x in zip(nest.flatten(self.input_spec), nest.flatten(inputs), strict=False):
            if spec and (problem := spec.problem_with(x)):
                raise ValueError(f"Layer {self.name} cannot take {x!r}: {problem}")

    def _build_for(self, inputs: Any) -> None:
        tensors = [x for x in nest.flatten(inputs) if isinstance(x, Operand)]
        if self.dtype is None and tensors:
            self.dtype = tensors[0].dtype.base_dtype.name
        self.build(nest.map_structure(lambda x: TensorShape(getattr(x, "shape", None)), inputs))
        self.built = True

    def _regularize(self, outputs: list[Any], regularizer: Callable[..., Any]) -> None:
        with name_scope("ActivityRegularizer"):
            for output in outputs:
                if (penalty := regularizer(output)) is not None:
                    self.add_loss(penalty / math.cast(array.shape(output)[0], output.dtype))


def _as_input(x: Any) -> Any:
    return convert_to_tensor(x) if hasattr(x, "dtype") or isinstance(x, int | float) else x


def _snake_case(name: str) -> str:
    """Conv2DTranspose is conv2d_transpose. A scope's name cannot begin with an underscore."""
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return f"private{words}" if words.startswith("_") else words


def _numbered(name: str) -> str:
    counters: list[Counter[str]] = get_collection_ref(_NAME_COUNTS)
    if not counters:
        counters.append(Counter())
    counters[0][name] += 1
    return f"{name}_{counters[0][name]}"
