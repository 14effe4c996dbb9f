"""The builtins of the kernel language that read and write buffers, and their masks.

A mask sets the width of an access, and no lane outside it touches memory.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from llvmlite import ir as llvm

from graphjit.codegen.arithmetic import any_lane, maximum, minimum, select
from graphjit.codegen.lanes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Lanes,
    Operand,
    Pointer,
    builder,
    builtin,
    call,
    constant,
    llvm_type,
    machine,
)
from graphjit.ir.machine import CACHE_LINE

AVX_BYTES = 32
PIECE_BYTES = 16  # the narrowest vector register


@builtin
def all_lanes(width: int) -> Lanes:
    return constant(True, BOOL).widened(width)


@builtin
def first_lanes(count: Lanes, width: int) -> Lanes:
    count = minimum(maximum(count, 0), width)
    if machine().has("avx512bw") and 1 < width < 64:  # made in the scalar unit, which is idle
        bits = builder().trunc(((1 << count) - 1).value, llvm.IntType(width))
        return Lanes(builder().bitcast(bits, llvm_type(BOOL, width)), BOOL, width)
    below: Lanes = _lane_numbers(width).convert(INT32) < count.convert(INT32)
    return below


@builtin
def ramp(start: Lanes, step: Lanes, width: int) -> Lanes:
    """`start`, `start + step`, and so on."""
    positions: Lanes = _lane_numbers(width) * step + start
    return positions


@builtin
def inside(position: Lanes, extent: Lanes) -> Lanes:
    """`0 <= position < extent`."""
    within: Lanes = position.convert("uint64") < extent.convert("uint64")
    return within


@builtin
def lanes_inside(start: Lanes, extent: Lanes, width: int) -> Lanes:
    """`inside(ramp(start, 1, width), extent)`, more cheaply."""
    within: Lanes = first_lanes(extent - start, width) & ~first_lanes(-start, width)
    return within


def read(buffer: Pointer, index: Operand) -> Lanes:
    stored = Lanes(builder().load((buffer + index).value), buffer.stored, weak=buffer.raw)
    return stored if buffer.dtype == buffer.stored else stored.convert(buffer.dtype)


def write(buffer: Pointer, index: Operand, x: Lanes) -> None:
    builder().store(x.convert(buffer.stored).value, (buffer + index).value)


@builtin
def load(buffer: Pointer, index: Operand, mask: Lanes) -> Lanes:
    """Consecutive elements from `index`, or those at a vector of indices. Other lanes are 0."""
    if isinstance(index, Lanes):
        mask = mask.widened(max(mask.width, index.width))
    consecutive = mask.width > 1 and (not isinstance(index, Lanes) or index.width == 1)
    has_avx_masks = machine().has("avx") and not machine().has("avx512bw")
    if consecutive and has_avx_masks and buffer.stored.itemsize >= 4:
        return _load_by_avx(buffer + index, mask).convert(buffer.dtype)
    zeros = constant(0, buffer.stored).widened(mask.width)
    name, place = _access(buffer, index, zeros, ("load", "gather"))
    vector, live = _as_vector(zeros), _as_vector(mask)
    value = call(name, vector.type, place, _alignment(buffer), live, vector)
    return zeros.holding(builder().bitcast(value, zeros.value.type)).convert(buffer.dtype)


def _load_by_avx(start: Pointer, mask: Lanes) -> Lanes:
    """LLVM 22 makes its portable load a plain one if it finds out late that no lane is live.

    So this names the instruction. Stores, gathers, narrower elements and AVX-512 do not have that
    fault. The width is a power of two.
    """
    item, width = start.stored.itemsize, mask.width
    if width * item > AVX_BYTES:
        half = width // 2
        low = _load_by_avx(start, mask.shuffle(range(half)))
        high = _load_by_avx(start + half, mask.shuffle(range(half, width)))
        return low.shuffle(range(width), high)
    if width * item < PIECE_BYTES:
        wider = mask.shuffle(range(2 * width), ~all_lanes(width))
        return _load_by_avx(start, wider).shuffle(range(width))
    # Only the sign counts. With all bits set, LLVM would go back to the portable load.
    signs = select(mask, constant(np.iinfo(f"i{item}").min, f"i{item}"), 0)
    floats, kind = (FLOAT32, "ps") if item == 4 else (FLOAT64, "pd")
    name = f"llvm.x86.avx.maskload.{kind}" + ".256" * (width * item == AVX_BYTES)
    address = builder().bitcast(start.value, llvm.IntType(8).as_pointer())
    value = call(name, llvm_type(floats, width), address, signs.value)
    return Lanes(value, floats, width).bitcast(start.stored)


@builtin
def store(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    """The reverse of `load`."""
    # Before AVX-512, a masked store takes ten times as long as a plain one.
    move = _store_masked if machine().has("avx512bw") else store_far
    move(buffer, index, x, mask)


@builtin
def store_far(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    """Stores whole vectors plainly, so that the CPU need not read the lines that they fill."""
    if mask.width == 1:
        return _store_masked(buffer, index, x, mask)
    with builder().if_else(any_lane(~mask).value, likely=False) as (partly, wholly):
        with partly:
            _store_masked(buffer, index, x, mask)
        with wholly:
            _store_masked(buffer, index, x, all_lanes(mask.width))
    return None


@builtin
def store_ragged(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    """For vectors that often end early. A masked store may take cycles for each of its lanes."""
    piece = PIECE_BYTES // buffer.stored.itemsize
    if mask.width <= piece or (isinstance(index, Lanes) and index.width > 1):
        return store_far(buffer, index, x, mask)
    x = x.convert(buffer.stored).widened(mask.width)
    with builder().if_else(any_lane(~mask).value) as (partly, wholly):
        with partly:
            for first in range(0, mask.width, piece):
                picks = range(first, first + piece)
                with builder().if_then(any_lane(mask.shuffle(picks)).value):
                    store_far(buffer + first, index, x.shuffle(picks), mask.shuffle(picks))
        with wholly:
            _store_masked(buffer, index, x, all_lanes(mask.width))
    return None


def _store_masked(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    x = x.convert(buffer.stored).widened(mask.width)
    name, place = _access(buffer, index, x, ("store", "scatter"))
    call(name, llvm.VoidType(), _as_vector(x), place, _alignment(buffer), _as_vector(mask))


@builtin
def prefetch(start: Pointer, count: int) -> None:
    """Asks for `count` elements to be brought into cache. It reads nothing, and cannot fault."""
    for index in range(0, count, CACHE_LINE // start.stored.itemsize):
        prefetch_line(start + index, level=1)


def prefetch_line(place: Pointer, level: int) -> None:
    for_reading, locality, as_data = (llvm_type(INT32)(flag) for flag in (0, 4 - level, 1))
    address = builder().bitcast(place.value, llvm.IntType(8).as_pointer())
    call("llvm.prefetch.p0", llvm.VoidType(), address, for_reading, locality, as_data)


@builtin
def fail_unless(status: Pointer, ok: Lanes, mask: Lanes) -> None:
    """Sets the word at which the runner stops."""
    with builder().if_then(any_lane(mask & ~ok).value, likely=False):
        write(status, 0, constant(1, status.dtype))


@builtin
def is_false(flag: Lanes) -> Lanes:
    """As a plain bool, for Python's `if`."""
    return replace(~flag, weak=True)


