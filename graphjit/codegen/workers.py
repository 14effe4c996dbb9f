"""Compiles a large batch of kernels in several processes. Run as a module, it is one of them.

Numba's lock defeats threads, and `multiprocessing` would run the user's script again.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

KERNELS_FOR_A_PROCESS = 6  # they take about as long as a process does to start


def compile_kernels(texts: dict[str, str], cores: int) -> Iterator[tuple[str, bytes]]:
    """The object code for each name. Whatever a worker fails to deliver is compiled here."""
    names = sorted(texts)  # which deals out each kind of kernel evenly
    count = max(1, min(cores, len(names) // KERNELS_FOR_A_PROCESS))
    with contextlib.ExitStack() as cleanup:
        shares = [names[n::count] for n in range(count)]
        workers = [_start({name: texts[name] for name in share}, cleanup) for share in shares[1:]]
        from graphjit.codegen.compiler import compile_kernel

        for share, worker in zip(shares, [None, *workers], strict=True):
            delivered = _collect(worker) if worker else {}
            for name in share:
                yield name, delivered.get(name) or compile_kernel(texts[name], name)


def _start(texts: dict[str, str], cleanup: contextlib.ExitStack) -> subprocess.Popen[bytes] | None:
    if getattr(sys, "frozen", False) or "python" not in os.path.basename(sys.executable or ""):
        return None  # the executable is an application that embeds Python
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with contextlib.suppress(OSError), tempfile.TemporaryFile("w+") as job:
        json.dump(texts, job)
        job.seek(0)
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=job,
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
    from graphjit.codegen.compiler import compile_kernel

    codes = {name: compile_kernel(text, name).hex() for name, text in json.load(job).items()}
    reply.write(f"\n{json.dumps(codes)}")


if __name__ == "__main__":
    serve(sys.stdin, sys.stdout)
