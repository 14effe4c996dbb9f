"""`tf.keras`, of which graphjit has the pieces that programs mix into graphs of their own."""

from graphjit.keras import initializers as initializers
from graphjit.lazy import on_first_use as _on_first_use

__getattr__, __dir__ = _on_first_use(
    globals(),
    {f"keras.{name}": f"={name}" for name in ("activations", "backend", "layers", "regularizers")},
)
