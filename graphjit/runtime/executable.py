"""A program compiled for the CPU, ready to be bound to the sizes of a run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.codegen.source import print_kernel
from graphjit.codegen.terms import Address
from graphjit.passes.plan import make_plan
from graphjit.runtime.arrays import allocate
from graphjit.runtime.blocks import demands_of
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.compiled import OnDevice
from graphjit.runtime.loader import load_kernels
from graphjit.runtime.profile import PlacesOf, Profile
from graphjit.runtime.resources import Resources
from graphjit.runtime.step import make_step
from graphjit.runtime.tasks import Detour, LoadedPlan, TaskTable
from graphjit.runtime.threads import usable_threads


class Executable(OnDevice):
    device_name = "CPU"

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.plan = plan = make_plan(program, host_machine())
        self.sources = sources = {x: print_kernel(x, host_machine()) for x in plan.kernels}
        arguments = (argument for source in sources.values() for argument in source.arguments)
        buffers = {argument.buffer for argument in arguments if isinstance(argument, Address)}
        addresses, self.kernels_compiled, self.kernels_loaded = load_kernels(sources.values())
        self.detour: Detour | None = None
        self.loaded = LoadedPlan(
            plan,
            {kernel: (source, addresses[source.name]) for kernel, source in sources.items()},
            {chain: demands_of(chain, plan.memory) for chain in plan.chains},
            {buffer: _laid_out(buffer.value) for buffer in buffers if buffer.value is not None},
        )

    def report_to(self, profile: Profile, places_of: PlacesOf) -> None:
        self.detour = profile.detour(self.loaded, places_of)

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
        addresses = [array.ctypes.data for array in state]
        threads = usable_threads(shared.threads)
        tasks = TaskTable(self.loaded, sizes, addresses, threads, self.detour)
        step = make_step(self.program, sizes, tasks, signature, shared, fail)
        if shared.residence and state:
            return shared.residence.guarding(step, state, self.program.updated(state))
        return step


def _laid_out(value: ir.Array) -> tuple[ir.Array, int]:
    """A constant in row-major order, and its address. One that is small is aligned too."""
    if not (value.flags.c_contiguous and value.flags.aligned) or 256 <= value.nbytes <= 4 << 20:
        value, original = allocate(value.shape, value.dtype), value
        value[...] = original
    return value, value.ctypes.data
