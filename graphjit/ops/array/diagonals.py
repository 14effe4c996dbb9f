"""Diagonals and bands of matrices.

Diagonal `k` holds the elements whose column less their row is `k`. Several diagonals are stored as
rows, the highest first, and `align` says to which side the shorter ones are pushed: first for those
above the main diagonal, then for those below.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import INDICES, NUMBERS
from graphjit.graph.shapes import Sizes, merge_sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.primitives import Moves
from graphjit.ops import array, math
from graphjit.ops.array.filling import scalar
from graphjit.ops.axes import (
    move_axes,
    positions,
    require_rank,
    require_same_shape,
    static_integer,
    within,
    zeros,
)
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.linear import LinearOp
from graphjit.ops.static import static_value

__all__ = [
    "diag", "diag_part", "eye", "matrix_band_part", "matrix_diag", "matrix_diag_part",
    "matrix_set_diag", "trace",
]  # fmt: skip

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


@dataclass(frozen=True)
class _Band:
    """The diagonals from `low` to `high` of matrices with `grid` rows and columns."""

    low: int
    high: int
    grid: ir.Shape

    def __post_init__(self) -> None:
        rows, columns = self.grid
        if any(k and not -rows < k < columns for k in (self.low, self.high)):
            raise ir.ShapeError(f"k is beyond matrices of shape {ir.show_shape(self.grid)}")

    @property
    def stored(self) -> ir.Shape:
        """The number of diagonals, and the length of the longest."""
        rows, columns = self.grid
        return self.high - self.low + 1, min(rows + min(self.high, 0), columns - max(self.low, 0))

    @property
    def shape(self) -> ir.Shape:
        return self.stored[1:] if self.low == self.high else self.stored

    def _length_and_offset(self, k: ir.Node, align: str) -> tuple[ir.Node, ir.Node]:
        """The length of each diagonal `k`, and where in its row it starts."""
        rows = ir.apply("add", self.grid[0], ir.apply("minimum", k, 0))
        length = ir.apply(
            "minimum", rows, ir.apply("subtract", self.grid[1], ir.apply("maximum", k, 0))
        )
        slack = ir.apply("subtract", self.stored[1], length)
        above, below = (ir.apply("multiply", slack, side == "RIGHT") for side in align.split("_"))
        return length, ir.apply("select", ir.apply("less", 0, k), above, below)

    def read(self, x: ir.Node, fill: ir.Node, align: str) -> ir.Node:
        batch = x.rank - 2
        if self.low == self.high:
            moves = (*(((axis, 1),) for axis in range(batch)), ((batch, 1), (batch + 1, 1)))
            start = (*(0,) * batch, max(-self.low, 0), max(self.low, 0))
            return ir.view(x, x.shape[:batch] + self.shape, moves, start)
        k = ir.apply("subtract", self.high, positions(self.stored, 0))
        length, offset = self._length_and_offset(k, align)
        step = ir.apply("subtract", positions(self.stored, 1), offset)
        row = ir.apply("subtract", step, ir.apply("minimum", k, 0))
        inside = ir.apply("and", ir.apply("less_equal", 0, step), ir.apply("less", step, length))
        return ir.apply("select", inside, _at(x, row, ir.apply("add", row, k)), fill)

    def write(self, diagonals: ir.Node, fill: ir.Node, align: str) -> ir.Node:
        batch = diagonals.shape[: diagonals.rank - len(self.shape)]
        require_same_shape(diagonals.shape, batch + self.shape)
        row, column = positions(self.grid, 0), positions(self.grid, 1)
        k = ir.apply("subtract", column, row)
        step = ir.apply(
            "add", ir.apply("minimum", row, column), self._length_and_offset(k, align)[1]
        )
        values = _at(
            ir.reshape(diagonals, batch + self.stored), ir.apply("subtract", self.high, k), step
        )
        return ir.apply("select", within(k, self.low, self.high + 1), values, fill)


def _at(x: ir.Node, rows: ir.Node, columns: ir.Node) -> ir.Node:
    """`x[..., rows, columns]`, for matrices of indices."""
    return move_axes(ir.gather(move_axes(x, x.rank - 2, 0, 2), rows, columns), 0, x.rank - 2, 2)


def _bounds(k: Sequence[Any] | ir.Array) -> tuple[int, int]:
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise ir.ShapeError(f"k must be one diagonal, or a lowest and a highest, not {list(k)}")
    return int(k[0]), int(k[-1])


def _band_of(shape: ir.Shape, k: Sequence[Any]) -> _Band:
    require_rank(shape, 2)
    return _Band(*_bounds(k), shape[-2:])


def _band_holding(
    length: ir.Extent, k: Sequence[Any], rows: ir.Extent, columns: ir.Extent
) -> _Band:
    """A size of -1 is the least that will do. If both are -1, the matrices are square."""
    low, high = _bounds(k)
    least = length - min(high, 0), length + max(low, 0)
    if rows == -1 and columns == -1:
        rows = columns = max(least)
    band = _Band(
        low, high, (least[0] if rows == -1 else rows, least[1] if columns == -1 else columns)
    )
    if not ir.equal(band.stored[1], length):
        raise ir.ShapeError(f"diagonals of length {length} do not fit {ir.show_shape(band.grid)}")
    return band


def _diag_shape(x: Tensor, k: Tensor, rows: Tensor, columns: Tensor, *_: Tensor, align: str) -> Any:
    known = static_value(k)
    if x.sizes is None or known is None:
        return None
    low, high = _bounds(known.ravel())
    require_rank(x.sizes, stored := 1 if low == high else 2)
    length, height, width = x.sizes[-1], static_integer(rows), static_integer(columns)
    if length is None or height is None or width is None:
        return (*x.sizes[:-stored], None, None)
    return x.sizes[:-stored] + _band_holding(length, (low, high), height, width).grid


def _lower_diag(
    ctx: Context, x: ir.Node, k: ir.Node, rows: ir.Node, columns: ir.Node, fill: ir.Node, align: str
) -> ir.Node:
    require_rank(x.shape, 1)
    band = _band_holding(x.shape[-1], ctx.integers(k), ctx.extent(rows), ctx.extent(columns))
    return band.write(x, scalar(fill, "padding_value"), align)


def _diag_gradient(op: Operation, grad: Tensor) -> Tensor:
    return matrix_diag_part(grad, k=op.inputs[1], **op.attrs)


def _diag_part_shape(x: Tensor, k: Tensor, fill: Tensor, *, align: str) -> Any:
    require_rank(x.sizes, 2)
    known, sizes = static_value(k), x.sizes
    if sizes is None or known is None:
        return None
    low, high = _bounds(known.ravel())
    if sizes[-2] is None or sizes[-1] is None:
        return (*sizes[:-2], None) if low == high else (*sizes[:-2], high - low + 1, None)
    return sizes[:-2] + _Band(low, high, (sizes[-2], sizes[-1])).shape


def _lower_diag_part(ctx: Context, x: ir.Node, k: ir.Node, fill: ir.Node, *, align: str) -> ir.Node:
    return _band_of(x.shape, ctx.integers(k)).read(x, scalar(fill, "padding_value"), align)


def _lower_set_diag(ctx: Context, x: ir.Node, new: ir.Node, k: ir.Node, *, align: str) -> ir.Node:
    band = _band_of(x.shape, ctx.integers(k))
    require_same_shape(new.shape, x.shape[:-2] + band.shape)
    return band.write(new, x, align)


def _set_diag_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    _, diagonals, k = op.inputs
    kept = matrix_set_diag(grad, array.zeros_like(diagonals), k=k, **op.attrs)
    return kept, matrix_diag_part(grad, k=k, **op.attrs)


def _lower_band_part(ctx: Context, x: ir.Node, below: ir.Node, above: ir.Node) -> ir.Node:
    require_rank(x.shape, 2)
    grid, lower, upper = x.shape[-2:], ctx.extent(below), ctx.extent(above)
    if lower > grid[0] or upper > grid[1]:
        raise ir.ShapeError(f"the band is wider than the matrices of {ir.show_shape(x.shape)}")
    k = ir.apply("subtract", positions(grid, 1), positions(grid, 0))
    inside = within(k, -(grid[0] if lower < 0 else lower), (grid[1] if upper < 0 else upper) + 1)
    return ir.apply("select", inside, x, zeros((), x.dtype))


def _paired_moves(rank: int) -> Moves:
    require_rank(range(rank), 1)
    return tuple(((axis, 1), (rank + axis, 1)) for axis in range(rank))


def _halved(x: Tensor) -> Sizes:
    require_rank(x.sizes, 2)
    return x.sizes and merge_sizes(x.sizes[: len(x.sizes) // 2], x.sizes[len(x.sizes) // 2 :])


def _lower_tensor_diag_part(ctx: Context, x: ir.Node) -> ir.Node:
    half = x.rank // 2
    require_same_shape(x.shape[:half], x.shape[half:])
    return ir.view(x, x.shape[:half], _paired_moves(half))


MatrixDiag = OpDef(
    "MatrixDiagV3",
    inputs={
        "diagonal": "T",
        **dict.fromkeys(["k", "num_rows", "num_cols"], dtypes.int32),
        "padding_value": "T",
    },
    shape=_diag_shape,
    lower=_lower_diag,
    gradient=_diag_gradient,
)
MatrixDiagPart = OpDef(
    "MatrixDiagPartV3",
    inputs={"input": "T", "k": dtypes.int32, "padding_value": "T"},
    shape=_diag_part_shape,
    lower=_lower_diag_part,
    gradient=lambda op, grad: matrix_set_diag(
        array.zeros_like(op.inputs[0]), grad, k=op.inputs[1], **op.attrs
    ),
)
MatrixSetDiag = OpDef(
    "MatrixSetDiagV3",
    inputs={"input": "T", "diagonal": "T", "k": dtypes.int32},
    lower=_lower_set_diag,
    gradient=_set_diag_gradient,
)
MatrixBandPart = LinearOp(
    "MatrixBandPart",
    inputs={"input": "T", "num_lower": "Tindex", "num_upper": "Tindex"},
    dtypes={"Tindex": INDICES},
    lower=_lower_band_part,
)
Diag = LinearOp(
    "Diag",
    inputs={"diagonal": "T"},
    dtypes={"T": NUMBERS},
    shape=lambda x: x.sizes and x.sizes * 2,
    lower=lambda ctx, x: ir.spread(x, x.shape * 2, _paired_moves(x.rank)),
)
DiagPart = LinearOp("DiagPart", inputs={"input": "T"}, shape=_halved, lower=_lower_tensor_diag_part)


def _alignment(align: str) -> str:
    if align not in _ALIGNMENTS:
        raise ValueError(f"align must be one of {_ALIGNMENTS}, not {align!r}")
    return align


def _padding(x: Tensor, value: Any) -> Any:
    """The default, 0, also stands for False and for the empty string."""
    return array.zeros([], x.dtype, "padding_value") if type(value) is int and not value else value


@composite("diag")
def matrix_diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given diagonals `k`, and `padding_value` elsewhere."""
    x = convert_to_tensor(diagonal, name="diagonal")
    fill = _padding(x, padding_value)
    return MatrixDiag(x, k, num_rows, num_cols, fill, align=_alignment(align), name=name)


