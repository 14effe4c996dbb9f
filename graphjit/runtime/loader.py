"""Brings machine code into this process: from memory, from disk, or failing both from Numba."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding

from graphjit.codegen.host import host_machine, new_target_machine
from graphjit.runtime import disk_cache
from graphjit.runtime.threads import usable_threads

PACKAGE = Path(__file__).parent.parent
# Machine code depends on these as much as on a kernel's own text.
TOOLCHAIN_SOURCES = ("codegen/**/*.py", "ir/*.py", "*/native/*.py", "runtime/layout.py")

functions: dict[str, int] = {}  # the address of each that is in memory
_lock = threading.RLock()
# A child must not inherit a half-made compile, or the lock of a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def load_from_disk(names: Iterable[str]) -> int:
    """Tells how many of these functions were not in memory, but were on disk."""
    with _lock:
        return sum(name not in functions and _load_from_disk(name) for name in names)


def compile_missing(texts: Mapping[str, str]) -> int:
    """Compiles those of these kernels that are not in memory, and tells how many they were."""
    with _lock:
        if missing := {name: text for name, text in texts.items() if name not in functions}:
            from graphjit.codegen.workers import compile_kernels

            for name, code in compile_kernels(missing, usable_threads(0)):
                _store_and_link(name, code)
    return len(missing)


def load_entry() -> int:
    """The address of the C function behind every step."""

    def compile_it() -> bytes:
        from graphjit.codegen import compiler
        from graphjit.runtime.native import entry, runner

        return compiler.compile_together([*entry.FUNCTIONS, *runner.FUNCTIONS])

    return _load("call_step", compile_it)


def load_extra(name: str, module: str, package: str = "runtime") -> int:
    """The address of a function in a module of a package's `native` that few programs need.

    It is compiled with the module's FUNCTIONS, or if there are none, by itself.
    """

    def compile_it() -> bytes:
        from graphjit.codegen import compiler

        source = importlib.import_module(f"graphjit.{package}.native.{module}")
        return compiler.compile_together(getattr(source, "FUNCTIONS", [getattr(source, name)]))

    return _load(name, compile_it)


def key_of(name: str) -> str:
    """What the disk cache calls the thing of this name, as this toolchain makes it."""
    return hashlib.sha256(_toolchain() + name.encode()).hexdigest()[:40]


def numba_version(package: str = "numba") -> str:
    """From the name of its metadata: `importlib.metadata` would double the time of a warm start."""
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    found = Path(spec.origin).parent.parent.glob(f"{package}-*-info")
    return next((path.stem.split("-")[1] for path in found), "unknown")


def _load(name: str, compile_it: Callable[[], bytes]) -> int:
    with _lock:
        if name not in functions and not _load_from_disk(name):
            _store_and_link(name, compile_it())
    return functions[name]


def _load_from_disk(name: str) -> bool:
    code = disk_cache.read(key_of(name))
    if code is not None:
        _link(name, code)
    return code is not None


def _store_and_link(name: str, code: bytes) -> None:
    disk_cache.write(key_of(name), code)
    _link(name, code)


def _link(name: str, code: bytes) -> None:
    _engine().add_object_file(binding.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    functions[name] = _engine().get_function_address(name)


@cache
def _engine() -> binding.ExecutionEngine:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), new_target_machine())


@cache
def _toolchain() -> bytes:
    """A digest of all that turns source into machine code. It does not import Numba."""
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    versions = llvmlite.__version__, Path(numba.origin).with_name("_version.py").read_bytes()
    facts = repr((host_machine(), versions, object.__basicsize__)).encode()
    return hashlib.sha256(facts + digest_of_sources(TOOLCHAIN_SOURCES)).digest()


def digest_of_sources(patterns: Iterable[str]) -> bytes:
    files = (path for pattern in patterns for path in sorted(PACKAGE.glob(pattern)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()
