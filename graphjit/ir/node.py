"""The data of the IR: nodes, the primitives that they apply, and programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np

from graphjit.ir.extents import Extent, Shape, size_of

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
T = TypeVar("T")

_origin: ContextVar[str] = ContextVar("origin", default="")


class ShapeError(ValueError):
    """Operands do not fit together. The session adds the op and the user's line."""


class originating_from:
    """Credits the nodes built inside to a graph op. A generator would slow each op's lowering."""

    def __init__(self, op_name: str) -> None:
        self._op_name = op_name

    def __enter__(self) -> None:
        self._token = _origin.set(self._op_name)

    def __exit__(self, *exception: object) -> None:
        _origin.reset(self._token)


@dataclass(frozen=True, eq=False)
class Primitive:
    """One kind of node. `meaning(shape, dtype, *inputs, **params)` defines it in NumPy."""

    name: str
    meaning: Callable[..., Any]

    def __call__(self, shape: Iterable[Extent], dtype: Any, *inputs: Node, **params: Any) -> Node:
        return Node(self, inputs, params, np.dtype(dtype), tuple(shape), _origin.get())


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Node:
    """A tensor, and how it is computed. Nodes are pure, and compare by identity."""

    primitive: Primitive
    inputs: tuple[Node, ...]
    params: Mapping[str, Any]
    dtype: DType
    shape: Shape
    origin: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return size_of(self.shape)

    def with_inputs(self, inputs: Sequence[Node]) -> Node:
        if tuple(inputs) == self.inputs:
            return self
        return Node(self.primitive, tuple(inputs), self.params, self.dtype, self.shape, self.origin)

    def __repr__(self) -> str:
        return f"<{self.primitive.name} {self.dtype.name}{list(self.shape)}>"


@dataclass(frozen=True, eq=False)
class Program:
    """A pure function from inputs and state to outputs and new state.

    If one of its `checks` fails, the run raises and the state stays as it was.
    """

    inputs: tuple[Node, ...]  # parameters that each run supplies
    outputs: tuple[Node, ...]
    checks: tuple[Node, ...] = ()
    state: tuple[Node, ...] = ()  # parameters that outlive the run: variables, stream positions
    updates: Mapping[Node, Node] = field(default_factory=dict)  # new values, shaped as the old

    def mapped(self, new: Callable[[Node], Node]) -> Program:
        """The same program with `new(node)` in place of each node that it gives."""
        checks, outputs = tuple(map(new, self.checks)), tuple(map(new, self.outputs))
        updates = {old: new(value) for old, value in self.updates.items()}
        return Program(self.inputs, outputs, checks, self.state, updates)

    def updated(self, state: Sequence[T]) -> list[T]:
        """Of values for its state, those that it changes."""
        return [x for node, x in zip(self.state, state, strict=True) if node in self.updates]

    def nodes(self) -> list[Node]:
        """Every node that the program needs, each after its inputs."""
        return list(self._nodes)

    @cached_property
    def _nodes(self) -> list[Node]:
        return walk([*self.checks, *self.outputs, *self.updates.values()])


def walk(roots: Iterable[Node]) -> list[Node]:
    return postorder(roots, attrgetter("inputs"))


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """All that `roots` reach, children first. A loop: unrolled graphs are thousands deep."""
    order: list[T] = []
    seen: set[T] = set()
    parents: list[T] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                parents.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if parents:
                order.append(parents.pop())
    return order