@composite("diag_part")
def matrix_diag_part(
    input: Any,
    name: str | None = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The diagonal `k` of each matrix, or the diagonals from `k[0]` to `k[1]`."""
    x = convert_to_tensor(input, name="input")
    return MatrixDiagPart(x, k, _padding(x, padding_value), align=_alignment(align), name=name)


def matrix_set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    return MatrixSetDiag(input, diagonal, k, align=_alignment(align), name=name)


def matrix_band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keeps so many diagonals below and above the main one, or all if the number is negative."""
    return MatrixBandPart(input, num_lower, num_upper, name=name)


def diag(diagonal: Any, name: str | None = None) -> Tensor:
    """The tensor of twice the rank whose element `[i, ..., i, ...]` is `diagonal[i, ...]`."""
    return Diag(diagonal, name=name)


def diag_part(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `diag`."""
    return DiagPart(input, name=name)


@composite("Trace")
def trace(x: Any, name: str | None = None) -> Tensor:
    return math.reduce_sum(matrix_diag_part(x), -1, name=name)


@composite("eye")
def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Ones on the main diagonal of each matrix, and zeros elsewhere."""
    columns = math.to_int32(num_rows if num_columns is None else num_columns)
    matrix = array.one_hot(math.range(math.to_int32(num_rows)), columns, dtype=dtype)
    if batch_shape is None:
        return matrix
    return array.broadcast_to(
        matrix, array.concat([math.to_int32(batch_shape), array.shape(matrix)], 0)
    )
