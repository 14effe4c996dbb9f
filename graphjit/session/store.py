"""The state of one session: its variables, and what its ops keep between runs."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Operation
from graphjit.ops.context import HostContext
from graphjit.runtime.arrays import allocate


class Store:
    """Each array stays where it is, for compiled steps to update, until its shape changes."""

    def __init__(self, on_move: Callable[[], None]) -> None:
        self.arrays: dict[Hashable, ir.Array] = {}
        self.hosts: dict[Operation, HostContext] = {}
        self.moves = 0  # how often a variable has been given new storage
        self._on_move = on_move

    def shape_of(self, variable: Operation) -> tuple[int, ...] | None:
        return self.arrays[variable].shape if variable in self.arrays else None

    def read(self, key: Hashable, initial: Callable[[], Any] | None) -> ir.Array:
        if key not in self.arrays and initial is not None:
            self.arrays.setdefault(key, stored(np.asarray(initial())))
        return self.arrays[key]

    def adopt(self, variable: Operation, array: ir.Array) -> None:
        """Makes `array`, which others may share, the storage of `variable`."""
        if self.arrays.get(variable) is not array:
            self.arrays[variable] = array
            self.note_move()

    def restart_ops(self) -> None:
        """Forgets what the ops have kept, such as their places in random streams."""
        for key in [key for key in self.arrays if not isinstance(key, Operation)]:
            del self.arrays[key]
        self.hosts.clear()
        self.note_move()

    def note_move(self) -> None:
        """Steps that were bound before this must be bound again."""
        self.moves += 1
        self._on_move()

    def host(self, op: Operation) -> HostContext:
        return self.hosts.get(op) or self.hosts.setdefault(op, HostContext(op))

    def commit(self, values: Mapping[Any, ir.Array]) -> None:
        """Writes all the values or, if interrupted, none. They may be views of the old ones."""
        writes: list[tuple[Any, Any, ir.Array]] = []
        held = None
        for key, value in values.items():
            if self.shape_of(key) != value.shape:
                writes.append((self.arrays, key, stored(value)))
                continue
            held = held or {id(array) for array in self.arrays.values()}
            shared = value.base is not None or id(value) in held
            writes.append((self.arrays[key], ..., value.copy() if shared else value))
        moved = any(target is self.arrays for target, _, _ in writes)
        try:
            if writes:  # in one call of C code, so that Ctrl-C cannot come between two writes
                deque(map(operator.setitem, *zip(*writes, strict=True)), 0)
        finally:
            if moved:
                self.note_move()


def stored(value: ir.Array) -> ir.Array:
    """A copy that compiled steps can update in place."""
    if value.dtype == object:
        return value.copy()
    array = allocate(value.shape, value.dtype)
    array[...] = value
    return array
