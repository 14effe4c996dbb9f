"""Makes a stage's executable, and leaves a record of it for the `graphjit` command.

A warm start only names the record and touches it. Its long texts are built once.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import sys
import time
from collections.abc import Sequence
from functools import cache, partial

import llvmlite
import numpy as np

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir.devices import DeviceOf
from graphjit.ir.printer import SHOWN_ELEMENTS
from graphjit.ops.definition import Const
from graphjit.runtime import disk_cache, records
from graphjit.runtime.compiled import Compiled, OnDevice
from graphjit.runtime.loader import key_of, numba_version
from graphjit.session import numerics
from graphjit.session.compiling import compile_program
from graphjit.session.lowering import Lowered
from graphjit.session.patterns import Arrays
from graphjit.session.places import place_of, places_of
from graphjit.session.stages import Stage, tensor_of
from graphjit.session.tasks import tasks_inside

_STARTED = time.time()


def make_executable(
    lowered: Lowered,
    device_of: DeviceOf | None,
    stage: Stage,
    arrays: Arrays,
    fetches: Sequence[Tensor | Operation],
) -> Compiled:
    """`fetches` are those of the run that the stage is part of, where they are known."""
    began = time.perf_counter()
    executable = compile_program(lowered.program, device_of)
    seconds = (time.perf_counter() - began) / len(executable.parts)
    for number, part in enumerate(executable.parts, 1):
        recorder = _Recorder(part, lowered, stage, arrays, fetches)
        if part is not executable:
            recorder.outputs.append(f"part {number}")
        recorder.record(seconds)
        if profile := OnDevice.profile:
            profile.compile_seconds += seconds
            part.report_to(profile, partial(places_of, {op.name: op for op in recorder.ops}))
    return executable


class _Recorder:
    def __init__(
        self,
        executable: OnDevice,
        lowered: Lowered,
        stage: Stage,
        arrays: Arrays,
        fetches: Sequence[Tensor | Operation],
    ) -> None:
        self.executable, self.lowered, self.stage = executable, lowered, stage
        self.ops = [task.op for task in ir.postorder(stage.tasks, tasks_inside)]
        self.outputs = [tensor_of(x).name for x in stage.outputs if x is not None]
        self.fetches = [x.name for x in fetches] or list(self.outputs)
        given = zip(stage.inputs, arrays, lowered.patterns, strict=True)
        self.feeds = [(tensor_of(x).name, a, p) for x, a, p in given if a is not None and p]
        self.kernels = executable.kernel_names
        self.script = getattr(sys.modules.get("__main__"), "__file__", None) or "<interactive>"
        state = [(node.shape, node.dtype.char) for node in lowered.program.state]
        self.graph = _digest((list(map(_identity, self.ops)), state))
        self.lines = _digest([op.line for op in self.ops])

    def record(self, seconds: float) -> None:
        # Feeds are described by their patterns: a script's first batch may have any size.
        served = [
            (name, p.shape, p.elements, p.exactly is not None and _digest_of(p.exactly))
            for name, _, p in self.feeds
        ]
        guards = list(self.lowered.guards.conditions)
        facts = self.script, self.fetches, self.outputs, self.graph, served, guards, self.kernels
        key = key_of(ascii(facts))
        path = disk_cache.path_of(key, disk_cache.RECORD)
        summary = None if self.executable.kernels_compiled else records.read_summary(path)
        if summary and summary["lines"] == self.lines:
            return disk_cache.touch(path)
        summary = summary or self._summary(seconds)
        summary["lines"] = self.lines
        records.write(key, summary, self._details())

    def _summary(self, seconds: float) -> records.Summary:
        checks = "on" if numerics.is_enabled() else "off"
        return {
            "script": str(self.script),
            "fetches": self.fetches,
            "feeds": {name: list(array.shape) for name, array, _ in self.feeds},
            "pinned": {
                name: _shown(array) or f"an array with digest {_digest_of(array)[:8]}"
                for name, array, pattern in self.feeds
                if pattern.elements or pattern.exactly is not None
            },
            "outputs": self.outputs,
            "device": self.executable.device_name,
            "ops": len(self.ops),
            "kernels": len(self.executable.sources),
            "kernels_compiled": self.executable.kernels_compiled,
            "compile_seconds": round(seconds, 4),
            "code_bytes": sum(map(_size_on_disk, self.kernels)),
            "created": time.time(),
            "process": f"{os.getpid()} {_STARTED}",
            "graph": self.graph,
            "lines": self.lines,
            "toolchain": {"The option --check-numerics": checks, **_toolchain()},
        }

    def _details(self) -> records.Details:
        from graphjit.runtime.dataflow import describe_kernels

        lowered, executable = self.lowered, self.executable
        fetched = zip(self.stage.outputs, lowered.results, strict=True)
        outputs = [tensor_of(x).name for x, index in fetched if x is not None and index is not None]
        outputs += [variable.name for variable in lowered.replaced]
        feeds = [name for name, _, _ in self.feeds]
        state = [node.params["name"] for node in executable.program.state]
        kernels = [
            *describe_kernels(executable, {"input": feeds, "state": state, "output": outputs})
        ]
        order = {op.name: op.number for op in self.ops}
        for kernel in kernels:
            kernel["ops"].sort(key=lambda name: order.get(name, math.inf))
        return {
            "ops": list(map(_describe, self.ops)),
            "kernels": kernels,
            "sources": {each.name: each.text for each in executable.sources.values()},
            "ir": ir.show(executable.plan.program),
        }


def _identity(op: Operation) -> object:
    """Enough to tell that an op has changed, and quick to print."""
    if op.definition is Const:
        value = op.attrs["value"]
        return op.name, value.shape, _is_small(value) and value.tobytes()
    return op.name, op.definition.type, [x.op.name for x in op.inputs], _sizes(op)


def _describe(op: Operation) -> records.OpRecord:
    place = place_of(op)
    return {
        "name": op.name,
        "type": op.type,
        "inputs": [x.op.name for x in op.inputs],
        "shapes": ", ".join(y.dtype.name + _shown_sizes(y) for y in op.outputs),
        "value": _shown(op.attrs["value"]) if op.definition is Const else "",
        "place": str(place),
        "code": place.code,
    }


def _sizes(op: Operation) -> object:
    return op.outputs[0].sizes if op.outputs else None


def _shown_sizes(tensor: Tensor) -> str:
    return "[...]" if tensor.sizes is None else str(list(tensor.sizes)).replace("None", "?")


def _is_small(array: ir.Array) -> bool:
    return array.size <= SHOWN_ELEMENTS and not array.dtype.hasobject


def _shown(array: ir.Array) -> str:
    if not _is_small(array):
        return ""
    return f"[{', '.join(map(str, array.flat))}]" if array.ndim else str(array[()])


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _digest_of(array: ir.Array) -> str:
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()


def _size_on_disk(kernel_name: str) -> int:
    with contextlib.suppress(OSError):
        return disk_cache.path_of(key_of(kernel_name)).stat().st_size
    return 0


@cache
def _toolchain() -> dict[str, str]:
    """From the particular to the general: the last changes with any of the others."""
    machine = host_machine()
    return {
        "Numba": numba_version(),
        "llvmlite": llvmlite.__version__,
        "The CPU": machine.cpu,
        "The set of CPU features": _digest(machine.features)[:8],
        "graphjit's code generator": key_of("")[:8],
    }
