"""The report of `graphjit run --profile`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from graphjit.cli import output
from graphjit.cli.cache import SHOWN_NAME
from graphjit.cli.output import counted, show_seconds, some

if TYPE_CHECKING:
    from graphjit.runtime.profile import KernelTimes

SHOWN_KERNELS = 20


@contextmanager
def profiling(prints: bool, json_file: Path | None) -> Iterator[None]:
    if not prints and json_file is None:
        yield
        return
    from graphjit.runtime.compiled import OnDevice
    from graphjit.runtime.profile import Profile

    profile, process = Profile(), os.getpid()
    OnDevice.profile = profile
    yield
    if os.getpid() != process:  # a child that the script has forked
        return
    seconds, kernels = profile.seconds, profile.finish()
    total = sum(kernel.seconds for kernel in kernels)
    if json_file:
        rows = [_as_json(kernel, total) for kernel in kernels]
        output.write_file(json_file, json.dumps(rows, indent=2))
    if prints:
        print()
        output.say(
            f"{show_seconds(seconds)} in all: {show_seconds(profile.compile_seconds)} to compile "
            f"or load, and {show_seconds(total)} of core time in {counted(len(kernels), 'kernel')}."
        )
        if kernels:
            _print_table(kernels, total)


def _print_table(kernels: Sequence[KernelTimes], total: float) -> None:
    rows = [
        (
            f"{kernel.seconds / (total or 1):.1%}",
            show_seconds(kernel.seconds),
            f"{kernel.runs:,}",
            _speed(kernel),
            kernel.name[:SHOWN_NAME],
            some(kernel.places, 3),
        )
        for kernel in kernels[:SHOWN_KERNELS]
    ]
    if others := kernels[SHOWN_KERNELS:]:
        rest = sum(kernel.seconds for kernel in others)
        share = f"{rest / (total or 1):.1%}"
        rows.append((share, show_seconds(rest), "", "", counted(len(others), "other"), ""))
    numbers = ("share", "time", "runs", "speed a core")
    print()
    output.print_table((*numbers, "kernel", "lines"), rows, numbers)


def _speed(kernel: KernelTimes) -> str:
    """In the unit that limits it: arithmetic for a product, and memory for the rest."""
    if kernel.name.startswith("contract") and kernel.flops:
        return f"{_billions(kernel.flops, kernel):.1f} GFLOP/s"
    return f"{_billions(kernel.bytes, kernel):.1f} GB/s" if kernel.bytes else ""


def _billions(amount: int, kernel: KernelTimes) -> float:
    return amount / kernel.seconds / 1e9 if kernel.seconds else 0


def _as_json(kernel: KernelTimes, total: float) -> dict[str, object]:
    return {
        "kernel": kernel.name,
        "share": kernel.seconds / (total or 1),
        "seconds": kernel.seconds,
        "runs": kernel.runs,
        "threads": kernel.threads,
        "flops": kernel.flops,
        "bytes": kernel.bytes,
        "gflops_per_second": _billions(kernel.flops, kernel),
        "gigabytes_per_second": _billions(kernel.bytes, kernel),
        "lines": kernel.places,
        "ops": list(kernel.ops),
    }
