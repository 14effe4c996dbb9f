"""Compiles a program for the devices that it is placed on.

What only planning or a GPU needs is imported when it is needed, to keep a warm start short.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphjit import ir
from graphjit.ir.devices import CPU, DeviceOf
from graphjit.runtime.compiled import Compiled, OnDevice
from graphjit.runtime.executable import Executable

if TYPE_CHECKING:
    from graphjit.runtime.explanation import Explanation


def compile_program(program: ir.Program, device_of: DeviceOf | None) -> Compiled:
    devices = _devices(program, device_of)
    if len(devices) == 1:
        return _compile_for(program, *devices)
    from graphjit.gpu.spanning import Spanning
    from graphjit.passes.partition import partition

    assert device_of
    return Spanning(program, partition(program, device_of), _compile_for)


def explain_program(
    program: ir.Program, device_of: DeviceOf | None
) -> list[tuple[int, Explanation]]:
    """For each part, with its device."""
    from graphjit.passes.partition import partition

    devices = _devices(program, device_of)
    whole = [(device, program) for device in devices]
    parts = partition(program, device_of).parts if device_of and len(devices) > 1 else whole
    return [(device, _explain_for(part, device)) for device, part in parts]


def _devices(program: ir.Program, device_of: DeviceOf | None) -> set[int]:
    if device_of is None:
        return {CPU}
    from graphjit.passes.partition import devices_used

    return devices_used(program, device_of) or {CPU}


def _compile_for(program: ir.Program, device: int) -> OnDevice:
    if device == CPU:
        return Executable(program)
    from graphjit.gpu.discovery import open_gpu
    from graphjit.gpu.executable import GpuExecutable

    return GpuExecutable(program, open_gpu(device))


def _explain_for(program: ir.Program, device: int) -> Explanation:
    from graphjit.runtime.explanation import Explanation

    if device == CPU:
        return Explanation.on_cpu(program)
    from graphjit.gpu.discovery import open_gpu
    from graphjit.gpu.executable import print_plan
    from graphjit.gpu.plan import make_plan

    gpu = open_gpu(device).gpu
    plan = make_plan(program, gpu)
    return Explanation(plan, print_plan(plan, gpu)[0])
