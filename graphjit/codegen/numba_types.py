"""The values and builtins of the kernel language, as Numba's type inference sees them."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import types, typing
from numba.core.datamodel import models

from graphjit.codegen import arithmetic, memory
from graphjit.codegen.lanes import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    Lanes,
    Pointer,
    llvm_type,
    writing_to,
)
from graphjit.ir.machine import Machine
from graphjit.ir.node import DType

BINARY_OPERATORS = "add sub mul truediv floordiv mod lshift rshift and or xor lt le gt ge eq ne"
PLAIN: dict[Any, DType] = {
    types.int32: INT32,
    types.int64: INT64,
    types.float64: FLOAT64,
    types.boolean: BOOL,
}
PLAIN_TYPES = {dtype: kind for kind, dtype in PLAIN.items()}


class LanesType(types.Type):
    def __init__(self, element: DType, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"{element}x{width}")


class PointerType(types.Type):
    def __init__(self, element: DType, raw: bool = False) -> None:
        self.element, self.raw = element, raw
        super().__init__("words" if raw else f"{element}*")


class Model(models.PrimitiveModel):
    """Of both those types."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _held_in(kind))


class Builtin:
    """A Python function that writes LLVM code. Its result type is found by letting it write."""

    def __init__(self, function: Callable[..., Any], machine: Machine) -> None:
        self.function, self.machine = function, machine
        hints = getattr(function, "__annotations__", {})
        names = list(inspect.signature(function).parameters)
        self.literals = {n for n, name in enumerate(names) if hints.get(name) in ("int", "str")}
        self.returns = hints.get("return") != "None"
        self.signatures: dict[tuple[Any, ...], Any] = {}

    def signature(self, args: Sequence[Any]) -> Any:
        args = tuple(x if n in self.literals else types.unliteral(x) for n, x in enumerate(args))
        if args not in self.signatures:
            result = self._result_type(args) if self.returns else types.none
            self.signatures[args] = typing.signature(result, *args)
        return self.signatures[args]

    def lower(self, target: Any, code: llvm.IRBuilder, signature: Any, values: Any) -> llvm.Value:
        result = self._write(code, signature.args, values)
        return target.get_dummy_value() if result is None else result.value

    def _write(self, code: llvm.IRBuilder, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
        with writing_to(code, self.machine):
            return self.function(*map(_unpack, kinds, values))

    def _result_type(self, args: tuple[Any, ...]) -> Any:
        signature = llvm.FunctionType(llvm.VoidType(), list(map(_held_in, args)))
        scratch = llvm.Function(llvm.Module(), signature, "scratch")
        result = self._write(llvm.IRBuilder(scratch.append_basic_block()), args, scratch.args)
        if isinstance(result, Pointer):
            return PointerType(result.dtype, result.raw)
        plain = result.weak and result.width == 1
        return PLAIN_TYPES[result.dtype] if plain else LanesType(result.dtype, result.width)


def _held_in(kind: Any) -> llvm.Type:
    if isinstance(kind, PointerType):
        return llvm_type(Pointer(None, kind.element).stored).as_pointer()
    if isinstance(kind, LanesType):
        return llvm_type(kind.element, kind.width)
    return llvm_type(PLAIN.get(kind, INT64))  # the value of a literal is never used


def _unpack(kind: Any, value: llvm.Value) -> Any:
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, PointerType):
        return Pointer(value, kind.element, kind.raw)
    if isinstance(kind, LanesType):
        return Lanes(value, kind.element, kind.width)
    return Lanes(value, PLAIN[kind], weak=True)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(a, b)


def _operators() -> dict[Any, Callable[..., Any]]:
    meanings: dict[Any, Callable[..., Any]] = {
        operator.neg: Lanes.__neg__,
        operator.invert: Lanes.__invert__,
        operator.getitem: memory.read,
        operator.setitem: memory.write,
        min: arithmetic.minimum,
        max: arithmetic.maximum,
    }
    for name in BINARY_OPERATORS.split():
        plain = getattr(operator, f"__{name}__")
        meanings[plain] = meanings[getattr(operator, f"__i{name}__", plain)] = _binary(plain)
    return meanings


OPERATORS = _operators()


def parameter_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """One annotated "float32*" is a pointer, "float32" a number, and any other an integer."""
    parameters = inspect.signature(function).parameters.values()
    return tuple(_parameter_type(str(parameter.annotation)) for parameter in parameters)


def _parameter_type(annotation: str) -> Any:
    if annotation.endswith("*"):
        return PointerType(np.dtype(annotation[:-1]))
    is_number = any(annotation == dtype.name for dtype in arithmetic.NUMBER_TYPES)
    return LanesType(np.dtype(annotation), 1) if is_number else types.int64
