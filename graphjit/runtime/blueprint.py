"""All that running a plan needs, as plain data. It is kept on disk, so a warm start plans nothing.

An entry is a line of JSON, and then the bytes of the constants.
"""

from __future__ import annotations

import hashlib
import json
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.ir import primitives as prim
from graphjit.ir.exchanges import Prepare
from graphjit.ir.printer import NOT_SHOWN
from graphjit.runtime import disk_cache
from graphjit.runtime.loader import digest_of_sources, key_of

Size: TypeAlias = int | str  # a number, or an expression over the sizes of a run
Argument: TypeAlias = "Size | list[Any]"  # a list is a buffer's number, and an offset in elements
Slots: TypeAlias = list[list[int]]  # of the buffers' numbers

PLANNER_SOURCES = ("passes/**/*.py", "runtime/bl*.py", "runtime/drafting.py")
MOST_CONSTANT_BYTES = 8 << 20  # more would take longer to hash and to store than to plan


class Memory(NamedTuple):
    """A buffer."""

    role: str
    position: int  # among the inputs, the state, the outputs or the constants
    item_bytes: int
    size: Size
    row_stride: Size | None  # if it is in a thread's scratch
    parts: str | None  # if it holds partial results, the symbol for how many


class Mark(NamedTuple):
    label: int


class GoTo(NamedTuple):
    label: int
    unless: int | None


class Calls(NamedTuple):
    """A chain."""

    demands: list[Size]
    scratch: Slots
    # For each kernel: its name, its arguments, and the buffers that get its partial results.
    kernels: list[tuple[str, list[Argument], list[int]]]


class Swap(NamedTuple):
    """An exchange with other processes. Its pieces lie end to end in `whole`."""

    prepare: Prepare
    part: range
    shapes: list[ir.Shape]
    pieces: list[int]
    whole: int
    in_background: bool


class Blueprint(NamedTuple):
    buffers: list[Memory]
    arena: Slots
    tasks: list[Mark | GoTo | Calls | Swap]
    constants: list[ir.Array]

    @property
    def kernel_names(self) -> list[str]:
        chains = (task for task in self.tasks if isinstance(task, Calls))
        return list(dict.fromkeys(name for chain in chains for name, _, _ in chain.kernels))


_STORED_TASKS: dict[str, Any] = {kind.__name__: kind for kind in (Mark, GoTo, Calls)}


class Shelf:
    """The place on disk for the blueprint of one program, if it can have one."""

    def __init__(self, program: ir.Program) -> None:
        self._guards: ir.Guards | None = None
        self._digest, self._constant_bytes, self._is_storable = hashlib.sha256(), 0, True
        facts = self._describe(program)
        # With the same sizes, the passes take the same decisions, so their guards hold.
        self._digest.update(repr((facts, self._guards and self._guards.sizes)).encode())
        self._key = key_of(_planner() + self._digest.hexdigest())

    def _describe(self, program: ir.Program) -> list[object]:
        """All but what serves only in messages."""
        nodes = dict.fromkeys([*program.inputs, *program.state, *program.nodes()])
        numbers = {node: number for number, node in enumerate(nodes)}
        ends = (
            program.inputs,
            program.state,
            program.outputs,
            program.checks,
            *program.updates.items(),
        )
        facts: list[object] = [[numbers[node] for node in group] for group in ends]
        for node in nodes:
            params = node.params
            inputs = [numbers[x] for x in node.inputs]
            facts += node.primitive.name, node.dtype.type.__name__, node.shape, inputs
            if node.primitive is prim.constant:
                self._add_constant(params["value"])
            elif node.primitive is not prim.parameter:
                facts += [value for name, value in params.items() if name not in NOT_SHOWN]
                facts += map(self._describe, params.get("branches", ()))
                self._is_storable &= node.primitive is not prim.collective
            self._guards = self._guards or _guards_in([node.shape, *params.values()])
        return facts

    def _add_constant(self, value: ir.Array) -> None:
        self._constant_bytes += value.nbytes
        self._is_storable &= self._constant_bytes <= MOST_CONSTANT_BYTES
        if self._is_storable:
            self._digest.update(value.tobytes())

    def take(self) -> Blueprint | None:
        """Adds to the program's guards those that planning it added."""
        content = disk_cache.read(self._key, disk_cache.PLAN) if self._is_storable else None
        if content is None:
            return None
        start = content.index(b"\n") + 1
        buffers, arena, tasks, lengths, conditions = json.loads(content[:start])
        if self._guards:
            self._guards.conditions |= dict.fromkeys(conditions)
        constants = []
        for length in lengths:
            constants.append(np.frombuffer(content, np.uint8, length, start))
            start += length
        tasks = [_STORED_TASKS[kind](*fields) for kind, *fields in tasks]
        return Blueprint([Memory(*fields) for fields in buffers], arena, tasks, constants)

    def put(self, blueprint: Blueprint) -> None:
        lengths = [constant.nbytes for constant in blueprint.constants]
        if self._is_storable and sum(lengths) <= MOST_CONSTANT_BYTES:
            tasks = [(type(task).__name__, *task) for task in blueprint.tasks]
            conditions = list(self._guards.conditions) if self._guards else []
            line = json.dumps([blueprint.buffers, blueprint.arena, tasks, lengths, conditions])
            content = [line.encode(), b"\n", *(x.tobytes() for x in blueprint.constants)]
            disk_cache.write(self._key, b"".join(content), disk_cache.PLAN)


def _guards_in(values: list[Any]) -> ir.Guards | None:
    for value in values:
        if type(value) is ir.Symbolic:
            return value.guards
        if type(value) is tuple:
            values += value
    return None


@cache
def _planner() -> str:
    return digest_of_sources(PLANNER_SOURCES).hex()
