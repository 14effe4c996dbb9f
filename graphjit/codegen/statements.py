"""Prints the statements inside a kernel's loops. Each kind of device prints its own loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from graphjit.codegen.nest import Nest
from graphjit.codegen.terms import INFIX, Lines, Parameters, Term, TermPrinter, cast
from graphjit.ir.functions import identity_of
from graphjit.ir.loops import Inside, Statement, operands_of
from graphjit.ir.machine import TRIPS_IN_A_CALL
from graphjit.ir.node import DType


class StatementPrinter:
    term_printer: type[TermPrinter] = TermPrinter

    def __init__(self, nest: Nest, parameters: Parameters) -> None:
        self.nest, self.kernel, self.leader = nest, nest.kernel, nest.kernel.leader
        self.lines, self.parameters = Lines(), parameters
        self.variables: dict[int, str] = {}
        self.cleared: list[Inside] = []  # what is known to hold in every lane

    @contextmanager
    def _repeating(self) -> Iterator[None]:
        """With its test at the bottom, LLVM keeps the loop's state in registers."""
        if self.kernel.repeats_while is None:
            yield
            return
        self.lines.add("trips = 0")
        self.lines.add("while True:")
        yield
        self.lines.add("trips += 1")
        done = f"is_false({self._printer([], None).term(self.kernel.repeats_while).text})"
        self.lines.add(f"if {done} | (trips == {TRIPS_IN_A_CALL}):")
        self.lines.add("break")

    def _body(self, printer: TermPrinter, totals: dict[Statement, Term]) -> None:
        for statement in self.kernel.body:
            if statement.fold:
                self._accumulate(printer, statement, totals[statement])
            else:
                self._assign(printer, statement, printer.term(statement.value))

    def _total_dtype(self, statement: Statement) -> DType:
        return statement.target.buffer.dtype

    def _is_multiple(self, axis: int, block: int) -> bool:
        extent = self.leader.shape[axis]
        return axis != self.leader.row and isinstance(extent, int) and extent % block == 0

    def _set_mask(self, axis: int, block: int, remaining: str) -> None:
        width, whole = self.nest.width, self._is_multiple(axis, block)
        mask = f"all_lanes({width})" if whole else f"first_lanes({remaining}, {width})"
        self.lines.add(f"live = {mask}")

    def _printer(self, statements: list[Statement], vector: int | None) -> TermPrinter:
        roots = [x for each in statements for x in (each.value, *operands_of(each.target))]
        printer = self.term_printer(self.lines, self.parameters, vector, self.nest.width, roots)
        printer.variables, printer.cleared = dict(self.variables), self.cleared
        return printer

    def _epilogue(self, printer: TermPrinter) -> None:
        for statement in self.kernel.epilogue:
            self._assign(printer, statement, printer.term(statement.value))

    def _assign(self, printer: TermPrinter, statement: Statement, value: Term) -> None:
        buffer = statement.target.buffer
        later = self.kernel.statements[self.kernel.statements.index(statement) + 1 :]
        if any(load.buffer is buffer for each in later for load in each.loads):
            value = printer.held[buffer] = (
                value if value.text.isidentifier() else self.lines.name(value)
            )
        if buffer not in self.kernel.unstored:
            printer.store(statement.target, value)

    def _start_total(self, statement: Statement) -> Term:
        return self.lines.name(self._identity(statement, self.nest.width), "total")

    def _identity(self, statement: Statement, width: int) -> Term:
        assert statement.fold
        dtype = self._total_dtype(statement)
        identity = identity_of(statement.fold, dtype)
        number = (identity.astype(np.int64) if dtype == np.uint64 else identity).item()
        start = cast(repr(number), dtype)
        return Term(f"splat({start}, {width})" if width > 1 else start, width > 1)

    def _accumulate(self, printer: TermPrinter, statement: Statement, total: Term) -> None:
        dtype = self._total_dtype(statement)
        widens = dtype != statement.target.buffer.dtype
        if statement.fold == "add" and not widens and (factors := printer.product(statement.value)):
            text = f"fma({factors[0].text}, {factors[1].text}, {total.text})"
        else:
            value = printer.term(statement.value)
            value = Term(cast(value.text, dtype), value.varies) if widens else value
            text = folded(statement.fold, total, value)
        vector = self.nest.vector
        if (
            vector is not None
            and vector in self.leader.reduced
            and not self._is_multiple(vector, self.nest.width)
        ):
            text = f"select(live, {text}, {total.text})"
        self.lines.add(f"{total.text} = {text}")


def folded(function: str | None, total: Term, value: Term) -> str:
    sign = INFIX.get(function or "")
    if sign:
        return f"{total.text} {sign} {value.tight}"
    return f"running_{function}({total.text}, {value.text})"
