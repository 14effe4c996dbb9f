"""Describes the CPU that code is generated for. Numba's two variables can name another."""

from __future__ import annotations

import os
from functools import cache

from llvmlite import binding

from graphjit.ir.machine import Machine


@cache
def host_machine() -> Machine:
    cpu = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu == "generic" else binding.get_host_cpu_features().flatten()
    return Machine(binding.get_process_triple(), cpu, features)


def new_target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    host = host_machine()
    target = binding.Target.from_triple(host.triple)
    # As Numba sets it up: the loader may put an object's code and its constants far apart.
    relocation = "default" if host.is_arm else "static"
    return target.create_target_machine(host.cpu, host.features, opt=2, reloc=relocation, jit=True)
