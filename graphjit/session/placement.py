"""A session's devices, and the choice of one for each op."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from graphjit import ir
from graphjit.errors import InvalidArgumentError
from graphjit.graph.devices import DeviceSpec
from graphjit.graph.tensor import Operation
from graphjit.ir import primitives as prim
from graphjit.ir.devices import CPU, DeviceOf
from graphjit.ir.extents import typical
from graphjit.ir.functions import FUNCTIONS
from graphjit.session.config import ConfigProto
from graphjit.session.tasks import Task, tasks_inside

PREFIX = "/job:localhost/replica:0/task:0/device:"
# A step on a GPU takes some tens of microseconds at the least. These take a CPU about as long.
WORTH_A_GPU = 20_000_000  # simple operations
LARGE_VARIABLE = 1 << 17  # elements. All the runs that use one stay on one device with it


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit: int = 256 << 20  # as TensorFlow gives for a CPU
    physical_device_desc: str = ""


class Placer:
    """It looks for GPUs only when it has to, since that starts their driver."""

    def __init__(self, config: ConfigProto) -> None:
        self._config = config
        self._cpus = config.device_count.get("CPU", 1) or 1  # each is the whole machine
        self._resolved: dict[str, int | None] = {"": None}
        self._on_host: set[Operation] = set()
        self._logged: set[Operation] = set()

    @cached_property
    def gpus(self) -> list[int]:
        if self._config.device_count.get("GPU") == 0:
            return []
        from graphjit.gpu.discovery import count_gpus

        numbers, listed = range(count_gpus()), self._config.gpu_options.visible_device_list
        chosen = [each.strip() for each in listed.split(",")] if listed and numbers else numbers
        if not set(map(str, chosen)) <= set(map(str, numbers)):
            message = f"visible_device_list is {listed!r}, but the GPUs are {list(numbers)}"
            raise InvalidArgumentError(None, None, message)
        return list(map(int, chosen))[: self._config.device_count.get("GPU")]

    def devices(self) -> list[DeviceAttributes]:
        found = [DeviceAttributes(f"{PREFIX}CPU:{index}", "CPU") for index in range(self._cpus)]
        for number in self.gpus:
            from graphjit.gpu.discovery import open_gpu

            gpu = open_gpu(number)
            about = (
                f"device: {number}, name: {gpu.name}, compute capability: %d.%d"
                % gpu.gpu.capability
            )
            found.append(DeviceAttributes(self.name_of(number), "GPU", gpu.memory_bytes, about))
        return found

    def name_of(self, device: int) -> str:
        return PREFIX + ("CPU:0" if device == CPU else f"GPU:{self.gpus.index(device)}")

    def keep_on_host(self, tasks: Iterable[Task]) -> None:
        self._on_host.update(task.op for task in ir.postorder(tasks, tasks_inside))

    def _asked_for(self, task: Task) -> int | None:
        """An op that changes a variable goes where the variable was put."""
        if task.op in self._on_host:
            return CPU
        op = task.op
        if task.writes and not tasks_inside(task):
            op = next((x.variable for x in task.writes.values() if x.variable.device), op)
        if op.device not in self._resolved:
            self._resolved[op.device] = self._resolve(op)
        return self._resolved[op.device]

    def _resolve(self, op: Operation) -> int | None:
        spec = DeviceSpec.from_string(op.device)
        kind, index = spec.device_type, spec.device_index or 0
        present: Sequence[int] = (
            self.gpus if kind == "GPU" else [CPU] * self._cpus * (kind == "CPU")
        )
        is_local = spec.job in (None, "localhost") and not spec.replica and not spec.task
        if is_local and (kind is None or index < len(present)):
            return present[index] if kind else None
        if self._config.allow_soft_placement:
            return present[0] if present else None
        names = ", ".join(device.name for device in self.devices())
        raise op.error(
            f"Cannot assign a device for operation {op.name}: there is no {op.device}. The devices "
            f"are {names}. With ConfigProto(allow_soft_placement=True) it runs on one of those"
        )

    def asks_for_gpu(self, tasks: Iterable[Task]) -> bool:
        """Raises if a task asks for a device that is not there."""
        return bool(set(map(self._asked_for, ir.postorder(tasks, tasks_inside))) - {None, CPU})

    def place(self, program: ir.Program, tasks: Sequence[Task]) -> DeviceOf | None:
        """The device of each node of the tasks' program; or None if all are on the CPU."""
        asked = {x.op.name: self._asked_for(x) for x in ir.postorder(tasks, tasks_inside)}
        wanted = set(asked.values())
        if not wanted - {None, CPU} and not (None in wanted and _suits_gpu(program) and self.gpus):
            return None

        def device_of(node: ir.Node) -> int | None:
            inside = _nodes_inside([node])
            if any(x.primitive is prim.collective for x in inside):
                return CPU
            # A loop or a branch runs whole on one device: a GPU, if any of it asks for one.
            devices = [asked[x.origin] for x in inside if x.origin in asked]
            stated = [device for device in devices if device is not None]
            return max(stated) if stated else self.gpus[0] if devices else None

        return device_of

    def log(self, tasks: Iterable[Task], is_on_host: bool) -> None:
        """If the tasks are not all on the host, those that ask for no device are on a GPU."""
        for task in ir.postorder(tasks, tasks_inside) if self._config.log_device_placement else ():
            if task.op not in self._logged:
                self._logged.add(op := task.op)
                asked = CPU if is_on_host else self._asked_for(task)
                name = self.name_of(self.gpus[0] if asked is None else asked)
                print(f"{op.name}: ({op.type}): {name}", file=sys.stderr)


def _nodes_inside(nodes: Iterable[ir.Node]) -> list[ir.Node]:
    """With those of their loops and branches."""
    found = list(nodes)
    for node in found:
        found += (x for branch in node.params.get("branches", ()) for x in branch.nodes())
    return found


def _suits_gpu(program: ir.Program) -> bool:
    """From the graph alone: a dimension of None counts as a typical batch."""
    if setting := os.environ.get("GRAPHJIT_DEVICE", "").lower():
        if setting not in ("cpu", "gpu"):
            raise ValueError(f"GRAPHJIT_DEVICE must be cpu or gpu, not {setting!r}")
        return setting == "gpu"
    from graphjit.gpu.discovery import has_numba_cuda

    if not has_numba_cuda():
        return False
    if any(typical(node.size) >= LARGE_VARIABLE for node in program.state):
        return True
    return sum(map(_operations, _nodes_inside(program.nodes()))) >= WORTH_A_GPU


def _operations(node: ir.Node) -> int:
    if node.primitive is prim.contract:
        labels = node.params["left"] + node.params["right"]
        extents = dict(zip(labels, node.inputs[0].shape + node.inputs[1].shape, strict=True))
        return typical(ir.size_of(extents.values()))
    if node.primitive is prim.elementwise:
        return typical(node.size) * FUNCTIONS[node.params["function"]].cost
    return typical(node.inputs[0].size) if node.primitive in (prim.reduce, prim.scan) else 0
