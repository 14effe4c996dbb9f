"""A program compiled for the CPU, ready to be bound to the sizes of a run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.runtime.arrays import allocate
from graphjit.runtime.blueprint import Blueprint, Shelf
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.compiled import OnDevice
from graphjit.runtime.loader import compile_missing, functions, load_from_disk
from graphjit.runtime.resources import Resources
from graphjit.runtime.step import make_step
from graphjit.runtime.tasks import Detour, TaskTable
from graphjit.runtime.threads import usable_threads

if TYPE_CHECKING:
    from graphjit.codegen.source import Source
    from graphjit.ir.loops import Kernel
    from graphjit.passes.plan import Plan
    from graphjit.runtime.profile import PlacesOf, Profile


class Executable(OnDevice):
    """If the disk has its blueprint and its kernels, the passes are not even imported."""

    device_name = "CPU"

    def __init__(self, program: ir.Program) -> None:
        self.program, self.kernels_compiled, self.kernels_loaded = program, 0, 0
        self._detour: Detour | None = None
        shelf = Shelf(program)
        blueprint = None if self.profile else shelf.take()
        if blueprint:
            self.kernels_loaded = load_from_disk(blueprint.kernel_names)
        if not blueprint or not all(name in functions for name in blueprint.kernel_names):
            shelf.put(blueprint := self._compile())
        self._blueprint, self.kernel_names = blueprint, blueprint.kernel_names
        self._constants = list(map(_laid_out, blueprint.constants))

    def _compile(self) -> Blueprint:
        from graphjit.runtime.drafting import draft

        texts = {source.name: source.text for source in self.sources.values()}
        self.kernels_loaded += load_from_disk(texts)
        self.kernels_compiled = compile_missing(texts)
        return draft(self.plan, self.sources)

    @cached_property
    def plan(self) -> Plan:
        from graphjit.passes.plan import make_plan

        return make_plan(self.program, host_machine())

    @cached_property
    def sources(self) -> dict[Kernel, Source]:
        from graphjit.codegen.source import print_kernel

        return {kernel: print_kernel(kernel, host_machine()) for kernel in self.plan.kernels}

    def report_to(self, profile: Profile, places_of: PlacesOf) -> None:
        self._detour = profile.detour(self.sources, places_of)

    def bind(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool = True,
    ) -> Step:
        sizes, state = dict(sizes), list(state)
        for node, array in zip(self.program.state, state, strict=True):
            fits = (array.shape, array.dtype) == (ir.resolve(node.shape, sizes), node.dtype)
            assert fits and array.flags.c_contiguous, f"{node} cannot be bound to {array.shape}"

        fail = partial(self.fail, sizes, state, signature, shared, explains)
        addresses = {
            "state": [array.ctypes.data for array in state],
            "constant": [address for _, address in self._constants],
        }
        counts = len(self.program.inputs), usable_threads(shared.threads)
        tasks = TaskTable(self._blueprint, sizes, functions, addresses, *counts, self._detour)
        step = make_step(self.program, sizes, tasks, signature, shared, fail)
        if shared.residence and state:
            return shared.residence.guarding(step, state, self.program.updated(state))
        return step


def _laid_out(value: ir.Array) -> tuple[ir.Array, int]:
    """A constant in row-major order, and its address. One that is small is aligned too."""
    is_ready = value.flags.c_contiguous and value.ctypes.data % 8 == 0
    if not is_ready or 256 <= value.nbytes <= 4 << 20:
        value, original = allocate(value.shape, value.dtype), value
        value[...] = original
    return value, value.ctypes.data
