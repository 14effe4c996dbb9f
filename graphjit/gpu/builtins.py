"""The builtins of the kernel language whose code for a GPU is not the CPU's.

All others write the same LLVM code for both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from llvmlite import ir as llvm

from graphjit.codegen import arithmetic, memory, vector_math  # noqa: F401
from graphjit.codegen.lanes import (
    BOOL,
    BUILTINS,
    FLOAT32,
    INT32,
    INT64,
    Lanes,
    Operand,
    Pointer,
    alike,
    builder,
    call,
    constant,
    llvm_type,
    pack,
)
from graphjit.gpu.machine import WARP, WIDE
from graphjit.ir.functions import FUNCTIONS

SHARED_SPACE, WIDEST_ACCESS = 3, 16  # bytes
# CUDA's math library has these. It uses the special function units, which polynomials cannot.
LIBDEVICE = {"power": "pow", "remainder": "fmod", "abs": "fabs"} | {
    name: name
    for name in (
        *("exp", "expm1", "log", "log1p", "erf", "erfc", "lgamma", "floor", "ceil", "rint", "sqrt"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    )
}


def _lane_by_lane(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """NVVM's intrinsics take no vectors."""

    @wraps(function)
    def each(*operands: Any) -> Lanes:
        width = max(x.width for x in operands if isinstance(x, Lanes))
        if width == 1:
            return function(*operands)
        lanes = ([x.lane(n) if _is_wide(x) else x for x in operands] for n in range(width))
        return pack([function(*scalars) for scalars in lanes])

    return each


def _is_wide(operand: object) -> bool:
    return isinstance(operand, Lanes) and operand.width > 1


def _scalar_function(name: str) -> Callable[..., Lanes]:
    def apply(*operands: Lanes) -> Lanes:
        first, *_ = values = alike(*operands)
        if first.dtype.kind != "f":
            result: Lanes = BUILTINS[name](*operands)
            return result
        symbol = f"__nv_{LIBDEVICE[name]}{'f' * (first.dtype == FLOAT32)}"
        return first.holding(call(symbol, first.value.type, *(x.value for x in values)))

    return apply if name in LIBDEVICE else BUILTINS[name]


def multiply(a: Any, b: Any) -> Any:
    """Rounded, so that NVVM forms no multiply-add that the source does not ask for."""
    x, y = alike(a, b)
    if x.dtype.kind != "f":
        return x * y
    name = f"llvm.nvvm.mul.rn.{'ftz.f' if x.dtype == FLOAT32 else 'd'}"
    return _lane_by_lane(lambda p, q: p.holding(call(name, p.value.type, p.value, q.value)))(x, y)


fma = _lane_by_lane(arithmetic.fma)


def add_products(
    patch: Lanes, tall: Pointer, down: int, wide: Pointer, across: int, steps: int
) -> Lanes:
    """Adds the outer products of two vectors from each step of two panels. It is unrolled."""
    height, lanes = patch.width // WIDE, range(patch.width)
    for step in range(steps):
        column, row = _read(tall + step * down, height), _read(wide + step * across, WIDE)
        patch += column.shuffle([n // WIDE for n in lanes]) * row.shuffle([n % WIDE for n in lanes])
    return patch


# Memory


def load(buffer: Pointer, index: Operand, mask: Lanes) -> Lanes:
    """As on the CPU, but consecutive elements must be aligned."""
    index = index if isinstance(index, Lanes) else constant(index, INT64)
    places = [index.lane(n) for n in range(index.width)]
    if len(places) > 1 and mask.width > 1:
        return pack([load(buffer, place, mask.lane(n)) for n, place in enumerate(places)])
    code = builder()
    before = code.block
    with code.if_then(arithmetic.across_lanes("or", mask).value):
        found, inside = pack([_read(buffer + place, mask.width) for place in places]), code.block
    value = code.phi(found.value.type)
    value.add_incoming(found.value.type(None), before)
    value.add_incoming(found.value, inside)
    found = found.holding(value)
    return (found if mask.width == 1 else arithmetic.select(mask, found, 0)).convert(buffer.dtype)


def _read(place: Pointer, width: int) -> Lanes:
    pointer, alignment = _whole(place, width)
    return Lanes(builder().load(pointer, align=alignment), place.stored, width)


def store(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    code, x = builder(), x.convert(buffer.stored).widened(mask.width)
    if isinstance(index, Lanes) and index.width > 1:
        for n in range(mask.width):
            store(buffer, index.lane(n), x.lane(n), mask.lane(n))
        return
    with code.if_else(arithmetic.across_lanes("and", mask).value) as (wholly, partly):
        with wholly:
            code.store(x.value, *_whole(buffer + index, mask.width))
        with partly:
            for n in range(mask.width if mask.width > 1 else 0):
                store(buffer + index, n, x.lane(n), mask.lane(n))


def store_rows(buffer: Pointer, index: Operand, pitch: int, x: Lanes, width: int) -> None:
    for row in range(x.width // width):
        lanes = x.shuffle(range(row * width, (row + 1) * width))
        builder().store(lanes.value, *_whole(buffer + index + row * pitch, width))


def _whole(place: Pointer, width: int) -> tuple[llvm.Value, int]:
    """A pointer to `width` elements at once, and its alignment."""
    vector = builder().bitcast(place.value, llvm_type(place.stored, width).as_pointer())
    return vector, min(width * place.stored.itemsize, WIDEST_ACCESS)


def atomic_add(buffer: Pointer, index: Operand, x: Lanes, mask: Lanes) -> None:
    bits = 8 * x.dtype.itemsize
    kind, register = ("f", "fd") if x.dtype.kind == "f" else ("u", "rl")
    with builder().if_then(mask.value):
        operands = (buffer + index).value, x.value
        _assembly(f"red.add.{kind}{bits} [$0], $1;", f"l,{register[bits == 64]}", operands)


def fail_unless(status: Pointer, ok: Lanes, mask: Lanes) -> None:
    """NVVM has no intrinsic that folds lanes."""
    memory.fail_unless(status, arithmetic.across_lanes("and", ok | ~mask), memory.all_lanes(1))


def in_shared(like: Pointer, size: int) -> Pointer:
    """Room for `size` elements of the dtype of `like`, which the threads of a block share."""
    return _shared(like.dtype, size)


def _shared(dtype: Any, size: int) -> Pointer:
    """A kernel has one room of each size and dtype."""
    module, element, name = builder().module, llvm_type(dtype), f"shared_{dtype}_{size}"
    if name not in module.globals:
        kind = llvm.ArrayType(element, size)
        room = llvm.GlobalVariable(module, kind, name, SHARED_SPACE)
        room.align, room.linkage, room.initializer = WIDEST_ACCESS, "internal", kind(llvm.Undefined)
    return Pointer(builder().addrspacecast(module.globals[name], element.as_pointer()), dtype)


# Threads


def await_inputs() -> None:
    """Waits for the kernels that this one follows, and lets those that follow it be launched."""
    _assembly("griddepcontrol.wait; griddepcontrol.launch_dependents;")


def across_team(function: str, x: Lanes, team: int, spacing: int, threads: int) -> Lanes:
    """Folds `x` over `team` threads that are `spacing` apart. The first of them gets the result."""
    fold, distance = arithmetic.FOLDS[function], spacing
    while distance < min(team * spacing, WARP):
        x = fold(x, _lane_by_lane(_from_neighbour)(x, distance))
        distance *= 2
    if distance == team * spacing:
        return x
    # What is left lies in different warps.
    stored, thread = Pointer(None, x.dtype).stored, _special("tid.x")
    room, everything = _shared(stored, threads * x.width), memory.all_lanes(x.width)
    _barrier()
    store(room, thread * x.width, x, everything)
    _barrier()
    for other in range(distance, team * spacing, distance):
        x = fold(x, load(room, (thread ^ other) * x.width, everything).convert(x.dtype))
    return x


def _from_neighbour(x: Lanes, distance: int) -> Lanes:
    """The value in the thread whose number differs from this one's in the bit `distance`."""
    if x.dtype.itemsize == 8:
        halves = Lanes(builder().bitcast(x.value, llvm_type(INT32, 2)), INT32, 2)
        moved = _lane_by_lane(_from_neighbour)(halves, distance)
        return x.holding(builder().bitcast(moved.value, x.value.type))
    word = x.bitcast(INT32) if x.dtype == FLOAT32 else x.convert(INT32)
    text = f"shfl.sync.bfly.b32 $0, $1, {distance}, 31, -1;"
    word = word.holding(_assembly(text, "=r,r", [word.value], word.value.type))
    return word.bitcast(FLOAT32) if x.dtype == FLOAT32 else word.convert(x.dtype)


def is_last_part(tickets: Pointer) -> Lanes:
    """Whether the other parts of this block are done. If so, what they wrote can be read."""
    code, word = builder(), llvm_type(INT32)
    _assembly("fence.acq_rel.gpu;")
    _barrier()
    before, last = code.block, _special("nctaid.y") - 1
    with code.if_then((_special("tid.x") == 0).value):
        operands = (tickets + _special("ctaid.x")).value, last.value
        ticket = _assembly("atom.acq_rel.gpu.inc.u32 $0, [$1], $2;", "=r,l,r", operands, word)
        took_last, inside = (last.holding(ticket) == last).convert(INT32), code.block
    vote = code.phi(word)
    vote.add_incoming(word(0), before)
    vote.add_incoming(took_last.value, inside)
    is_last = Lanes(call("llvm.nvvm.barrier0.or", word, vote), INT32) != 0
    return Lanes(is_last.value, BOOL, weak=True)


def _special(register: str) -> Lanes:
    return Lanes(call(f"llvm.nvvm.read.ptx.sreg.{register}", llvm_type(INT32)), INT32)


def _barrier() -> None:
    call("llvm.nvvm.barrier0", llvm.VoidType())


def _assembly(
    text: str, registers: str = "", operands: Sequence[llvm.Value] = (), result: Any = None
) -> llvm.Value:
    signature = llvm.FunctionType(result or llvm.VoidType(), [x.type for x in operands])
    constraints = ",".join(filter(None, [registers, "~{memory}"]))
    return builder().asm(signature, text, constraints, operands, side_effect=True)


_OWN = (add_products, load, store, store_rows, atomic_add, in_shared, await_inputs, across_team)
GPU_BUILTINS: dict[str, Callable[..., Any]] = {
    **BUILTINS,
    **{name: _lane_by_lane(_scalar_function(name)) for name in FUNCTIONS if name in BUILTINS},
    **{function.__name__: function for function in (*_OWN, is_last_part, fail_unless, fma)},
}
