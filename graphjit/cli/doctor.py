"""`graphjit doctor`: what graphjit finds on this machine, and the remedy for what it lacks."""

from __future__ import annotations

import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Literal, NamedTuple

from graphjit.cli import import_api
from graphjit.cli.output import counted, show_bytes
from graphjit.runtime import disk_cache
from graphjit.runtime.threads import usable_threads
from graphjit.switches import is_on

PACKAGES = ("graphjit", "numpy", "numba", "llvmlite")
LOW_SPACE = 100_000_000
REINSTALL = "Install graphjit again with pip, which picks versions that work together."

Status = Literal["ok", "note", "warning", "error"]
Outcome = tuple[Status, str, str]


class Finding(NamedTuple):
    name: str
    status: Status
    value: str
    remedy: str


def examine() -> list[Finding]:
    checks: dict[str, Callable[[], Outcome]] = {
        "Python": lambda: ("ok", f"{platform.python_version()} on {platform.platform()}", ""),
        **{name: partial(_version, name) for name in PACKAGES},
        "compiler": _compiler,
        "vector width": _vectors,
        "threads": _threads,
        "GPU": _gpu,
        "cache folder": _cache_folder,
        "settings": _settings,
    }
    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding(name, *check()))
        except Exception as error:  # a broken installation can raise anything
            findings.append(Finding(name, "error", f"{type(error).__name__}: {error}", REINSTALL))
    return findings


def _version(package: str) -> Outcome:
    try:
        return "ok", metadata.version(package), ""
    except metadata.PackageNotFoundError:
        return "error", "not installed", REINSTALL


def _compiler() -> Outcome:
    """Compiles a kernel afresh, since a warm cache would hide a broken Numba."""
    from llvmlite import binding

    from graphjit.codegen.compiler import compile_kernel

    compile_kernel('@njit\ndef trial(lo, hi, x: "float32*"):\n    x[lo] = x[hi]\n', "trial")
    return "ok", f"works, with LLVM {'.'.join(map(str, binding.llvm_version_info))}", ""


def _vectors() -> Outcome:
    from graphjit.codegen.host import host_machine

    machine = host_machine()
    kind = (
        "NEON" if machine.is_arm else {64: "AVX-512", 32: "AVX2", 16: "SSE"}[machine.vector_bytes]
    )
    value = f"{8 * machine.vector_bytes} bits ({kind}, {machine.cpu})"
    if chosen := [name for name in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES") if name in os.environ]:
        return "warning", value, f"Unset {' and '.join(chosen)} to compile for this CPU."
    if kind == "SSE":
        return (
            "warning",
            value,
            "AVX2 is missing. In a virtual machine, pass the host's CPU through.",
        )
    return "ok", value, ""


def _threads() -> Outcome:
    usable, present = usable_threads(0), os.cpu_count() or 1
    value = f"{usable} of {counted(present, 'CPU')}"
    if usable < present:
        return "note", value, "To use more, widen the CPU affinity or the container's CPU quota."
    return "ok", value, ""


def _gpu() -> Outcome:
    import_api()
    from graphjit.gpu.discovery import count_gpus, count_present, open_gpu

    if count_gpus():
        return "ok", ", ".join(open_gpu(number).name for number in range(count_gpus())), ""
    match count_present():
        case None:
            return "note", "no NVIDIA driver for CUDA 13", "Every graph runs on the CPU."
        case 0:
            return "note", "a driver, but no device", "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        case count:
            found = f"{counted(count, 'NVIDIA device')}, not in use"
            return "warning", found, "In graphjit's folder, run `pip install '.[gpu]'`."


def _cache_folder() -> Outcome:
    folder = disk_cache.folder()
    elsewhere = "set GRAPHJIT_CACHE_DIR to another folder"
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = f"Every process will compile afresh. Make it a writable folder, or {elsewhere}."
        return "error", f"{folder} ({error.strerror})", remedy
    size = sum(entry.size for entry in disk_cache.entries())
    if (free := shutil.disk_usage(nearest).free) < LOW_SPACE:
        return "warning", f"{folder} ({show_bytes(free)} free)", f"Free some space, or {elsewhere}."
    return "ok", f"{folder} ({show_bytes(size)})", ""


def _settings() -> Outcome:
    slow = ("GRAPHJIT_INTERPRET", "GRAPHJIT_ALWAYS_COMPILE", "GRAPHJIT_CHECK_NUMERICS")
    if chosen := ", ".join(name for name in slow if is_on(name)):
        return "warning", chosen, f"For full speed, unset {chosen}."
    return "ok", "the defaults", ""
