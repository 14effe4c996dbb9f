"""The builtins of the kernel language that take many instructions. Importing registers them."""

from graphjit.codegen.vector_math import (  # noqa: F401
    circular,
    exponential,
    halves,
    integers,
    logarithm,
    special,
)