@builtin
def on_stack(like: Pointer, size: int) -> Pointer:
    """Room for `size` elements of the dtype of `like`, until the function returns."""
    with builder().goto_entry_block():
        room = builder().alloca(llvm.ArrayType(llvm_type(like.stored), size))
        room.align = CACHE_LINE
    return Pointer(builder().bitcast(room, like.value.type), like.dtype)


def _lane_numbers(width: int) -> Lanes:
    if width == 1:
        return constant(0, INT64)
    return Lanes(llvm_type(INT64, width)(list(range(width))), INT64, width)


def _access(
    buffer: Pointer, index: Operand, x: Lanes, names: tuple[str, str]
) -> tuple[str, llvm.Value]:
    """The masked intrinsic for moving `x`, and its address or addresses."""
    suffix = x.suffix if x.width > 1 else f"v1{x.suffix}"
    if not isinstance(index, Lanes) or index.width == 1:
        return f"llvm.masked.{names[0]}.{suffix}.p0", (buffer + index).value
    places = builder().gep(buffer.value, [index.value], source_etype=llvm_type(buffer.stored))
    places.type = llvm.VectorType(buffer.value.type, x.width)  # llvmlite assumes a scalar index
    return f"llvm.masked.{names[1]}.{suffix}.v{x.width}p0", places


def _as_vector(x: Lanes) -> llvm.Value:
    return x.value if x.width > 1 else builder().bitcast(x.value, llvm.VectorType(x.value.type, 1))


def _alignment(buffer: Pointer) -> llvm.Value:
    return llvm_type(INT32)(buffer.stored.itemsize)
