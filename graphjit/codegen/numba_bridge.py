"""Compiles the kernel language with Numba, for the CPU.

Kernels are `@njit` functions with a pipeline of our own. It knows loops and our builtins, but not
NumPy or the containers, whose registries take a second to load. It stops at LLVM IR.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
from llvmlite import ir as llvm
from numba.core import compiler, cpu, funcdesc, lowering, types, typing, untyped_passes
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.datamodel import models, register_default
from numba.core.dispatcher import Dispatcher
from numba.core.typed_passes import NopythonTypeInference
from numba.cpython import builtins, iterators, numbers, rangeobj  # noqa: F401

from graphjit.codegen import arithmetic, memory, system, tile, vector_math  # noqa: F401
from graphjit.codegen.host import host_machine
from graphjit.codegen.lanes import (
    BOOL,
    BUILTINS,
    INT64,
    llvm_type,
)
from graphjit.codegen.numba_types import (
    OPERATORS,
    Builtin,
    LanesType,
    Model,
    PointerType,
    parameter_types,
)


class BuiltinType(types.Callable, types.Opaque):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.builtin = Builtin(function, host_machine())
        super().__init__(f"{function.__name__}@{id(function)}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return self.builtin.signature(args)

    def get_call_signatures(self) -> Any:
        return list(self.builtin.signatures.values()), True

    def get_impl_key(self, sig: Any) -> Any:
        return self


register_default(LanesType)(Model)
register_default(PointerType)(Model)
register_default(BuiltinType)(models.OpaqueModel)


@cache
def _builtin_type(value: Any) -> BuiltinType | None:
    if isinstance(value, Dispatcher):  # compiled apart, and linked by name
        return BuiltinType(system.c_function(value.__name__))
    if value in OPERATORS:
        return BuiltinType(OPERATORS[value])
    return BuiltinType(value) if any(value is each for each in BUILTINS.values()) else None


class KernelTyping(typing.BaseContext):
    def load_additional_registries(self) -> None:
        pass

    def resolve_value_type(self, value: Any) -> Any:
        return (callable(value) and _builtin_type(value)) or super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        kind = function if isinstance(function, types.Type) else _builtin_type(function)
        if isinstance(kind, BuiltinType):
            return kind.get_call_type(self, args, kws)
        return super().resolve_function_type(function, args, kws)


class KernelTarget(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        pass

    def post_lowering(self, module: Any, library: Any) -> None:
        pass

    @cache  # noqa: B019
    def get_abi_sizeof(self, kind: llvm.Type) -> Any:
        """Numba asks for each variable, and LLVM parses a whole module to answer."""
        return super().get_abi_sizeof(kind)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if not isinstance(function, BuiltinType):
            return super().get_function(function, signature, _firstcall)

        def write(code: llvm.IRBuilder, values: Sequence[Any], loc: Any = None) -> Any:
            return function.builtin.lower(self, code, signature, values)

        return write


@cache
def _target() -> KernelTarget:
    target = KernelTarget(KernelTyping())
    target.refresh()
    return target


class Library:
    """Stands in for Numba's code library, which would optimise and load the module at once."""

    def create_ir_module(self, name: str) -> llvm.Module:
        return llvm.Module(name)

    def add_ir_module(self, module: llvm.Module) -> None:
        self.module = module


class KernelLowering(lowering.Lower):
    def emit_environment_object(self) -> None:
        pass


@register_pass(mutates_CFG=False, analysis_only=False)
class LowerToModule(LoweringPass):
    _name = "graphjit_lower_to_module"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            state.func_ir,
            state.typemap,
            state.return_type,
            state.calltypes,
            mangler=None,
            inline=True,
            noalias=True,
            abi_tags=[],
        )
        library = Library()
        with state.targetctx.push_code_library(library):
            KernelLowering(state.targetctx, library, description, state.func_ir).lower()
        state.cr = compiler.compile_result(
            signature=typing.signature(state.return_type, *state.args),
            objectmode=False,
            library=library,
            fndesc=description,
        )
        return True


class KernelPipeline(compiler.CompilerBase):
    def __init__(self, typing_context: Any, target_context: Any, *rest: Any) -> None:
        super().__init__(_target().typing_context, _target(), *rest)

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("graphjit")
        passes.add_pass(untyped_passes.TranslateByteCode, "read bytecode")
        passes.add_pass(untyped_passes.FixupArgs, "fix up arguments")
        passes.add_pass(untyped_passes.IRProcessing, "process IR")
        passes.add_pass(NopythonTypeInference, "infer types")
        passes.add_pass(LowerToModule, "lower")
        passes.finalize()
        return [passes]


njit: Callable[[Callable[..., Any]], Any] = numba.njit(
    pipeline_class=KernelPipeline, error_model="numpy", _nrt=False
)


def translate(function: Any, packed: bool) -> str:
    """LLVM IR that exports the `@njit` function, under its own name, as a C function of words.

    The bits of a number fill the low end of its word. If `packed`, the C function takes the
    address of an array of the words.
    """
    kinds = parameter_types(function.py_func)
    compiled = function._compiler.compile(kinds, None)
    module, word = compiled.library.module, llvm_type(INT64)
    inner = module.get_global(compiled.fndesc.mangled_name)
    inner.linkage = "internal"

    signature = llvm.FunctionType(word, [word.as_pointer()] if packed else [word] * len(kinds))
    outer = llvm.Function(module, signature, function.__name__)
    outer.attributes.add("nounwind")
    code = llvm.IRBuilder(outer.append_basic_block())
    words = list(outer.args)
    if packed:
        words = [code.load(code.gep(outer.args[0], [word(n)])) for n in range(len(kinds))]
    values = [_from_word(code, x, kind) for x, kind in zip(words, kinds, strict=True)]
    returned = compiled.signature.return_type
    _, result = _target().call_conv.call_function(code, inner, returned, kinds, values)
    code.ret(word(0) if returned == types.none else result)
    return str(module)


def _from_word(code: llvm.IRBuilder, word: llvm.Value, kind: Any) -> llvm.Value:
    wanted = _target().get_value_type(kind)
    if isinstance(kind, PointerType):
        return code.inttoptr(word, wanted)
    if isinstance(kind, LanesType):
        bits = 1 if kind.element == BOOL else 8 * kind.element.itemsize
        return code.bitcast(code.trunc(word, llvm.IntType(bits)), wanted)
    return word
