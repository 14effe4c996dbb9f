"""Cuts a program into parts that each run on one device, one after another.

The parts take no inputs and give no outputs: all that passes between them is state.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from graphjit import ir
from graphjit.ir import Node, Program
from graphjit.ir import primitives as prim
from graphjit.ir.devices import CPU, DeviceOf
from graphjit.ir.extents import typical


class Turn(NamedTuple):
    """Parts of one level are independent. A GPU's comes first, and runs on during the CPU's."""

    level: int
    device: int


@dataclass(frozen=True)
class Partition:
    parts: list[tuple[int, Program]]  # with their devices
    outputs: list[Node]  # the state that holds the program's outputs at the end


def devices_used(program: Program, device_of: DeviceOf) -> set[int]:
    nodes = program.nodes()
    floating = _floating(nodes)
    devices = {device_of(node) for node in nodes if node not in floating}
    return {device for device in devices if device is not None}


def partition(program: Program, device_of: DeviceOf) -> Partition:
    """State changes only after every check has passed, and every reader has had the old value."""
    floating = _floating(program.nodes())
    program = program.mapped(lambda x: prim.reshape(x.shape, x.dtype, x) if x in floating else x)
    turns = _take_turns(program, floating, device_of)
    cells: dict[Node, Node] = {}
    updates: dict[Turn, dict[Node, Node]] = defaultdict(dict)
    copies: dict[Turn, dict[Node, Node]] = defaultdict(dict)

    def cell_for(node: Node) -> Node:
        if node not in cells:
            cells[node] = ir.parameter(node.origin or "a copy", node.shape, node.dtype)
            updates[turns[node]][cells[node]] = copies[turns[node]][node]
        return cells[node]

    def within(turn: Turn, root: Node) -> Node:
        made = copies[turn]

        def inputs_to_make(node: Node) -> Iterable[Node]:
            return () if node in made or turns.get(node, turn) != turn else node.inputs

        for node in ir.postorder([root], inputs_to_make):
            if node not in made and turns.get(node, turn) == turn:
                made[node] = node.with_inputs([made[x] for x in node.inputs])
            elif node not in made:
                made[node] = cell_for(node)
        return made[root]

    for node, turn in turns.items():
        within(turn, node)
    outputs = [cell_for(node) for node in program.outputs]
    last = _last_turns(program, turns, floating)
    for old, new in program.updates.items():
        turn = last[turns[new].device]
        updates[turn][old] = within(turn, new)

    parts = []
    for turn in sorted(copies, key=lambda turn: (turn.level, -turn.device)):
        checks = tuple(copies[turn][check] for check in program.checks if turns[check] == turn)
        read = (x for x in copies[turn].values() if x.primitive is prim.parameter)
        state = tuple(dict.fromkeys([*read, *updates[turn]]))
        parts.append((turn.device, Program((), (), checks, state, updates[turn])))
    return Partition(parts, outputs)


def _floating(nodes: list[Node]) -> set[Node]:
    """The nodes that every part makes for itself: leaves, what follows from shapes, and views."""
    static: set[Node] = set()
    for node in nodes:
        is_plain = node.primitive in (prim.elementwise, prim.view, prim.reshape, prim.concat)
        is_leaf = node.primitive in (prim.constant, prim.extent, prim.iota)
        if is_leaf or (is_plain and typical(node.size) <= 64 and static.issuperset(node.inputs)):
            static.add(node)
    return static | {node for node in nodes if node.primitive is prim.parameter or _shows_all(node)}


def _shows_all(node: Node) -> bool:
    is_view = node.primitive in (prim.view, prim.reshape)
    return is_view and typical(node.size) >= typical(node.inputs[0].size)


def _sources(node: Node, floating: set[Node]) -> list[Node]:
    """Its inputs, seen through views."""
    found = []
    for x in node.inputs:
        while x in floating and _shows_all(x):
            x = x.inputs[0]
        found.append(x)
    return found


def _take_turns(program: Program, floating: set[Node], device_of: DeviceOf) -> dict[Node, Turn]:
    """As early as can be, so that devices overlap; but elementwise work waits to fuse."""
    turns: dict[Node, Turn] = {}
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in (x for x in program.nodes() if x not in floating):
        sources = _sources(node, floating)
        before = [turns[x] for x in sources if x in turns]
        device = None if node.primitive is prim.result else device_of(node)
        if device is None:
            device = before[0].device if before else CPU
        if node.primitive is prim.collective:  # it follows the checks and collectives before it
            before += [turns[check] for check in program.checks if check in turns]
        turns[node] = Turn(_first_level_after(before, device), device)
        for x in sources:
            readers[x].append(node)

    last = _last_turns(program, turns, floating)
    updated = set(program.updates.values())
    for node, turn in reversed(turns.items()):
        wanted = [turns[x] for x in readers[node]] + [last.get(turn.device, turn)] * (
            node in updated
        )
        if node.primitive is prim.elementwise and {x.device for x in wanted} == {turn.device}:
            olds = (x for x in _sources(node, floating) if x in program.updates)
            ends = [last[turns[program.updates[old]].device] for old in olds]
            if all(end.device == turn.device for end in ends):
                turns[node] = min(wanted + ends)
    return turns


def _last_turns(program: Program, turns: dict[Node, Turn], floating: set[Node]) -> dict[int, Turn]:
    """For each device that changes the state, the turn in which it does."""
    before: dict[int, list[Turn]] = defaultdict(list)
    for new in program.updates.values():
        before[turns[new].device].append(turns[new])
    for node, turn in turns.items():
        for old in _sources(node, floating):
            if old in program.updates:
                before[turns[program.updates[old]].device].append(turn)
    control = (node for node in turns if "branches" in node.params)  # it can be interrupted
    exits = [turns[node] for node in (*program.checks, *control)]
    return {x: Turn(_first_level_after(earlier + exits, x), x) for x, earlier in before.items()}


def _first_level_after(turns: Iterable[Turn], device: int) -> int:
    return max((turn.level + (turn.device != device) for turn in turns), default=0)
