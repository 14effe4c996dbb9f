"""Rewrites the dtypes that kernels lack in terms of those that they have.

Inputs, state and outputs keep their positions and their bytes.
"""

from __future__ import annotations

from graphjit.ir import Program
from graphjit.ir.node import DType
from graphjit.passes.legalise.complex_numbers import AsPairs
from graphjit.passes.legalise.halves import AsBits


def legalise(program: Program) -> Program:
    dtypes = _dtypes_in(program)
    for representation in (AsPairs(), AsBits()):
        if any(map(representation.replaces, dtypes)):
            program = representation.rewrite(program)
    return program


def _dtypes_in(program: Program) -> set[DType]:
    nodes = [*program.inputs, *program.state, *program.nodes()]
    branches = (branch for node in nodes for branch in node.params.get("branches", ()))
    return {node.dtype for node in nodes}.union(*map(_dtypes_in, branches))
