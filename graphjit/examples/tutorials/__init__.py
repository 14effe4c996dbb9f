"""`tf.examples.tutorials`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit.examples.tutorials import mnist as mnist

__getattr__, __dir__ = _on_first_use(globals(), {"examples.tutorials.mnist": "=mnist"})
