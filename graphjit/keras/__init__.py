"""`tf.keras`, of which graphjit has the pieces that programs mix into graphs of their own."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.keras import initializers as initializers
from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit.keras import activations as activations
    from graphjit.keras import backend as backend
    from graphjit.keras import datasets as datasets
    from graphjit.keras import layers as layers
    from graphjit.keras import regularizers as regularizers

_NAMESPACES = "activations backend datasets layers regularizers"

__getattr__, __dir__ = _on_first_use(
    globals(), {f"keras.{name}": f"={name}" for name in _NAMESPACES.split()}
)
