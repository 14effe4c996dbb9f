"""The builtins of the kernel language that take many instructions. Importing registers them."""

from graphjit.codegen.vector_math import halves, integers, libm

__all__ = ["halves", "integers", "libm"]
