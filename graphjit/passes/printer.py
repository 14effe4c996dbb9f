"""Prints a plan as text: its chains, kernels and statements, and where each buffer lives."""

from __future__ import annotations

from collections import Counter

import numpy as np

from graphjit.ir.loops import (
    Apply,
    Buffer,
    Exchange,
    Expression,
    Index,
    Inside,
    Kernel,
    Load,
    Scalar,
    Statement,
)
from graphjit.passes.plan import Plan
from graphjit.passes.schedule import Chain, Jump


def show_plan(plan: Plan) -> str:
    printer, lines = _Printer(), []
    labels = {task: n for n, task in enumerate(plan.tasks)}
    for task in plan.tasks:
        if isinstance(task, Chain):
            lines.append("chain:" if task.rows is None else f"chain over {task.rows} rows:")
            lines += [line for kernel in task.kernels for line in printer.kernel(kernel)]
        elif isinstance(task, Jump):
            condition = f" unless {printer.name(task.unless)}" if task.unless else ""
            lines.append(f"go to {labels[task.label]}{condition}")
        elif isinstance(task, Exchange):
            pieces = ", ".join(map(printer.name, task.pieces))
            lines.append(f"exchange {pieces}, as {printer.name(plan.memory.wholes[task])}")
        else:
            lines.append(f"{labels[task]}:")
    scratch = [slot for slots in plan.memory.scratch.values() for slot in slots]
    for place, slots in (("arena", plan.memory.arena), ("scratch", scratch)):
        lines += [f"{place}: {', '.join(map(printer.name, slot))}" for slot in slots]
    return "\n".join(lines)


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Buffer, str] = {}
        self._counts: Counter[str] = Counter()

    def name(self, buffer: Buffer) -> str:
        buffer = buffer.storage
        if buffer.role in ("input", "state", "output"):
            return f"{buffer.role}{buffer.position}"
        if buffer not in self._names:
            stem = "t" if buffer.role == "temporary" else buffer.role
            self._names[buffer] = f"{stem}{self._counts[stem]}"
            self._counts[stem] += 1
        return self._names[buffer]

    def kernel(self, kernel: Kernel) -> list[str]:
        leader = kernel.leader
        loops = ", ".join(f"i{axis} < {extent}" for axis, extent in enumerate(leader.shape))
        tile = f", in tiles of {leader.tile.height} by {leader.tile.width}" if leader.tile else ""
        heading = f"  kernel for {loops}{tile}:" if loops else "  kernel:"
        return [heading, *(f"    {self._statement(each)}" for each in kernel.statements)]

    def _statement(self, statement: Statement) -> str:
        value = self._expression(statement.value)
        if statement.fold:
            axes = ", ".join(f"i{axis}" for axis in statement.reduced)
            parts = "" if statement.parts is None else f" in {statement.parts} parts"
            value = f"{statement.fold} over {axes}{parts}: {value}"
        return f"{self._expression(statement.target)} = {value}"

    def _expression(self, expression: Expression) -> str:
        match expression:
            case Load(buffer, index, when):
                conditions = "".join(f" if {self._expression(inside)}" for inside in when)
                return f"{self.name(buffer)}[{self._index(index)}{conditions}]"
            case Apply(function, operands):
                return f"{function}({', '.join(map(self._expression, operands))})"
            case Scalar(bits, dtype):
                return str(np.frombuffer(bits, dtype)[0])
            case Inside(index, extent):
                return f"0 <= {self._index(index)} < {extent}"
        return self._index(expression.index)

    def _index(self, index: Index) -> str:
        terms = [(f"i{axis}", step) for axis, step in enumerate(index.steps) if step != 0]
        terms += [(self._expression(value), scale) for value, scale in index.lookups]
        parts = [
            name
            if scale == 1
            else f"{name} * ({scale})"
            if " " in str(scale)
            else f"{name} * {scale}"
            for name, scale in terms
        ]
        return " + ".join(parts if parts and index.offset == 0 else [*parts, str(index.offset)])
