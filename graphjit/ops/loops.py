"""What a loop is, in a graph: a While op, and the subgraph of the ops that carry its `Loop`.

The body uses outer tensors directly. Beside carrying values from trip to trip, a loop can take a
row of a tensor on each trip, stack a value from each trip, and sum one. These come in pairs, each
the gradient of the other, so the gradient of a loop is a loop, to any order.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import get_default_graph
from graphjit.graph.shapes import Sizes
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef
from graphjit.ops.state import VariableV2, is_snapshot, variable_behind


@dataclass(eq=False)
class Carried:
    """A loop variable: `current` is `first`, and then the `value` of the trip before."""

    first: Tensor
    current: Tensor
    value: Tensor
    grows: bool = False  # it is a buffer, which loses nothing by being made larger in advance

    @property
    def is_constant(self) -> bool:
        return self.value is self.current


@dataclass(eq=False)
class Summed:
    """`first` plus the `value` of every trip."""

    first: Tensor
    value: Tensor


class Purpose(enum.Enum):
    OUTPUT = enum.auto()  # the rows must have one shape
    GRADIENT = enum.auto()  # the rows are padded to the largest
    HISTORY = enum.auto()  # as are these; and integers that never change take only one row


@dataclass(eq=False)
class Stacked:
    """The `value` of each trip as a row. There may be more rows than trips, and they are zero."""

    value: Tensor
    purpose: Purpose


class Count(enum.Enum):
    TRIPS = enum.auto()
    ROOM = enum.auto()  # no fewer than the trips, and known before the loop runs


Part: TypeAlias = Carried | Summed | Stacked | Count


@dataclass(frozen=True, eq=False)
class Rows:
    """Gives each trip its own row of `source`, cropped to its row of `shapes`."""

    source: Tensor
    shapes: Tensor | None = None


@dataclass(eq=False)
class Loop:
    """Runs while `predicate` holds, for at most `limit` trips. It has one of them, or both."""

    limit: Tensor | None = None
    room: Tensor | None = None  # the rows to set aside, where a bound on the trips is known
    reverse: bool = False  # the first trip has row `limit - 1`
    forward: Loop | None = None  # the loop whose gradient this is
    predicate: Tensor | None = None
    parent: Loop | None = field(default_factory=lambda: get_default_graph().scopes.loop)
    parts: list[Part] = field(default_factory=lambda: [*Count])  # what each output holds
    sliced: dict[Tensor, Rows] = field(default_factory=dict)
    effects: list[Operation] = field(default_factory=list)  # run on each trip, needed or not
    ops: list[Operation] = field(default_factory=list)
    outer: list[Tensor] = field(default_factory=list)  # what the inputs of the While stand for
    written: set[Operation] = field(default_factory=set)  # variables

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)

    @property
    def carried(self) -> list[Carried]:
        return [part for part in self.parts if isinstance(part, Carried)]

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Makes new ops part of the body."""
        with get_default_graph().scopes.set(loop=self, controls=()):
            yield

    def carry(self, first: Tensor, sizes: Sizes, grows: bool = False) -> Carried:
        """Adds a loop variable, which keeps its value until it is given another."""
        current = self._parameter(first.dtype, sizes)
        self.parts.append(carried := Carried(first, current, current, grows))
        return carried

    def row_of(self, rows: Rows, sizes: Sizes) -> Tensor:
        row = self._parameter(rows.source.dtype, sizes)
        self.sliced[row] = rows
        return row

    def _parameter(self, dtype: DType, sizes: Sizes) -> Tensor:
        with self.inside():
            return Enter(dtype=dtype.base_dtype, shape=sizes)

    def varies(self, x: Tensor) -> bool:
        """Whether `x`, which the body uses, can differ from trip to trip."""
        return x.op.loop is self or x in self.sliced or variable_read_by(x) in self.written

    def used(self) -> list[Tensor]:
        """The tensors that the body takes from elsewhere."""
        branches = dict.fromkeys(op.branch for op in self.ops)
        used = [x for op in self.ops for x in op.inputs]
        used += [side.predicate for branch in branches if branch for side in branch.chain()]
        used += [part.value for part in self.parts if not isinstance(part, Count)]
        used += [] if self.predicate is None else [self.predicate]
        used = ir.postorder(used, lambda x: x.op.inputs if self.remakes(x.op) else ())
        return [x for x in used if x.op.loop is not self and not self.remakes(x.op)]

    def remakes(self, op: Operation) -> bool:
        """Whether it runs for itself an op of another loop, such as the forward one.

        A history would hide which elements of a constant, or of a list of indices, are static.
        """
        if op.loop is None or op.type not in ("Const", "Pack", "ConcatV2"):
            return False
        around: Loop | None = self
        while around is not None and around is not op.loop:
            around = around.parent
        return around is None and (op.type == "Const" or op.outputs[0].dtype.is_integer)

    def close(self, name: str | None = None) -> Operation:
        """Makes the While op, once the body is complete."""
        outer: list[Tensor | None] = [self.limit, self.room]
        outer += [part.first for part in self.parts if isinstance(part, Carried | Summed)]
        outer += [x for rows in self.sliced.values() for x in (rows.source, rows.shapes)]
        outer += [x for x in self.used() if x not in self.sliced]
        self.outer = [x for x in dict.fromkeys(outer) if x is not None]
        for op in self.ops:
            self.written.update(variable_behind(op.inputs[n]) for n in op.definition.references)
            self.written.update(op.attrs["loop"].written if op.definition is While else ())
        controls = dict.fromkeys(x for op in self.ops for x in op.controls if x.loop is not self)
        with get_default_graph().control_dependencies(controls):
            return While.operation(*self.outer, loop=self, name=name)


def variable_read_by(x: Tensor) -> Operation | None:
    source = x.op.inputs[0].op if is_snapshot(x.op) else x.op
    return source if source.definition is VariableV2 else None


def output_for(op: Operation, part: Part) -> Tensor:
    """The output of a While op that holds `part`, which may have joined its loop since."""
    parts: list[Part] = op.attrs["loop"].parts
    for new in parts[len(op.outputs) :]:
        op.outputs.append(Tensor(op, len(op.outputs), _dtype_of(new), _sizes_of(new)))
    return op.outputs[parts.index(part)]


def _dtype_of(part: Part) -> DType:
    return dtypes.int64 if isinstance(part, Count) else part.value.dtype.base_dtype


def _sizes_of(part: Part) -> Sizes:
    if isinstance(part, Stacked):
        return None if part.value.sizes is None else (None, *part.value.sizes)
    if isinstance(part, Count):
        return ()
    return part.current.sizes if isinstance(part, Carried) else part.first.sizes


def _for_each_part(rule: Callable[[Part], Any]) -> Callable[..., Sequence[Any]]:
    return lambda *inputs, loop: [rule(part) for part in loop.parts]


def _escaped(ctx: Context, **attrs: Any) -> NoReturn:
    raise ctx.error("a loop variable has a value only inside its loop")


Enter = OpDef(
    "Enter", output="dtype", shape=lambda *, dtype, shape: shape, lower=_escaped, stateful=True
)
# The session lowers it, and `loop_gradients` gives it its gradient.
While = OpDef(
    "While",
    inputs={"*input": None},
    outputs=_for_each_part(_dtype_of),
    shape=_for_each_part(_sizes_of),
    stateful=True,
    takes_none=True,
    takes_absent=True,
    takes_wanted=True,
)
