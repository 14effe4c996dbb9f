"""Turns functions of the kernel language into object code.

Importing this imports Numba. It serves one thread at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import binding

from graphjit.codegen import numba_bridge
from graphjit.codegen.host import new_target_machine
from graphjit.codegen.lanes import BUILTINS
from graphjit.codegen.source import define

_target_machine = cache(new_target_machine)


def _translate(source: str, name: str) -> str:
    function = define(source, name, {"njit": numba_bridge.njit, **BUILTINS})
    return numba_bridge.translate(function, packed=True)


def compile_kernel(source: str, name: str) -> bytes:
    return _assemble([_translate(source, name)])


def assembly_of(source: str, name: str) -> str:
    module = _optimised([_translate(source, name)])
    text: str = _target_machine().emit_assembly(module)
    return text


def compile_together(functions: Sequence[Any]) -> bytes:
    """One object that holds `@njit` functions which call each other."""
    return _assemble([numba_bridge.translate(function, packed=False) for function in functions])


def _assemble(texts: Sequence[str]) -> bytes:
    code: bytes = _target_machine().emit_object(_optimised(texts))
    return code


def _optimised(texts: Sequence[str]) -> binding.ModuleRef:
    machine, context = _target_machine(), binding.create_context()
    module, *others = (binding.parse_assembly(text, context) for text in texts)
    for other in others:
        module.link_in(other)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Kernels are vectorised as written, and a wider mask unrolls them.
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module
