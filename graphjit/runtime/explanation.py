"""What a program compiles to, for people to read."""

from __future__ import annotations

from dataclasses import dataclass
from textwrap import wrap

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.codegen.source import print_kernel
from graphjit.ir.loops import Kernel
from graphjit.passes.plan import make_plan

SHOWN_NAME = 16  # characters of a kernel's name in the table
LINE_WIDTH = 100


@dataclass(frozen=True)
class KernelSummary:
    chain: int  # kernels of one chain take each block of rows in turn
    name: str
    loops: ir.Shape
    ops: tuple[str, ...]  # the names of the graph ops that it fuses
    source: str


class Explanation:
    """`ir` is the simplified program and `source` its kernels. Making one compiles nothing."""

    def __init__(self, program: ir.Program) -> None:
        plan = make_plan(program, host_machine())
        self.ir = ir.show(plan.program)
        self.kernels: list[KernelSummary] = []
        for number, chain in enumerate(plan.chains):
            for kernel in chain.kernels:
                source = print_kernel(kernel, host_machine())
                ops = ops_of(kernel)
                self.kernels.append(
                    KernelSummary(number, source.name, kernel.leader.shape, tuple(ops), source.text)
                )

    @property
    def source(self) -> str:
        """Each distinct kernel once, under a comment that lists what it fuses."""
        fused: dict[str, dict[str, None]] = {}
        for kernel in self.kernels:
            fused.setdefault(kernel.source, {}).update(dict.fromkeys(kernel.ops))
        return "\n\n".join(_comment(list(ops)) + text for text, ops in fused.items())

    def __repr__(self) -> str:
        rows = [("chain", "kernel", "loops", "ops")]
        for kernel in self.kernels:
            ops = ", ".join(repr(name)[1:-1] for name in kernel.ops)
            rows.append((str(kernel.chain), kernel.name[:SHOWN_NAME], str(list(kernel.loops)), ops))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def ops_of(kernel: Kernel) -> list[str]:
    return list(dict.fromkeys(name for each in kernel.statements for name in each.origins if name))


def _comment(ops: list[str]) -> str:
    # repr keeps a name that holds a line break from becoming code.
    lines = wrap(", ".join(map(repr, ops)) or "a copy", LINE_WIDTH - 2, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)
