"""Prints maps, folds and ordered updates. A thread has one result, or a team of threads does."""

from __future__ import annotations

import numpy as np

from graphjit.codegen.nest import Nest, is_scattered
from graphjit.codegen.statements import folded
from graphjit.codegen.terms import Term
from graphjit.gpu.kernels.printer import GpuPrinter, is_aligned
from graphjit.gpu.machine import WARP, WIDE, Gpu, power_of_two_from
from graphjit.ir import Extent, size_of
from graphjit.ir.extents import ceil_div, typical
from graphjit.ir.loops import Apply, Kernel, Statement

ATOMIC_DTYPES = (np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64)
SECTOR = 8  # neighbouring results that make whole use of a read from memory
FEWEST_STEPS = 8  # for each thread of a part: fewer do not repay the joining of parts
SHORT_FOLD = 4


def adds_atomically(statement: Statement) -> bool:
    """Whether it only adds to its target, so that its steps can run in any order."""
    value = statement.value
    adds = isinstance(value, Apply) and value.function in ("add", "subtract")
    in_place = isinstance(value, Apply) and value.operands[0] == statement.target
    supported = statement.target.buffer.dtype in ATOMIC_DTYPES
    return bool(statement.ordered) and adds and in_place and supported


class LoopPrinter(GpuPrinter):
    def __init__(self, kernel: Kernel, gpu: Gpu, checked: bool) -> None:
        leader = kernel.leader
        self.atomic = adds_atomically(leader)
        self.ordered = () if self.atomic else leader.ordered
        axes = [axis for axis in range(len(leader.shape)) if axis not in self.ordered]
        # Neighbouring threads take neighbouring steps along this axis.
        fast = max(axes, key=lambda axis: (_streams(kernel, axis), axis), default=None)
        vector = fast if fast is not None and _gains_from_width(kernel, fast, gpu) else None
        nest = Nest(kernel, 1, vector, 1 if vector is None else WIDE)
        self.kept: dict[int, Extent] = {}
        self.reduced: dict[int, Extent] = {}
        for axis in sorted(axes, key=lambda axis: axis == fast):
            extent = ceil_div(leader.shape[axis], nest.width if axis == vector else 1)
            (self.reduced if axis in leader.reduced else self.kept)[axis] = extent
        self.results, self.steps = size_of(self.kept.values()), size_of(self.reduced.values())
        super().__init__(nest, gpu, self.results + self.steps, checked)

        self.together = fast in leader.reduced  # whether the members of a team are neighbours
        self.team = _team_size(self.results, self.steps, self.together, gpu)
        self.grid.blocks = ceil_div(self.results, gpu.threads // self.team)
        self._place_thread()
        if leader.fold:
            self._fold()
        else:
            self._map()

    def _place_thread(self) -> None:
        teams = self.gpu.threads // self.team
        if self.team == 1:
            team, member = "thread", f"{self.count}(0)"
        elif self.together:
            team, member = f"thread // {self.team}", f"thread % {self.team}"
        else:
            team, member = f"thread % {teams}", f"thread // {teams}"
        self.lines.add(f"point = block * {teams} + {team}")
        if self.leader.fold:
            self.lines.add(f"member = {member}")
        self._set_variables("point", self.kept, self.nest.vector)

    def _map(self) -> None:
        self.lines.add(f"if point < {self.size(self.results)}:")
        for axis in self.ordered:
            self.variables[axis] = f"i{axis}"
            self.lines.add(f"for i{axis} in range({self.size(self.leader.shape[axis])}):")
        with self._repeating(), self._terms(self.kernel.body, self.nest.vector) as terms:
            if self.atomic and isinstance(value := self.leader.value, Apply):
                addend = value.operands[1]
                if value.function == "subtract":
                    addend = Apply("negative", (addend,), value.dtype)
                terms.store(self.leader.target, terms.term(addend), "atomic_add")
            else:
                self._body(terms, {})

    def _fold(self) -> None:
        add, vector, exists = self.lines.add, self.nest.vector, f"point < {self.size(self.results)}"
        most_parts = self.steps // (self.team * FEWEST_STEPS)
        splits = not isinstance(most_parts, int) or most_parts > 2
        totals = {each: self._start_total(each) for each in self.kernel.body if each.fold}
        first, stride, outer_variables = "member", str(self.team), dict(self.variables)
        if splits:
            self.grid.most_parts = most_parts
            add("part, parts = cuda.blockIdx.y, cuda.gridDim.y")
            first, stride = f"member + part * {self.team}", f"parts * {self.team}"
        steps = self._stepping("step", first, self.size(self.steps), stride)
        with self._inside(f"if {exists}:"), steps:
            self._set_variables("step", self.reduced, vector)
            with self._terms(self.kernel.body, vector) as terms:
                self._body(terms, totals)

        self.variables = outer_variables
        if vector in self.reduced:
            for statement, total in totals.items():
                joined = Term(f'across_lanes("{statement.fold}", {total.text})', False)
                totals[statement] = self.lines.name(joined, "total")
            vector = None
        self._across_team(totals)
        leads = exists if self.team == 1 else f"({exists}) & (member == 0)"
        if splits:
            with self._inside("if parts > 1:"):
                self._across_parts(totals, 1 if vector is None else WIDE)
        add(f"if {leads}:")
        with self._terms(self.kernel.epilogue, vector) as terms:
            for statement, total in totals.items():
                self._assign(terms, statement, total)
            self._epilogue(terms)

    def _across_team(self, totals: dict[Statement, Term]) -> None:
        spacing = 1 if self.together else self.gpu.threads // self.team
        team = f"{self.team}, {spacing}, {self.gpu.threads}"
        for statement, total in totals.items() if self.team > 1 else ():
            self.lines.add(f'{total.text} = across_team("{statement.fold}", {total.text}, {team})')

    def _across_parts(self, totals: dict[Statement, Term], width: int) -> None:
        """The block that finishes last joins the parts, in an order that never changes."""
        add, size = self.lines.add, self.grid.blocks * (self.gpu.threads // self.team) * width
        partials = {each: self._partial(each.target.buffer.dtype, size) for each in totals}
        with self._inside("if member == 0:"):
            for statement, total in totals.items():
                place = f"(point * parts + part) * {width}"
                add(f"store({partials[statement]}, {place}, {total.text}, all_lanes({width}))")
        self._leave_unless_last()
        for statement, total in totals.items():
            add(f"{total.text} = {self._identity(statement, width).text}")
        with self._stepping("other", "member", "parts", self.team):
            for statement, total in totals.items():
                place = f"(point * parts + other) * {width}"
                value = Term(f"load({partials[statement]}, {place}, all_lanes({width}))", width > 1)
                add(f"{total.text} = {folded(statement.fold, total, value)}")
        self._across_team(totals)


def _streams(kernel: Kernel, axis: int) -> int:
    """The accesses in the innermost loop that run through memory along `axis`."""
    stores = (each.target for each in kernel.body if not each.fold)
    accesses = (*stores, *(load for each in kernel.body for load in each.loads))
    in_memory = (access.index for access in accesses if access.buffer not in kernel.unstored)
    return sum(index.steps[axis] == 1 and not is_scattered(index, axis) for index in in_memory)


def _gains_from_width(kernel: Kernel, axis: int, gpu: Gpu) -> bool:
    """Only if threads are plenty. A symbolic size is guarded, as it may be far from typical."""
    leader, accesses = kernel.leader, kernel.accesses()
    if leader.ordered:
        return False
    moving = [x.index for x in accesses if x.index.steps[axis] != 0 or is_scattered(x.index, axis)]
    aligned = sum(is_aligned(index, axis) for index in moving)
    fits = typical(leader.shape[axis]) >= WIDE and 2 * aligned > len(moving)
    return fits and size_of(leader.shape) >= 2 * gpu.enough_threads


def _team_size(results: Extent, steps: Extent, together: bool, gpu: Gpu) -> int:
    """As many as fill the device, or as keep its reads contiguous."""
    most = power_of_two_from(steps) if isinstance(steps, int) else gpu.threads
    if most <= SHORT_FOLD:
        return 1
    filling = power_of_two_from(gpu.enough_threads // max(1, typical(results)))
    if together:
        return min(most, max(filling, WARP), gpu.threads)
    return min(most, filling, gpu.threads // min(SECTOR, power_of_two_from(typical(results))))
