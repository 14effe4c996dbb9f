"""`tf.io`."""

from graphjit.formats.exporting import write_graph

__all__ = ["write_graph"]
