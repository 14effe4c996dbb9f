"""Keeps track of where a session's state is up to date: on the host, on GPUs, or on several.

The host's array stands for a piece of state wherever it is. It is copied only when it is needed
somewhere that has a stale value.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphjit.ir import Array
from graphjit.runtime.calling import Step

if TYPE_CHECKING:
    from graphjit.gpu.device import Device, Memory

HOST = None


@dataclass
class _Copies:
    memory: dict[Device, Memory] = field(default_factory=dict)
    current: set[Device | None] = field(default_factory=lambda: {HOST})


class Residence:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # held while anything uses the state
        self.claimant: object = None  # it has brought its state, and nothing has moved since
        self.workspaces: dict[Device, Any] = {}
        self._copies: dict[int, _Copies] = {}  # by the identity of the host's array

    def bring(self, device: Device, arrays: Sequence[Array], written: Iterable[Array]) -> list[int]:
        """Gives the arrays' addresses on the device, which is to change the `written` ones."""
        self.claimant, addresses = None, []
        for array in arrays:
            if id(array) not in self._copies:
                self._copies[id(array)] = _Copies()
                weakref.finalize(array, self._copies.pop, id(array), None).atexit = False
            copies = self._copies[id(array)]
            if device not in copies.memory:
                copies.memory[device] = device.allocate(array.nbytes)
            addresses.append(copies.memory[device].address)
            if device not in copies.current:
                self._download(array, copies)
                device.copy(addresses[-1], array.ctypes.data, array.nbytes)
                copies.current.add(device)
        for array in written:
            self._copies[id(array)].current = {device}
        return addresses

    def bring_to_host(self, arrays: Iterable[Array], written: Iterable[Array] = ()) -> None:
        self.claimant = None
        for array in arrays:
            if copies := self._copies.get(id(array)):
                self._download(array, copies)
        for array in written:
            if copies := self._copies.get(id(array)):
                copies.current = {HOST}

    def discard(self, arrays: Iterable[Array]) -> None:
        """Their values are not needed, so they need not be copied before they are replaced."""
        for array in arrays:
            if copies := self._copies.get(id(array)):
                copies.current = {HOST, *copies.memory}

    def guarding(self, step: Step, state: Sequence[Array], written: Sequence[Array]) -> Step:
        """A step on the CPU that first brings its state."""

        def run(feed_dict: Any) -> Any:
            with self.lock:
                if self.claimant is not step:
                    self.bring_to_host(state, written)
                    self.claimant = step
                return step(feed_dict)

        return run

    def clear(self) -> None:
        with self.lock:
            self.claimant = None
            self.workspaces.clear()
            self._copies.clear()

    def _download(self, array: Array, copies: _Copies) -> None:
        if HOST not in copies.current:
            source = next(device for device in copies.current if device)
            source.copy(array.ctypes.data, copies.memory[source].address, array.nbytes)
            copies.current.add(HOST)
