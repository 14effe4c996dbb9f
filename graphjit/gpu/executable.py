"""A program compiled for a GPU, ready to be bound to the sizes of a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphjit import ir
from graphjit.codegen.source import Source
from graphjit.gpu.device import Device
from graphjit.gpu.kernels.printer import Grid
from graphjit.gpu.kernels.source import copy_kernel, print_kernel, report_kernel
from graphjit.gpu.libraries import LibraryCall
from graphjit.gpu.machine import Gpu
from graphjit.gpu.plan import make_plan
from graphjit.gpu.step import GpuStep
from graphjit.gpu.stretches import stretches_of
from graphjit.gpu.workspace import uploaded
from graphjit.ir.loops import Kernel
from graphjit.passes.plan import Plan
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.compiled import OnDevice
from graphjit.runtime.profile import PlacesOf, Profile
from graphjit.runtime.resources import Resources


class GpuExecutable(OnDevice):
    def __init__(self, program: ir.Program, device: Device) -> None:
        self.program, self.device, gpu = program, device, device.gpu
        self.device_name = f"GPU:{device.number}"
        self._plan = make_plan(program, gpu)
        self._sources, self.grids = print_plan(self.plan, gpu)
        self.kernel_names = list(dict.fromkeys(each.name for each in self.sources.values()))
        self.stretches = stretches_of(self.plan.tasks)
        own = [self.sources[kernel] for kernel in self.grids]
        counts = device.load([*own, copy_kernel(gpu), report_kernel(gpu)])
        self.kernels_compiled, self.kernels_loaded = counts
        buffers = {access.buffer for kernel in self.sources for access in kernel.accesses()}
        self.constants = {x: uploaded(device, x.value) for x in buffers if x.value is not None}
        # If set, kernels run one at a time, and it is told the seconds of each.
        self.stopwatch: Callable[[Kernel, ir.Sizes, float], None] | None = None

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def sources(self) -> dict[Kernel, Source]:
        return self._sources

    def report_to(self, profile: Profile, places_of: PlacesOf) -> None:
        self.stopwatch = profile.stopwatch(self.sources, places_of)

    def bind(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool = True,
    ) -> Step:
        """The state is brought to the GPU and stays there."""
        return GpuStep(self, dict(sizes), list(state), signature, shared, explains).run


def print_plan(plan: Plan, gpu: Gpu) -> tuple[dict[Kernel, Source], dict[Kernel, Grid]]:
    """The source of every kernel, and the grids of those that are not calls of a library."""
    sources: dict[Kernel, Source] = {}
    grids = {}
    for kernel in plan.kernels:
        if isinstance(kernel, LibraryCall):
            sources[kernel] = kernel.source
        else:
            sources[kernel], grids[kernel] = print_kernel(kernel, gpu, bool(plan.program.checks))
    return sources, grids
