"""Finds which commands must wait for which, from the memory that they use.

A set of commands is an integer with a bit for each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from graphjit.gpu.device import Command
from graphjit.ir.loops import STATUS, Buffer


class Order:
    def __init__(self) -> None:
        self.commands: list[tuple[Command, list[int]]] = []
        self._ancestors: list[int] = []
        self._reads, self._writes = _Users(), _Users()
        self._tenants: dict[Hashable, tuple[Hashable, int, int]] = {}

    def add(
        self,
        command: Command,
        reads: Iterable[Buffer] = (),
        writes: Iterable[Buffer] = (),
        tenancies: Iterable[tuple[Hashable, Hashable]] = (),
    ) -> None:
        """A tenancy is a place that several buffers take turns in, and the one that is used."""
        reads, writes, own = list(reads), list(writes), 1 << len(self.commands)
        earlier = 0
        for buffer in reads:
            earlier |= self._writes.meeting(buffer)
        for buffer in writes:
            earlier |= self._reads.meeting(buffer)
            if buffer is not STATUS:  # checks all write the same value, so they need no order
                earlier |= self._writes.meeting(buffer)
        for place, tenant in tenancies:
            holder, before, users = self._tenants.get(place, (tenant, 0, 0))
            if holder is not tenant:
                before, users = before | users, 0
            self._tenants[place] = tenant, before, users | own
            earlier |= before & ~own
        self._reads.add(reads, own)
        self._writes.add(writes, own)

        direct, ancestors = [], 0
        while remaining := earlier & ~ancestors:  # an edge that others imply is left out
            direct.append(remaining.bit_length() - 1)
            ancestors |= self._ancestors[direct[-1]]
        self._ancestors.append(ancestors | own)
        self.commands.append((command, direct))


class _Users:
    """Two pieces of one buffer do not meet each other, but each meets the whole."""

    def __init__(self) -> None:
        self._of: dict[Buffer, int] = defaultdict(int)
        self._inside: dict[Buffer, int] = defaultdict(int)

    def add(self, buffers: Iterable[Buffer], commands: int) -> None:
        for buffer in buffers:
            self._of[buffer] |= commands
            for whole in buffer.and_wholes():
                self._inside[whole] |= commands

    def meeting(self, buffer: Buffer) -> int:
        commands = self._inside[buffer]
        for whole in buffer.and_wholes():
            commands |= self._of[whole]
        return commands
