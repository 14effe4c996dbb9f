"""Turns `@cuda.jit` source into a GPU's machine code. Importing this imports numba-cuda."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from cuda.bindings import nvjitlink
from numba import cuda
from numba.cuda import cudadecl, cudaimpl, types
from numba.cuda.compiler import _compile_pyfunc_with_fixup
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.extending import register_model
from numba.cuda.typing.templates import AbstractTemplate

from graphjit.codegen.lanes import Lanes
from graphjit.codegen.numba_types import (
    OPERATORS,
    Builtin,
    LanesType,
    Model,
    PointerType,
    parameter_types,
)
from graphjit.codegen.source import define
from graphjit.gpu.builtins import GPU_BUILTINS, multiply
from graphjit.gpu.machine import Gpu
from graphjit.ir.machine import Machine

OURS = (LanesType, PointerType)
TARGET = Machine("nvptx64-nvidia-cuda", "", "")


def compile_kernel(source: str, name: str, capability: Sequence[int], threads: int) -> bytes:
    """A cubin. The driver could not take PTX from a toolkit newer than itself."""
    major, minor = capability
    ptx = ptx_of(source, name, Gpu((major, minor), 0, threads)).encode()
    linker = nvjitlink.create(1, [f"-arch=sm_{major}{minor}"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), name)
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)


def ptx_of(source: str, name: str, gpu: Gpu) -> str:
    function = define(source, name, {"cuda": cuda, **_language()}).py_func
    # Kernels flush denormals, as TensorFlow's do. `cuda.compile_ptx` offers that only with
    # `fastmath`, which also makes division and square roots inexact.
    with global_compiler_lock:
        library, _ = _compile_pyfunc_with_fixup(
            function,
            parameter_types(function),
            device=False,
            abi="numba",
            cc=gpu.capability,
            launch_bounds=gpu.threads,
        )
        # A copy, since the old dict is part of the keys of numba-cuda's caches.
        library._nvvm_options = library._nvvm_options | {"ftz": True}
        ptx: str = library.get_asm_str(gpu.capability)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    if not gpu.starts_early:
        ptx = re.sub(r"griddepcontrol\.\w+;", "", ptx)
    return ptx.replace(mangled, name)


def _truth(x: Lanes) -> Lanes:
    return replace(x, weak=True)


@cache
def _language() -> dict[str, Any]:
    """Tells numba-cuda of our types and builtins. Gives the builtins by name."""
    for kind in OURS:
        register_model(kind)(Model)
    meanings: dict[Any, Any] = OPERATORS | {
        operator.mul: multiply,
        operator.imul: multiply,
        bool: _truth,
    }
    for key, meaning in meanings.items():
        _declare(key, meaning, is_operator=True)
    for function in set(GPU_BUILTINS.values()):
        _declare(function, function, is_operator=False)
    return GPU_BUILTINS


def _declare(key: Any, function: Callable[..., Any], is_operator: bool) -> None:
    builtin = Builtin(function, TARGET)

    def generic(self: Any, args: Any, kws: Any) -> Any:
        if is_operator and not any(isinstance(x, OURS) for x in args):
            return None
        return builtin.signature(args)

    members = {"key": staticmethod(key), "generic": generic, "prefer_literal": True}
    template = type("Template", (AbstractTemplate,), members)
    cudadecl.registry.register_global(key, types.Function(template))
    if is_operator:
        cudadecl.registry.register(template)
    rest = types.VarArg(types.Any)
    forms = [(kind, rest) for kind in OURS] + [
        (types.Integer, LanesType),
        (types.Float, LanesType),
        (types.Boolean, LanesType),
    ]
    for form in forms if is_operator else [(rest,)]:
        cudaimpl.registry.lower(key, *form)(builtin.lower)
