"""What the LAPACK ops share: they take batches of matrices, and run on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Size, Sizes, merge_size
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef

_DTYPES = dtypes.COMPLEX | {dtypes.float16, dtypes.float32, dtypes.float64}


def lapack(
    type: str,
    function: Callable[..., Any],
    shape: Callable[..., Any],
    gradient: Callable[..., Any] | None,
    *,
    inputs: Sequence[str] = ("input",),
    outputs: int = 1,
) -> OpDef:
    """`function(*arrays, **attrs)` computes it. `shape(*sizes, **attrs)` also checks each run."""

    def host(ctx: HostContext, *arrays: ir.Array, **attrs: Any) -> Any:
        try:
            shape(*(x.shape for x in arrays), **attrs)
            with np.errstate(all="ignore"):
                return function(*map(_widened, arrays), **attrs)
        except ValueError as error:  # LinAlgError is one
            shapes = ", ".join(str(list(x.shape)) for x in arrays)
            raise ctx.error(f"{error} (input shapes {shapes})") from None

    def static_shape(*tensors: Tensor, **attrs: Any) -> Any:
        if any(x.sizes is None for x in tensors):
            return None if outputs == 1 else [None] * outputs
        return shape(*(x.sizes for x in tensors), **attrs)

    return OpDef(
        type,
        inputs=dict.fromkeys(inputs, "T"),
        dtypes={"T": _DTYPES},
        outputs=None if outputs == 1 else ["T"] * outputs,
        shape=static_shape,
        host=host,
        gradient=gradient,
    )


def _widened(x: ir.Array) -> ir.Array:
    return x.astype(np.float32) if x.dtype == np.float16 else x


def matrix_sizes(sizes: Sizes) -> tuple[tuple[Size, ...], Size, Size]:
    """The batch, the rows and the columns."""
    if sizes is None:
        return (), None, None
    if len(sizes) < 2:
        raise ValueError(f"a matrix must have rank 2 or more, not {len(sizes)}")
    return sizes[:-2], sizes[-2], sizes[-1]


def square_shape(sizes: Sizes, **attrs: Any) -> tuple[Size, ...]:
    batch, rows, columns = matrix_sizes(sizes)
    if rows is not None and columns is not None and rows != columns:
        raise ValueError(f"the matrix must be square, not {rows} by {columns}")
    order = merge_size(rows, columns)
    return (*batch, order, order)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return array.matrix_transpose(matrix, name or "adjoint", conjugate=True)


def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return array.matrix_band_part(x, -1, 0) - 0.5 * array.matrix_band_part(x, 0, 0)


def times_adjoint(a: Tensor, b: Tensor) -> Tensor:
    return math.matmul(a, b, adjoint_b=True)


def adjoint_times(a: Tensor, b: Tensor) -> Tensor:
    return math.matmul(a, b, adjoint_a=True)
