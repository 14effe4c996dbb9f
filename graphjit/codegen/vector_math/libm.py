"""Calls the C library lane by lane, for what has no approximation of its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

from graphjit.codegen.arithmetic import any_lane, select
from graphjit.codegen.lanes import (
    FLOAT32,
    INT64,
    Lanes,
    Pointer,
    alike,
    builder,
    call,
    constant,
    llvm_type,
    repeat,
)
from graphjit.codegen.memory import read, write


def by_libm(name: str, *operands: Lanes) -> Lanes:
    """A loop, so that the code is as short for 64 lanes as for one."""
    values = alike(*operands)
    dtype, code = values[0].dtype, builder()
    with code.goto_entry_block():
        rooms = [code.alloca(x.value.type) for x in values]
    for x, room in zip(values, rooms, strict=True):
        code.store(x.value, room)
    arrays = [Pointer(code.bitcast(room, llvm_type(dtype).as_pointer()), dtype) for room in rooms]

    def one_lane(lane: Lanes, nothing: list[Lanes]) -> list[Lanes]:
        arguments = (read(array, lane).value for array in arrays)
        result = call(f"{name}f" if dtype == FLOAT32 else name, llvm_type(dtype), *arguments)
        write(arrays[0], lane, Lanes(result, dtype))
        return nothing

    repeat(constant(values[0].width, INT64), [], one_lane)
    return values[0].holding(code.load(rooms[0]))


def libm_where(rare: Lanes, name: str, x: Lanes, usual: Lanes) -> Lanes:
    """`usual`, but the library's value of `x` in the `rare` lanes."""
    code = builder()
    before = code.block
    with code.if_then(any_lane(rare).value, likely=False):
        mended, after = select(rare, by_libm(name, x), usual), code.block
    merged = code.phi(usual.value.type)
    merged.add_incoming(usual.value, before)
    merged.add_incoming(mended.value, after)
    return usual.holding(merged)


def float32_only(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Leaves float64 to the library's function of the same name."""

    @wraps(function)
    def choose(*operands: Lanes) -> Lanes:
        values = alike(*operands)
        is_narrow = values[0].dtype == FLOAT32
        return function(*values) if is_narrow else by_libm(function.__name__, *values)

    return choose
