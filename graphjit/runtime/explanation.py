"""What a program compiles to, for people to read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from textwrap import wrap

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.codegen.source import Source, print_kernel
from graphjit.ir.loops import Kernel
from graphjit.passes.plan import Plan, make_plan
from graphjit.passes.printer import show_plan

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
    """The simplified `ir`, the `plan` of loops and memory, and the `source`. Compiles nothing."""

    def __init__(self, plan: Plan, sources: Mapping[Kernel, Source]) -> None:
        self.ir, self.plan = ir.show(plan.program), show_plan(plan)
        self.kernels = [
            KernelSummary(
                number, sources[x].name, x.leader.shape, tuple(ops_of(x)), sources[x].text
            )
            for number, chain in enumerate(plan.chains)
            for x in chain.kernels
        ]

    @classmethod
    def on_cpu(cls, program: ir.Program) -> Explanation:
        plan = make_plan(program, host_machine())
        return cls(plan, {kernel: print_kernel(kernel, host_machine()) for kernel in plan.kernels})

    @property
    def source(self) -> str:
        return commented_sources((kernel.source, kernel.ops) for kernel in self.kernels)

    def __repr__(self) -> str:
        rows = [("chain", "kernel", "loops", "ops")]
        for kernel in self.kernels:
            ops = ", ".join(repr(name)[1:-1] for name in kernel.ops)
            rows.append((str(kernel.chain), kernel.name[:SHOWN_NAME], str(list(kernel.loops)), ops))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def ops_of(kernel: Kernel) -> list[str]:
    return list(dict.fromkeys(name for each in kernel.statements for name in each.origins if name))


def commented_sources(kernels: Iterable[tuple[str, Iterable[str]]]) -> str:
    """Each distinct source once, under a comment that lists the ops that it fuses."""
    fused: dict[str, dict[str, None]] = {}
    for source, ops in kernels:
        fused.setdefault(source, {}).update(dict.fromkeys(ops))
    return "\n\n".join(_comment(list(ops)) + text for text, ops in fused.items())


def _comment(ops: list[str]) -> str:
    # repr keeps a name that holds a line break from becoming code.
    lines = wrap(", ".join(map(repr, ops)) or "a copy", LINE_WIDTH - 2, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)
