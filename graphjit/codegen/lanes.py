"""The values of the kernel language, as seen by the builtins that write LLVM code for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir as llvm

from graphjit.ir.machine import Machine
from graphjit.ir.node import DType

Operand: TypeAlias = "Lanes | float"
Function = TypeVar("Function", bound=Callable[..., Any])

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
BUILTINS: dict[str, Callable[..., Any]] = {}

_writing: ContextVar[tuple[llvm.IRBuilder, Machine]] = ContextVar("writing")


def builtin(function: Function) -> Function:
    """Makes `function` callable from kernels, where it expands in line.

    Parameters annotated `int` or `str` take literals; `Operand` and `Lanes` take values.
    """
    BUILTINS[function.__name__.rstrip("_")] = function
    return function


@contextmanager
def writing_to(code: llvm.IRBuilder, target: Machine) -> Iterator[None]:
    token = _writing.set((code, target))
    try:
        yield
    finally:
        _writing.reset(token)


def builder() -> llvm.IRBuilder:
    return _writing.get()[0]


def machine() -> Machine:
    return _writing.get()[1]


def llvm_type(dtype: DType, width: int = 1) -> llvm.Type:
    if dtype.kind == "f":
        scalar = llvm.FloatType() if dtype == FLOAT32 else llvm.DoubleType()
    else:
        scalar = llvm.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return scalar if width == 1 else llvm.VectorType(scalar, width)


def call(name: str, result: llvm.Type, *arguments: llvm.Value) -> llvm.Value:
    """Calls an LLVM intrinsic or a C function of this process."""
    module = builder().module
    signature = llvm.FunctionType(result, [argument.type for argument in arguments])
    function = module.globals.get(name) or llvm.Function(module, signature, name)
    return builder().call(function, arguments)


def _arithmetic(floating: str, signed: str, unsigned: str = "", flip: bool = False) -> Any:
    def method(self: Lanes, other: Operand) -> Lanes:
        a, b = alike(other, self) if flip else alike(self, other)
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.holding(getattr(builder(), name)(a.value, b.value))

    return method


def _comparison(sign: str) -> Any:
    def method(self: Lanes, other: Operand) -> Lanes:
        a, b = alike(self, other)
        code = builder()
        floating = code.fcmp_unordered if sign == "!=" else code.fcmp_ordered
        compare = {"f": floating, "i": code.icmp_signed}.get(a.dtype.kind, code.icmp_unsigned)
        return Lanes(compare(sign, a.value, b.value), BOOL, a.width, a.weak)

    return method


@dataclass(frozen=True, eq=False)
class Lanes:
    """`width` numbers in registers. Operators keep the dtype, and broadcast a width of 1."""

    value: llvm.Value
    dtype: DType
    width: int = 1
    weak: bool = False  # a plain Python number, which takes the dtype of whatever it meets

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", flip=True)
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", flip=True)
    __floordiv__ = __truediv__  # for integers that are not negative
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = __rxor__ = _arithmetic("", "xor")
    __lshift__, __rlshift__ = _arithmetic("", "shl"), _arithmetic("", "shl", flip=True)
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __neg__(self) -> Lanes:
        negated: Lanes = -0.0 - self  # NVVM has no `fneg`
        return negated

    def __invert__(self) -> Lanes:
        ones: Lanes = self ^ -1
        return ones

    def __bool__(self) -> bool:
        raise TypeError("lanes have no value while their code is being written: use select")

    @property
    def suffix(self) -> str:
        """How this type is spelt in the names of LLVM's intrinsics."""
        bits = 1 if self.dtype == BOOL else 8 * self.dtype.itemsize
        scalar = f"{'f' if self.dtype.kind == 'f' else 'i'}{bits}"
        return scalar if self.width == 1 else f"v{self.width}{scalar}"

    def holding(self, value: llvm.Value) -> Lanes:
        return Lanes(value, self.dtype, self.width, self.weak)

    def intrinsic(self, name: str, *others: Lanes) -> Lanes:
        values = (x.value for x in (self, *others))
        return self.holding(call(f"llvm.{name}.{self.suffix}", self.value.type, *values))

    def lane(self, index: int) -> Lanes:
        if self.width == 1:
            return self
        return Lanes(builder().extract_element(self.value, llvm_type(INT32)(index)), self.dtype)

    def shuffle(self, picks: Sequence[int], other: Lanes | None = None) -> Lanes:
        """Lanes picked from `self` followed by `other`."""
        second = self if other is None else other
        mask = llvm_type(INT32, len(picks))(list(picks))
        value = builder().shuffle_vector(self.value, second.value, mask)
        return Lanes(value, self.dtype, len(picks))

    def widened(self, width: int) -> Lanes:
        if width == self.width:
            return self
        empty = llvm_type(self.dtype, width)(llvm.Undefined)
        first = builder().insert_element(empty, self.value, llvm_type(INT32)(0))
        zeros = llvm_type(INT32, width)(None)
        return Lanes(builder().shuffle_vector(first, empty, zeros), self.dtype, width)

    def bitcast(self, dtype: Any) -> Lanes:
        dtype = np.dtype(dtype)
        return Lanes(builder().bitcast(self.value, llvm_type(dtype, self.width)), dtype, self.width)

    def convert(self, dtype: Any) -> Lanes:
        """The bare instruction: a float that the integer cannot hold gives an undefined value."""
        source, dtype = self.dtype, np.dtype(dtype)
        if dtype == BOOL and source != BOOL:
            nonzero: Lanes = self != 0
            return nonzero
        grows = source == BOOL or dtype.itemsize > source.itemsize
        if source.kind == "f" and dtype.kind == "f":
            name = "fpext" if grows else "fptrunc"
        elif source.kind == "f":
            name = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = "trunc" if not grows else "sext" if source.kind == "i" else "zext"
        value = getattr(builder(), name)(self.value, llvm_type(dtype, self.width))
        return Lanes(value, dtype, self.width)


