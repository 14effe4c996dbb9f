"""The kernel language in NumPy, for the simulator. Lanes are arrays, or scalars if there is one."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from graphjit.gpu.machine import WIDE
from graphjit.ir import Array
from graphjit.ir.functions import FUNCTIONS, convert
from graphjit.ir.node import DType

NUMBER_TYPES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 bool".split()  # noqa: SIM905

_atomic = threading.Lock()


@dataclass(frozen=True)
class Pointer:
    """It refuses an access that hardware would fault on."""

    address: int
    dtype: DType
    blocks: dict[int, Array]  # the memory that exists, by its address

    def __add__(self, index: Any) -> Pointer:
        return replace(self, address=self.address + int(index) * self.dtype.itemsize)

    def __getitem__(self, index: Any) -> Any:
        return self.elements(index, 1)[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.elements(index, 1)[0] = value

    def elements(self, index: Any, count: int) -> Array:
        address, size = (self + index).address, count * self.dtype.itemsize
        assert address % min(size, 16) == 0, "a misaligned access"
        for start, block in self.blocks.items():
            if start <= address <= start + len(block) - size:
                return block[address - start :][:size].view(self.dtype)
        raise IndexError("an access outside all memory")


def load(buffer: Pointer, index: Any, mask: Any) -> Any:
    if np.ndim(index):
        pairs = zip(*np.broadcast_arrays(index, mask), strict=True)
        return np.array([load(buffer, *pair) for pair in pairs])
    zeros = np.zeros(np.shape(mask), buffer.dtype)
    found = buffer.elements(index, zeros.size).reshape(zeros.shape) if np.any(mask) else zeros
    return np.where(mask, found, zeros)[()]


def store(buffer: Pointer, index: Any, x: Any, mask: Any) -> None:
    if np.ndim(index):
        for lane in zip(*np.broadcast_arrays(index, x, mask), strict=True):
            store(buffer, *lane)
    elif np.any(mask):
        np.copyto(buffer.elements(index, np.size(mask)), x, "no", where=mask)


def store_rows(buffer: Pointer, index: Any, pitch: int, x: Array, width: int) -> None:
    for row, lanes in enumerate(x.reshape(-1, width)):
        store(buffer, index + row * pitch, lanes, all_lanes(width))


def add_products(
    patch: Any, tall: Pointer, down: int, wide: Pointer, across: int, steps: int
) -> Any:
    for step in range(steps):
        factors = tall.elements(step * down, len(patch) // WIDE), wide.elements(step * across, WIDE)
        patch = patch + np.outer(*factors).ravel()
    return patch


def atomic_add(buffer: Pointer, index: Any, x: Any, mask: Any) -> None:
    with _atomic:
        store(buffer, index, load(buffer, index, mask) + x, mask)


def fail_unless(status: Pointer, ok: Any, mask: Any) -> None:
    if np.any(mask & ~ok):
        status[0] = 1


def splat(x: Any, width: int) -> Any:
    return x if width == 1 else np.full(width, x)


def all_lanes(width: int) -> Any:
    return splat(np.True_, width)


def ramp(start: Any, step: Any, width: int) -> Any:
    return np.int64(start) + (np.arange(width) * step if width > 1 else 0)


def inside(position: Any, extent: Any) -> Any:
    return (position >= 0) & np.less(position, extent)


def across_lanes(function: str, x: Any) -> Any:
    return reduce(FUNCTIONS[function].numpy, x)


def await_inputs() -> None:
    np.seterr(all="ignore")  # each thread has its own settings


def _applied(function: Any, *operands: Any) -> Any:
    """A bare number takes the dtype of the operand before or after it."""
    typed = [x for x in operands[-2:] if isinstance(x, np.generic | np.ndarray)]
    arrays = [np.asarray(x, getattr(x, "dtype", typed[-1].dtype)) for x in operands]
    result = np.asarray(function.numpy(*arrays))
    dtype = function.result(arrays[-1].dtype) if function.result else arrays[-1].dtype
    return result.astype(dtype)[()]


def _cast(dtype: DType, x: Any) -> Any:
    return convert(np.asarray(x), dtype)[()]


_SHARED_BY_ALL: dict[str, Any] = {
    **{name: partial(_applied, function) for name, function in FUNCTIONS.items()},
    **{f"running_{name}": FUNCTIONS[name].numpy for name in ("maximum", "minimum")},
    **{name.replace("bool", "boolean"): partial(_cast, np.dtype(name)) for name in NUMBER_TYPES},
    **{x.__name__: x for x in (load, store, store_rows, atomic_add, fail_unless, await_inputs)},
    **{x.__name__: x for x in (splat, all_lanes, ramp, inside, across_lanes, add_products)},
    "first_lanes": lambda count, width: ramp(0, 1, width) < count,
    "lanes_inside": lambda start, extent, width: inside(ramp(start, 1, width), extent),
    "is_false": np.logical_not,
    "bitcast": lambda x, dtype: x.view(dtype),
    "fma": lambda a, b, c: a * b + c,
}


def language(cuda: Any) -> dict[str, Any]:
    """The globals of one kernel. While it runs, the simulator replaces `cuda` among them."""
    names = {**_SHARED_BY_ALL, "cuda": cuda}
    rooms: dict[object, Array] = {}  # blocks run one after another, so they can share these

    def shared(key: object, dtype: DType, size: int) -> Array:
        return rooms.setdefault((key, dtype), np.empty(size, dtype))

    def in_shared(like: Pointer, size: int) -> Pointer:
        room = shared("tile", like.dtype, size).view(np.uint8)
        return Pointer(room.ctypes.data, like.dtype, {room.ctypes.data: room})

    def across_team(function: str, x: Any, team: int, spacing: int, threads: int) -> Any:
        """The simulator has no shuffles, so all of it goes through shared memory."""
        block, width = names["cuda"], np.size(x)
        room, thread = (
            shared("team", x.dtype, threads * WIDE).reshape(threads, WIDE),
            block.threadIdx.x,
        )
        room[thread, :width] = x
        block.syncthreads()
        members = room[[thread ^ (n * spacing) for n in range(team)], :width]
        block.syncthreads()
        return across_lanes(function, members).reshape(np.shape(x))[()]

    def is_last_part(tickets: Pointer) -> bool:
        block, is_last = names["cuda"], False
        if block.threadIdx.x == 0:
            tickets[block.blockIdx.x] = (tickets[block.blockIdx.x] + 1) % block.gridDim.y
            is_last = tickets[block.blockIdx.x] == 0
        return bool(block.syncthreads_or(is_last))

    names.update({x.__name__: x for x in (in_shared, across_team, is_last_part)})
    return names
