"""Compiles a large batch of kernels in several processes. Run as a module, it is one of them.

Numba's lock defeats threads, and `multiprocessing` would run the user's script again.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from typing import IO, Any

KERNELS_FOR_A_PROCESS = 6  # fewer do not repay its start
HEAD_START = 24  # kernels: they take about as long as a process does to import the compiler


def compile_kernels(
    texts: dict[str, str], cores: int, compiler: str = "graphjit.codegen.compiler", *options: Any
) -> Iterator[tuple[str, bytes]]:
    """The code for each name, from the `compile_kernel(text, name, *options)` of a module.

    Whatever a worker fails to deliver is compiled here.
    """
    names = sorted(texts)  # which deals out each kind of kernel evenly
    dealt = names[:-HEAD_START] if compiler in sys.modules else names
    count = max(1, min(cores, len(dealt) // KERNELS_FOR_A_PROCESS))
    shares = [dealt[n::count] for n in range(count)]
    shares[0] += names[len(dealt) :]
    with contextlib.ExitStack() as cleanup:
        jobs = ((compiler, options, {name: texts[name] for name in share}) for share in shares[1:])
        workers = [_start(job, cleanup) for job in jobs]
        compile_kernel = import_module(compiler).compile_kernel
        for share, worker in zip(shares, [None, *workers], strict=True):
            delivered = _collect(worker) if worker else {}
            for name in share:
                yield name, delivered.get(name) or compile_kernel(texts[name], name, *options)


def _start(job: object, cleanup: contextlib.ExitStack) -> subprocess.Popen[bytes] | None:
    if getattr(sys, "frozen", False) or "python" not in os.path.basename(sys.executable or ""):
        return None  # the executable is an application that embeds Python
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with contextlib.suppress(OSError), tempfile.TemporaryFile("w+") as file:
        json.dump(job, file)
        file.seek(0)
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        cleanup.enter_context(worker)
        cleanup.callback(worker.kill)
        return worker
    return None


def _collect(worker: subprocess.Popen[bytes]) -> dict[str, bytes]:
    output, _ = worker.communicate()
    with contextlib.suppress(ValueError):
        reply = json.loads(output.rpartition(b"\n")[2])  # a start-up hook may have printed first
        return {name: bytes.fromhex(code) for name, code in reply.items()}
    return {}


def serve(job: IO[str], reply: IO[str]) -> None:
    compiler, options, texts = json.load(job)
    compile_kernel = import_module(compiler).compile_kernel
    codes = {name: compile_kernel(text, name, *options).hex() for name, text in texts.items()}
    reply.write(f"\n{json.dumps(codes)}")


if __name__ == "__main__":
    gc.set_threshold(200_000)  # at its usual pace, the collector keeps walking all of Numba
    serve(sys.stdin, sys.stdout)
