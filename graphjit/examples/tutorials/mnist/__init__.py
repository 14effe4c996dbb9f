"""`tf.examples.tutorials.mnist`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit.examples.tutorials.mnist import input_data as input_data

__getattr__, __dir__ = _on_first_use(
    globals(), {"examples.tutorials.mnist.input_data": "=input_data"}
)
