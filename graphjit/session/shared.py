"""What the runs of one session share, and how a run finds a value outside any program."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Tensor
from graphjit.ir.devices import DeviceOf
from graphjit.ops.state import uninitialized
from graphjit.runtime.residence import Residence
from graphjit.runtime.resources import Resources
from graphjit.session import deadlines
from graphjit.session.placement import Placer
from graphjit.session.stages import Stage, tensor_of
from graphjit.session.store import Store
from graphjit.session.tasks import Value

Values = dict[Any, Any]  # by Value: what was fed, and what the stages so far have given


@dataclass
class Shared:
    """What all the runs of one session share."""

    store: Store
    resources: Resources
    placer: Placer | None = None  # without one, everything runs on the CPU
    lock: threading.RLock = field(default_factory=threading.RLock)  # over the caches
    programs_made: int = 0
    planned_runs: int = 0
    misses: int = 0  # those of them that made a program
    planned_steps: int = 0  # native steps that a plan ran, not a shortcut
    kernels_compiled: int = 0
    kernels_loaded: int = 0
    is_closed: bool = False
    on_close: list[Callable[[], None]] = field(default_factory=list)  # these wake waiting host ops
    acquire = staticmethod(deadlines.acquire)  # how a host op waits

    def clear(self) -> None:
        self.is_closed = True
        while self.on_close:
            self.on_close.pop()()
        self.store.arrays.clear()
        self.store.hosts.clear()
        if self.resources.residence:
            self.resources.residence.clear()

    def place(self, program: ir.Program, stage: Stage) -> DeviceOf | None:
        """The first use of a GPU makes every step that is bound from then on look for its state."""
        device_of = self.placer.place(program, stage.tasks) if self.placer else None
        if device_of and not self.resources.residence:
            self.resources.residence = Residence()
            self.store.note_move()
        return device_of

    def arrays_of(self, variables: Sequence[Any]) -> list[ir.Array]:
        """The storage of those that have any."""
        return [self.store.arrays[x] for x in variables if x in self.store.arrays]


def look_up(value: Value, values: Values, shared: Shared) -> ir.Array | None:
    """A value outside any program: one passed on, a constant, or a variable as it stands."""
    if value in values:
        found = values[value]
        if found is None or type(found) is np.ndarray:
            return found
        return np.asarray(found, tensor_of(value).dtype.numpy)
    if isinstance(value, Tensor):
        constant: ir.Array = value.op.attrs["value"]
        return constant
    if value.variable not in shared.store.arrays:
        raise uninitialized(value.variable)
    with shared.resources.on_host(shared.arrays_of([value.variable])):
        return shared.store.arrays[value.variable].copy()
