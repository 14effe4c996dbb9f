"""A real GPU, through CUDA's driver."""

from __future__ import annotations

import ctypes
import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from graphjit.codegen.source import Source
from graphjit.codegen.workers import compile_kernels
from graphjit.errors import InternalError
from graphjit.gpu.device import Command, Copy, Launch, Memory, Ordered, aligned
from graphjit.gpu.machine import Gpu
from graphjit.ir import Array
from graphjit.runtime import disk_cache
from graphjit.runtime.loader import digest_of_sources, key_of, numba_version
from graphjit.runtime.threads import usable_threads

SUCCESS, NOT_READY = cu.CUresult.CUDA_SUCCESS, cu.CUresult.CUDA_ERROR_NOT_READY
NON_BLOCKING = PORTABLE = SET_DEPENDENCIES = 1  # the flags of three calls


class CudaGpu:
    def __init__(self, number: int) -> None:
        self.number, handle = number, _checked(cu.cuDeviceGet(number))

        def attribute(name: str) -> int:
            which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(cu.cuDeviceGetAttribute(which, handle)))

        capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.gpu = Gpu(
            capability, attribute("MULTIPROCESSOR_COUNT"), toolchain=_toolchain(capability)
        )
        self.name: str = _checked(cu.cuDeviceGetName(128, handle)).split(b"\0")[0].decode()
        self.memory_bytes: int = _checked(cu.cuDeviceTotalMem(handle))
        self._context, self._process = _checked(cu.cuDevicePrimaryCtxRetain(handle)), os.getpid()
        self._enter()
        self._stream, self._recorder = (_checked(cu.cuStreamCreate(NON_BLOCKING)) for _ in range(2))
        self._functions: dict[str, Any] = {}
        self._lock = threading.RLock()  # over the kernels and the recorder

    def _enter(self) -> None:
        _checked(cu.cuCtxSetCurrent(self._context))

    def load(self, sources: Iterable[Source]) -> tuple[int, int]:
        with self._lock:
            texts = {each.name: each.text for each in sources if each.name not in self._functions}
            codes = {name: code for name in texts if (code := disk_cache.read(key_of(name)))}
            missing = {name: text for name, text in texts.items() if name not in codes}
            if missing:
                options = "graphjit.gpu.compiler", self.gpu.capability, self.gpu.threads
                for name, code in compile_kernels(missing, usable_threads(0), *options):
                    disk_cache.write(key_of(name), codes.setdefault(name, code))
            self._enter()
            for name, code in codes.items():
                module = _checked(cu.cuModuleLoadData(code))
                self._functions[name] = _checked(cu.cuModuleGetFunction(module, name.encode()))
        return len(missing), len(texts) - len(missing)

    def allocate(self, size: int) -> Memory:
        self._enter()
        result, pointer = cu.cuMemAlloc(aligned(max(size, 1)))
        if result == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            free = cu.cuMemGetInfo()[1]
            raise MemoryError(
                f"GPU {self.number} was asked for {size:,} bytes, and has {free:,} free"
            )
        memory = Memory(int(_checked((result, pointer))), size)
        self._release_with(memory, cu.cuMemFree, pointer)
        return memory

    def allocate_pinned(self, size: int) -> Array:
        self._enter()
        result, address = cu.cuMemHostAlloc(size, PORTABLE)
        if result == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(f"the host cannot pin {size:,} bytes for GPU {self.number}")
        block = (ctypes.c_uint8 * size).from_address(_checked((result, address)))
        self._release_with(block, cu.cuMemFreeHost, address)
        return np.frombuffer(memoryview(block), np.uint8)

    def _release_with(self, owner: object, release: Callable[[Any], object], handle: Any) -> None:
        def when_idle() -> None:
            if os.getpid() == self._process:
                # The collector may have interrupted a call that is using another device.
                cu.cuCtxPushCurrent(self._context)
                cu.cuStreamSynchronize(self._stream)
                release(handle)
                cu.cuCtxPopCurrent()

        weakref.finalize(owner, when_idle).atexit = False

    def copy(self, target: int, source: int, size: int) -> None:
        self._enter()
        self._issue(Copy(target, source, size), self._stream)
        self.wait()

    def record(self, commands: Ordered) -> Callable[[], None]:
        """Captures a CUDA graph whose edges are just those that the commands need."""
        stream, ends = self._recorder, list[Any]()
        with self._lock:
            self._enter()
            _checked(
                cu.cuStreamBeginCapture(
                    stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
                )
            )
            try:
                for command, earlier in commands:
                    nodes = [node for position in earlier for node in ends[position]]
                    _checked(
                        cu.cuStreamUpdateCaptureDependencies(
                            stream, nodes, None, len(nodes), SET_DEPENDENCIES
                        )
                    )
                    early = all(isinstance(commands[position][0], Launch) for position in earlier)
                    self._issue(command, stream, early and bool(nodes) and self.gpu.starts_early)
                    result, _, _, _, last_nodes, *_ = cu.cuStreamGetCaptureInfo(stream)
                    ends.append(_checked((result, last_nodes)))
            finally:
                captured = cu.cuStreamEndCapture(stream)
            graph = _checked(captured)
            instantiated = cu.cuGraphInstantiate(graph, 0)
            cu.cuGraphDestroy(graph)
        executable, context, stream = _checked(instantiated), self._context, self._stream

        def replay() -> None:
            cu.cuCtxSetCurrent(context)
            if (outcome := cu.cuGraphLaunch(executable, stream))[0]:
                _checked(outcome)

        self._release_with(replay, cu.cuGraphExecDestroy, executable)
        return replay

    def _issue(self, command: Command, stream: Any, starts_early: bool = False) -> None:
        if isinstance(command, Launch):
            config = cu.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = command.blocks, command.parts, 1
            config.blockDimX, config.blockDimY, config.blockDimZ = self.gpu.threads, 1, 1
            config.hStream = stream
            if starts_early:
                config.attrs, config.numAttrs = [_early_start()], 1
            # A parameter that is narrower than a word takes its low end.
            words = np.array(command.words, np.int64)
            places = words.ctypes.data + 8 * np.arange(len(words) + 1)
            function = self._functions[command.kernel]
            _checked(cu.cuLaunchKernelEx(config, function, places.ctypes.data, 0))
        elif isinstance(command, Copy):
            _checked(cu.cuMemcpyAsync(command.target, command.source, command.size, stream))
        else:
            command(int(stream))

    def time(self, command: Command) -> float:
        self._enter()
        start, stop = (_checked(cu.cuEventCreate(0)) for _ in range(2))
        cu.cuEventRecord(start, self._stream)
        self._issue(command, self._stream)
        cu.cuEventRecord(stop, self._stream)
        self.wait()
        milliseconds: float = _checked(cu.cuEventElapsedTime(start, stop))
        cu.cuEventDestroy(start), cu.cuEventDestroy(stop)
        return milliseconds / 1000

    def is_idle(self) -> bool:
        outcome = cu.cuStreamQuery(self._stream)
        return outcome[0] != NOT_READY and _checked(outcome) is None

    def wait(self) -> None:
        self._enter()
        _checked(cu.cuStreamSynchronize(self._stream))


def _checked(outcome: tuple[Any, ...]) -> Any:
    """The value of a call, if it has one."""
    result, *values = outcome
    if result == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU has no room for CUDA's own use")
    if result != SUCCESS:
        forked = result == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED
        hint = ". A process that has used a GPU cannot share it with a fork" if forked else ""
        raise InternalError(None, None, f"CUDA failed with {result.name}{hint}")
    return values[0] if values else None


def _early_start() -> Any:
    attribute = cu.CUlaunchAttribute()
    attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    return attribute


def _toolchain(capability: tuple[int, int]) -> str:
    sources = digest_of_sources(["gpu/builtins.py", "gpu/compiler.py", "gpu/kernels/source.py"])
    facts = repr((capability, numba_version("numba_cuda"), sources))
    return hashlib.sha256(facts.encode()).hexdigest()[:24]
