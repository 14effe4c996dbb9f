"""Making, reshaping, slicing and joining tensors."""

from graphjit.ops.array import (
    blocks,
    diagonals,
    filling,
    gathering,
    joining,
    padding,
    partitioning,
    repeating,
    selecting,
    shaping,
    slicing,
)
from graphjit.ops.array.blocks import *
from graphjit.ops.array.diagonals import *
from graphjit.ops.array.filling import *
from graphjit.ops.array.gathering import *
from graphjit.ops.array.gathering import coordinates as coordinates
from graphjit.ops.array.joining import *
from graphjit.ops.array.padding import *
from graphjit.ops.array.partitioning import *
from graphjit.ops.array.repeating import *
from graphjit.ops.array.repeating import broadcast_like as broadcast_like
from graphjit.ops.array.repeating import sum_like as sum_like
from graphjit.ops.array.selecting import *
from graphjit.ops.array.shaping import *
from graphjit.ops.array.shaping import as_matrix as as_matrix
from graphjit.ops.array.shaping import order_with_first as order_with_first
from graphjit.ops.array.shaping import reshape_like as reshape_like
from graphjit.ops.array.slicing import *
from graphjit.ops.array.slicing import lower_strided_slice as lower_strided_slice
from graphjit.ops.array.slicing import subscript as subscript

_MODULES = (
    blocks,
    diagonals,
    filling,
    gathering,
    joining,
    padding,
    partitioning,
    repeating,
    selecting,
    shaping,
    slicing,
)
__all__ = [name for module in _MODULES for name in module.__all__]
