"""What all GPU kernels have in common: their opening, their indices, and their stores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from graphjit.codegen.nest import Nest
from graphjit.codegen.statements import StatementPrinter
from graphjit.codegen.terms import Parameters, Term, TermPrinter
from graphjit.gpu.machine import WIDE, Gpu
from graphjit.ir import Extent, Symbolic
from graphjit.ir.loops import STATUS, Buffer, Index, Load, Statement
from graphjit.ir.node import DType

# Counts the blocks that have finished their part of a result. The last sets it back to 0.
TICKETS = Buffer(np.dtype(np.int32), 0, "status")


@dataclass
class Grid:
    """The blocks of a launch. Where they are few, a long fold is cut into parts among more."""

    blocks: Extent = 1
    most_parts: Extent = 1
    blocks_that_fit: int = 4  # on one multiprocessor
    partials: list[Buffer] = field(default_factory=list)  # each as large as one part needs


class GpuTerms(TermPrinter):
    """Keeps its stores back until asked, since no load can be issued across one."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)  # type: ignore[arg-type]
        self._stores: list[tuple[Buffer, str]] = []

    def store(self, target: Load, value: Term, function: str = "store") -> None:
        if target.buffer.role == "status":
            return super().store(target, value)
        text = value.text if value.text.isidentifier() else self.lines.name(value).text
        pointer, place, mask = self._access(target, "y", self.vector is not None)
        line = f"{function}({pointer}, {place}, {text}, {mask.text if mask else 'all_lanes(1)'})"
        if mask is None and function == "store":
            line = f"{pointer}[{place}] = {text}"
        return self._stores.append((target.buffer, line))

    def finish(self) -> None:
        for _, line in self._stores:
            self.lines.add(line)
        self._stores.clear()

    def _access(self, access: Load, stem: str, all_lanes: bool) -> tuple[str, str, Term | None]:
        if stem == "x" and any(written.lies_in(access.buffer) for written, _ in self._stores):
            self.finish()
        return super()._access(access, stem, all_lanes)

    def _is_consecutive(self, access: Load) -> bool:
        return self.vector is not None and is_aligned(access.index, self.vector)


def is_aligned(index: Index, axis: int) -> bool:
    """Whether a wide access can serve. Every buffer starts, and ends, on a boundary."""
    others = (step for n, step in enumerate(index.steps) if n != axis)
    numbers = (index.offset, *others, *(scale for _, scale in index.lookups))
    scales = (x.terms.values() if isinstance(x, Symbolic) else [x] for x in numbers)
    return index.steps[axis] == 1 and all(n % WIDE == 0 for group in scales for n in group)


class GpuPrinter(StatementPrinter):
    term_printer = GpuTerms

    def __init__(self, nest: Nest, gpu: Gpu, largest_count: Extent, checked: bool) -> None:
        """If the program is `checked`, a kernel must not change the state after a check fails."""
        super().__init__(nest, Parameters(largest_literal=math.inf))
        self.gpu, self.grid, self.size = gpu, Grid(), self.parameters.size
        # A division takes several times as long in 64 bits.
        self.count = "uint32" if largest_count < 1 << 30 else "uint64"
        add = self.lines.add
        add("await_inputs()")
        if checked and any(x.target.buffer.storage.role == "state" for x in self.kernel.statements):
            with self._inside(f"if {self._pointer(STATUS, 'status')}[0] != 0:"):
                add("return")
        add(f"block, thread = {self.count}(cuda.blockIdx.x), {self.count}(cuda.threadIdx.x)")

    @contextmanager
    def _inside(self, opening: str) -> Iterator[None]:
        depth = self.lines.depth
        self.lines.add(opening)
        yield
        self.lines.depth = depth

    @contextmanager
    def _stepping(self, name: str, first: str, stop: object, stride: object) -> Iterator[None]:
        """A `range` would divide to count its steps, and count them in 64 bits."""
        self.lines.add(f"{name} = {first}")
        with self._inside(f"while {name} < {stop}:"):
            yield
            self.lines.add(f"{name} += {stride}")

    @contextmanager
    def _terms(self, statements: list[Statement], vector: int | None) -> Iterator[GpuTerms]:
        terms = self._printer(statements, vector)
        assert isinstance(terms, GpuTerms)
        yield terms
        terms.finish()

    def _pointer(self, buffer: Buffer, stem: str) -> str:
        return self.parameters.pointer(Load(buffer, Index(0, ())), stem)[0]

    def _partial(self, dtype: DType, size: Extent) -> str:
        self.grid.partials.append(buffer := Buffer(dtype, size))
        return self._pointer(buffer, "y")

    def _leave_unless_last(self) -> None:
        with self._inside(f"if not is_last_part({self._pointer(TICKETS, 'status')}):"):
            self.lines.add("return")

    def _digits(self, number: str, extents: Sequence[Extent]) -> list[str]:
        """The point that `number` counts to, in row-major order."""
        digits = []
        for extent in reversed(extents[1:]):
            digits.append(f"{number} % {self.size(extent)}")
            number = f"{number} // {self.size(extent)}"
        return [number, *reversed(digits)][: len(extents)]

    def _set_variables(
        self, number: str, extents: dict[int, Extent], wide: int | None = None
    ) -> None:
        """Along the axis that is `wide`, an extent counts whole vectors."""
        for axis, digit in zip(extents, self._digits(number, [*extents.values()]), strict=True):
            name = self.variables[axis] = f"i{axis}"
            self.lines.add(f"{name} = int64({digit})" + f" * {WIDE}" * (axis == wide))
            if axis == wide:
                self._set_mask(axis, WIDE, f"{self.size(self.leader.shape[axis])} - {name}")
