"""`tf.keras.layers.Dense`, which programs use once `tf.layers.dense` tells them to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import InitVar, dataclass, field
from typing import Any

from graphjit import layers
from graphjit.graph import nest
from graphjit.graph.scopes import get_collection_ref, name_scope
from graphjit.lazy import lacking
from graphjit.ops.initializers import GlorotUniform
from graphjit.ops.variables import Variable

__all__ = ["Dense"]

_NAMES = ("private", "Keras layer names")


@dataclass(eq=False, repr=False)
class Dense(layers.Dense):
    """It ignores variable scopes, so its weights are its own, and keeps its `losses` to itself."""

    input_shape: InitVar[Any] = field(default=None, kw_only=True)  # only a Sequential reads it

    def __post_init__(self, input_shape: Any) -> None:
        if self.name is None:
            earlier = get_collection_ref(_NAMES)
            self.name = f"dense_{len(earlier)}" if earlier else "dense"
            earlier.append(self.name)
        super().__post_init__()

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
        trainable = (trainable is None or trainable) and self.trainable
        initializer, dtype = initializer or GlorotUniform(), dtype or self.dtype or "float32"
        options |= {"name": name, "constraint": constraint, "use_resource": True}
        weight = Variable(lambda: initializer(shape, dtype=dtype), trainable, **options)
        if regularizer:
            with weight.graph.control_dependencies(None), name_scope(f"{name}/Regularizer"):
                self.add_loss(regularizer(weight))
        self._weights[weight] = trainable
        return weight

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        self.losses += nest.flatten(losses)

    @contextmanager
    def _in_scope(self, wanted: Any = None) -> Iterator[Any]:
        with name_scope(self.name):
            yield None


__getattr__ = lacking(globals())
