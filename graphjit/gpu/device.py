"""What a step asks of a GPU. The driver provides it, and so does the simulator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from graphjit.codegen.source import Source
from graphjit.gpu.machine import Gpu
from graphjit.ir import Array

ALIGNMENT = 256  # bytes


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    parts: int
    words: Sequence[int]


@dataclass(frozen=True)
class Copy:
    target: int
    source: int
    size: int


# Any other command is a call of a library, which takes the stream to work on.
Command: TypeAlias = Launch | Copy | Callable[[int], None]
Ordered: TypeAlias = Sequence[tuple[Command, Iterable[int]]]  # with the positions that each follows


@dataclass(frozen=True, eq=False)
class Memory:
    """It is freed when this object is."""

    address: int
    size: int
    owner: Any = None


class Device(Protocol):
    """Its work is done in the order in which it is asked for."""

    number: int
    name: str
    memory_bytes: int
    gpu: Gpu

    def load(self, sources: Iterable[Source]) -> tuple[int, int]:
        """Makes kernels ready. Tells how many were compiled, and how many read from disk."""

    def allocate(self, size: int) -> Memory:
        """Raises MemoryError if there is not that much."""

    def allocate_pinned(self, size: int) -> Array:
        """Bytes of the host's memory, which kernels can use too."""

    def copy(self, target: int, source: int, size: int) -> None:
        """In either direction. It returns when the copy is done."""

    def record(self, commands: Ordered) -> Callable[[], None]:
        """A function that starts the commands, and need not wait for them."""

    def time(self, command: Command) -> float:
        """Runs one command. Gives its seconds."""

    def is_idle(self) -> bool: ...

    def wait(self) -> None: ...


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT
