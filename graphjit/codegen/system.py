"""The builtins that the native runner needs: raw words, atomics, C calls and the float mode."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeAlias

from llvmlite import ir as llvm

from graphjit.codegen.arithmetic import cast
from graphjit.codegen.lanes import (
    BOOL,
    BUILTINS,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Lanes,
    Pointer,
    builder,
    builtin,
    call,
    constant,
    llvm_type,
    machine,
)

Word: TypeAlias = Any  # Lanes or a Pointer here, and an integer or an address to the caller

WORD = llvm_type(INT64)
X86_FLUSH_DENORMALS = 0x8040  # MXCSR's flush-to-zero and denormals-are-zero bits
ARM_FLUSH_DENORMALS = 1 << 24


def _word(value: llvm.Value) -> Lanes:
    return Lanes(value, INT64, weak=True)


def _at(address: Lanes, kind: llvm.Type) -> llvm.Value:
    return builder().inttoptr(address.value, kind.as_pointer())


@builtin
def words(address: Word) -> Word:
    return Pointer(_at(address, WORD), INT64, raw=True)


@builtin
def read_byte(address: Word) -> Word:
    return _word(builder().zext(builder().load(_at(address, llvm.IntType(8))), WORD))


@builtin
def address_of(pointer: Word) -> Word:
    return _word(builder().ptrtoint(pointer.value, WORD))


@builtin
def stack_words(count: Word) -> Word:
    room = builder().alloca(WORD, count.value)
    room.align = 16
    return Pointer(room, INT64, raw=True)


@builtin
def c_int(word: Word) -> Word:
    """The C `int` in the low half of a word."""
    return replace(word.convert(INT32).convert(INT64), weak=True)


@builtin
def float32_bits(double: Word) -> Word:
    """Rounds the float64 held in a word to a float32 in its low half."""
    rounded = cast(double.bitcast(FLOAT64), FLOAT32)
    return replace(rounded.bitcast(INT32).convert(INT64), weak=True)


@builtin
def c_call(function: Word, *arguments: Word) -> Word:
    """Calls the C function at an address. Pointers and integers alike travel as words."""
    signature = llvm.FunctionType(WORD, [WORD] * len(arguments))
    values = [(address_of(x) if isinstance(x, Pointer) else x).value for x in arguments]
    return _word(builder().call(_at(function, signature), values))


def c_function(name: str) -> Word:
    """A C function of this process, for kernel code to call by name."""

    def call_by_name(*arguments: Word) -> Word:
        return c_call(symbol(name), *arguments)

    return BUILTINS.setdefault(name, call_by_name)


@builtin
def symbol(name: str) -> Word:
    """The address of a C function of this process, or of a function loaded earlier."""
    module = builder().module
    declared = module.globals.get(name) or llvm.Function(module, llvm.FunctionType(WORD, []), name)
    return _word(builder().ptrtoint(declared, WORD))


@builtin
def atomic_load(place: Word) -> Word:
    return _word(builder().load_atomic(place.value, "acquire", 8))


@builtin
def atomic_store(place: Word, word: Word) -> None:
    builder().store_atomic(word.value, place.value, "release", 8)


@builtin
def atomic_add(place: Word, word: Word) -> None:
    builder().atomic_rmw("add", place.value, word.value, "seq_cst")


@builtin
def exchange(place: Word, word: Word) -> Word:
    return _word(builder().atomic_rmw("xchg", place.value, word.value, "seq_cst"))


@builtin
def compare_exchange(place: Word, old: Word, new: Word) -> Word:
    """Whether `place` held `old`, and now holds `new`."""
    outcome = builder().cmpxchg(place.value, old.value, new.value, "seq_cst")
    return Lanes(builder().extract_value(outcome, 1), BOOL, weak=True)


@builtin
def fence() -> None:
    builder().fence("seq_cst")


@builtin
def ticks() -> Word:
    """The processor's counter that runs at a constant rate."""
    if machine().is_arm:
        count = builder().asm(llvm.FunctionType(WORD, []), "mrs $0, cntvct_el0", "=r", [], True)
    else:
        count = call("llvm.readcyclecounter", WORD)
    return _word(count)


@builtin
def pause() -> None:
    if machine().is_arm:
        call("llvm.aarch64.hint", llvm.VoidType(), constant(1, INT32).value)
    else:
        call("llvm.x86.sse2.pause", llvm.VoidType())


@builtin
def flush_denormals() -> Word:
    """Makes this thread treat denormal floats as 0, as TensorFlow does. Gives the old mode."""
    if machine().is_arm:
        mode = _word(call("llvm.aarch64.get.fpcr", WORD))
    else:
        mode = _word(builder().zext(builder().load(_move_mxcsr("stmxcsr", None)), WORD))
    set_float_mode(mode | (ARM_FLUSH_DENORMALS if machine().is_arm else X86_FLUSH_DENORMALS))
    return mode


@builtin
def set_float_mode(mode: Word) -> None:
    if machine().is_arm:
        call("llvm.aarch64.set.fpcr", llvm.VoidType(), mode.value)
    else:
        _move_mxcsr("ldmxcsr", mode.convert(INT32))


def _move_mxcsr(instruction: str, mode: Lanes | None) -> llvm.Value:
    with builder().goto_entry_block():
        slot = builder().alloca(llvm_type(INT32))
    if mode is not None:
        builder().store(mode.value, slot)
    call(f"llvm.x86.sse.{instruction}", llvm.VoidType(), slot)
    return slot