@dataclass(frozen=True)
class Pointer:
    """The address of a buffer of `dtype`. Bools are stored as bytes."""

    value: llvm.Value
    dtype: DType
    raw: bool = False  # its elements are read as plain Python integers

    @property
    def stored(self) -> DType:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def __add__(self, index: Operand) -> Pointer:
        offset = index.value if isinstance(index, Lanes) else llvm_type(INT64)(index)
        return Pointer(builder().gep(self.value, [offset]), self.dtype, self.raw)

    def __sub__(self, index: Operand) -> Pointer:
        return self + -index


def constant(number: float, dtype: Any) -> Lanes:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Lanes(llvm_type(dtype)(float(dtype.type(number))), dtype)
    return Lanes(llvm_type(dtype)(bool(number) if dtype == BOOL else int(number)), dtype)


def alike(*operands: Operand) -> list[Lanes]:
    """The operands in one dtype and one width."""
    values = [x for x in operands if isinstance(x, Lanes)]
    model = next((x for x in values if not x.weak), values[0])
    width = max(x.width for x in values)

    def match(x: Operand) -> Lanes:
        if not isinstance(x, Lanes):
            return constant(x, model.dtype)
        if x.dtype != model.dtype and not x.weak:
            raise TypeError(f"{x.dtype} meets {model.dtype}")
        return x if x.dtype == model.dtype else x.convert(model.dtype)

    return [Lanes(match(x).widened(width).value, model.dtype, width, model.weak) for x in operands]


def pack(scalars: Sequence[Lanes]) -> Lanes:
    if len(scalars) == 1:
        return scalars[0]
    value = llvm_type(scalars[0].dtype, len(scalars))(llvm.Undefined)
    for index, scalar in enumerate(scalars):
        value = builder().insert_element(value, scalar.value, llvm_type(INT32)(index))
    return Lanes(value, scalars[0].dtype, len(scalars))


def repeat(count: Lanes, start: list[Lanes], body: Callable[..., list[Lanes]]) -> list[Lanes]:
    """A loop that carries values in registers: `values = body(index, values)`, `count` times."""
    code = builder()
    before = code.block
    head, inside, after = (code.append_basic_block(name) for name in ("head", "body", "after"))
    code.branch(head)
    code.position_at_end(head)
    initial = [constant(0, INT64), *start]
    index, *values = carried = [x.holding(code.phi(x.value.type)) for x in initial]
    code.cbranch((index < count).value, inside, after)
    code.position_at_end(inside)
    following = body(index, values)
    for phi, first, later in zip(carried, initial, [index + 1, *following], strict=True):
        phi.value.add_incoming(first.value, before)
        phi.value.add_incoming(later.value, code.block)
    code.branch(head)
    code.position_at_end(after)
    return values


def out_of_line(function: Function) -> Function:
    """Gives a builtin that returns nothing a function, and so all the registers, to itself."""

    @wraps(function)
    def call_apart(*arguments: Any) -> None:
        module, values = builder().module, [x.value for x in arguments if _is_value(x)]
        signature = llvm.FunctionType(llvm.VoidType(), [value.type for value in values])
        apart = llvm.Function(module, signature, module.get_unique_name(function.__name__))
        apart.linkage = "internal"
        apart.attributes.add("noinline")
        passed = iter(apart.args)
        with writing_to(llvm.IRBuilder(apart.append_basic_block()), machine()):
            function(*(replace(x, value=next(passed)) if _is_value(x) else x for x in arguments))
            builder().ret_void()
        builder().call(apart, values)

    return cast(Function, call_apart)


def _is_value(argument: object) -> bool:
    return isinstance(argument, Lanes | Pointer)
