"""The source of a kernel, and of the two that carry data in and out of every step."""

from __future__ import annotations

from dataclasses import replace

from graphjit.codegen.nest import join_axes
from graphjit.codegen.source import Source, source_of
from graphjit.gpu.kernels.loops import LoopPrinter
from graphjit.gpu.kernels.printer import Grid
from graphjit.gpu.kernels.tiles import TilePrinter
from graphjit.gpu.machine import Gpu
from graphjit.ir.loops import Kernel

REPORTED, FAILED, FLAG_IS_TRUE = 1, 2, 4  # the bits of a report

_COPY = """(source: "int32*", target: "int32*", words):
    await_inputs()
    word = (cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x) * 4
    if word < words:
        store(target, word, load(source, word, all_lanes(4)), all_lanes(4))
"""
_REPORT = f"""(source: "int32*", target: "int32*", words, status: "int64*", flag: "bool*", mailbox: "int64*"):
    await_inputs()
    news = {REPORTED} + {FAILED} * status[0] + {FLAG_IS_TRUE} * int64(flag[0])
    if words > 0:
        for word in range(cuda.threadIdx.x * 4, words, cuda.blockDim.x * 4):
            store(target, word, load(source, word, all_lanes(4)), all_lanes(4))
            cuda.threadfence_system()
        cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        mailbox[0] = news
"""  # noqa: E501


def print_kernel(kernel: Kernel, gpu: Gpu, checked: bool) -> tuple[Source, Grid]:
    joined = replace(join_axes(kernel)[0], repeats_while=kernel.repeats_while)
    printer = (TilePrinter if kernel.leader.tile else LoopPrinter)(joined, gpu, checked)
    return source_of(printer, "@cuda.jit", [], gpu.toolchain), printer.grid


def copy_kernel(gpu: Gpu) -> Source:
    """For a few kilobytes, it reads the host's memory sooner than the copy engine starts."""
    return _fixed("copy", _COPY, gpu)


def report_kernel(gpu: Gpu) -> Source:
    """Copies small results to the host, and then tells it how the step stands."""
    return _fixed("report", _REPORT, gpu)


def _fixed(kind: str, rest: str, gpu: Gpu) -> Source:
    name = f"{kind}_{gpu.toolchain}"
    return Source(name, f"@cuda.jit\ndef {name}{rest}", [])
