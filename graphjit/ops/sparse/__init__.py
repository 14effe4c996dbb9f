"""Sparse tensors."""

from graphjit.ops.sparse.arithmetic import *
from graphjit.ops.sparse.arranging import *
from graphjit.ops.sparse.dense import *
from graphjit.ops.sparse.distances import *
from graphjit.ops.sparse.tensor import *
