"""The lower level of the IR: loops over buffers, from which a back end prints its kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from graphjit.ir.exchanges import Prepare
from graphjit.ir.extents import Extent, Shape
from graphjit.ir.functions import FUNCTIONS
from graphjit.ir.node import Array, DType

Role: TypeAlias = Literal["input", "state", "constant", "output", "temporary", "status"]
Expression: TypeAlias = "Load | Apply | Scalar | Position | Inside"


@dataclass(eq=False)
class Buffer:
    """The elements of one value, in row-major order."""

    dtype: DType
    size: Extent
    role: Role = "temporary"
    position: int = 0  # among the program's inputs, state or outputs
    value: Array | None = None  # of a constant
    # The buffer whose memory it uses: an older value that it replaces, or one that it is part of.
    within: Buffer | None = None

    @property
    def storage(self) -> Buffer:
        return self.within.storage if self.within else self

    def lies_in(self, other: Buffer) -> bool:
        return other in self.and_wholes()

    def and_wholes(self) -> list[Buffer]:
        return [self, *self.within.and_wholes()] if self.within else [self]


STATUS = Buffer(np.dtype(np.int64), 1, "status")  # a store of false to it ends the run


@dataclass(frozen=True, slots=True)
class Index:
    """`offset + sum(step * i)` over the loop variables, plus multiples of looked-up values."""

    offset: Extent
    steps: Shape
    lookups: tuple[tuple[Expression, Extent], ...] = ()

    def plus(self, other: Index, times: Extent = 1) -> Index:
        return Index(
            self.offset + other.offset * times,
            tuple(a + b * times for a, b in zip(self.steps, other.steps, strict=True)),
            self.lookups + tuple((value, scale * times) for value, scale in other.lookups),
        )

    def shifted(self, by: Extent) -> Index:
        return Index(self.offset + by, self.steps, self.lookups)


@dataclass(frozen=True, slots=True)
class Inside:
    """Whether `0 <= index < extent`."""

    index: Index
    extent: Extent


@dataclass(frozen=True, slots=True)
class Load:
    """An element, or 0 without touching memory unless all of `when` hold."""

    buffer: Buffer
    index: Index
    when: tuple[Inside, ...] = ()


@dataclass(frozen=True, slots=True)
class Apply:
    function: str
    operands: tuple[Expression, ...]
    dtype: DType


@dataclass(frozen=True, slots=True)
class Scalar:
    bits: bytes  # so that NaN equals itself, and 0.0 does not equal -0.0
    dtype: DType


@dataclass(frozen=True, slots=True)
class Position:
    """An index as a number."""

    index: Index
    dtype: DType


@dataclass(frozen=True)
class Tile:
    """A block of `height` steps along one axis by `width` along another, held in registers."""

    rows: int
    columns: int
    heights: tuple[int, ...]  # the full size, and perhaps a smaller one for the edge
    widths: tuple[int, ...]
    overlaps: bool = False  # its last vector ends at the last column, and so needs no mask
    has_idle_lanes: bool = False  # so many that its epilogue is a poor place for other work

    @property
    def height(self) -> int:
        return self.heights[0]

    @property
    def width(self) -> int:
        return self.widths[0]


@dataclass(eq=False)
class Statement:
    """For each point of `shape`: `target = value`, or `target = fold(value)` over `reduced`."""

    shape: Shape  # has no extent of 1
    target: Load  # where the store goes, and under what conditions
    value: Expression
    origins: tuple[str, ...]  # the graph ops that it computes
    after: list[Step] = field(default_factory=list)
    fold: str | None = None
    reduced: tuple[int, ...] = ()
    ordered: tuple[int, ...] = ()  # axes whose steps may depend on the steps before
    updates: bool = False  # it changes part of a buffer that others have written
    # The axis that is cut into blocks for threads and caches. If it is reduced, each block has a
    # part of the target to itself, and there are `parts` of them.
    row: int | None = None
    parts: Extent | None = None
    joins_parts: bool = False  # it folds those parts, which are few
    tile: Tile | None = None

    @property
    def rows(self) -> Extent | None:
        return None if self.row is None else self.shape[self.row]

    @property
    def kept(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in self.reduced]

    @cached_property
    def loads(self) -> list[Load]:
        nested = [*operands_of(self.target), self.value]
        return [x for root in nested for x in subexpressions(root) if isinstance(x, Load)]

    def cost(self) -> int:
        """Roughly, the vector instructions for one point."""
        if self.tile and self.fold:
            return 1
        terms = subexpressions(self.value)
        return 2 + sum(FUNCTIONS[x.function].cost if isinstance(x, Apply) else 1 for x in terms)

    def reindexed(self, shape: Shape, change: Callable[[Shape], Shape]) -> Statement:
        """A copy over other loop variables: `change` maps the steps of each index to them."""
        target = _reindexed(self.target, change)
        assert isinstance(target, Load)
        return replace(self, shape=shape, target=target, value=_reindexed(self.value, change))


@dataclass(eq=False)
class Branch:
    """Runs the first list of steps if the bool in `predicate` is true, else the second."""

    predicate: Buffer
    bodies: tuple[list[Step], list[Step]]
    results: list[Buffer]
    after: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    """Repeats its one list of steps, which update `results`, while `predicate` holds true."""

    predicate: Buffer
    bodies: tuple[list[Step]]
    results: list[Buffer]
    after: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Exchange:
    """A part of a collective, whose `pieces` lie end to end.

    The last part has the `results` of all, which take the pieces' places. Any other goes on in the
    background until the next begins.
    """

    prepare: Prepare
    part: range
    pieces: list[Buffer]
    shapes: list[Shape]
    results: list[Buffer]
    after: list[Step] = field(default_factory=list)


Step: TypeAlias = Statement | Branch | Loop | Exchange


@dataclass(eq=False)
class Kernel:
    """One loop nest. The epilogue runs once for each result of the body's folds, or of its tile."""

    body: list[Statement]
    epilogue: list[Statement] = field(default_factory=list)  # over the same axes as the body
    unstored: set[Buffer] = field(default_factory=set)  # values that never leave its registers
    repeats_while: Load | None = None  # if it is the whole body of a loop over scalars

    @property
    def statements(self) -> list[Statement]:
        return self.body + self.epilogue

    @property
    def leader(self) -> Statement:
        """The statement that decides the form of the loops."""
        return next((statement for statement in self.body if statement.fold), self.body[0])

    def accesses(self) -> list[Load]:
        """The loads and stores that reach memory."""
        every = (x for each in self.statements for x in (*each.loads, each.target))
        return [access for access in every if access.buffer not in self.unstored]


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Apply):
        return expression.operands
    if isinstance(expression, Scalar):
        return ()
    conditions = expression.when if isinstance(expression, Load) else ()
    return (*(value for value, _ in expression.index.lookups), *conditions)


def subexpressions(root: Expression) -> list[Expression]:
    found = [root]
    for expression in found:
        found.extend(operands_of(expression))
    return found


def _reindexed(expression: Expression, change: Callable[[Shape], Shape]) -> Expression:
    # Recursion is safe here: the size of an expression is bounded when statements are made.
    if isinstance(expression, Scalar):
        return expression
    if isinstance(expression, Apply):
        operands = tuple(_reindexed(operand, change) for operand in expression.operands)
        return Apply(expression.function, operands, expression.dtype)
    old = expression.index
    lookups = tuple((_reindexed(value, change), scale) for value, scale in old.lookups)
    index = Index(old.offset, change(old.steps), lookups)
    if not isinstance(expression, Load):
        return replace(expression, index=index)
    when = (_reindexed(condition, change) for condition in expression.when)
    return Load(expression.buffer, index, tuple(x for x in when if isinstance(x, Inside)))
