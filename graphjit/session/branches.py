"""Moves the work of a branch into an `ir.cond`."""

from __future__ import annotations

from typing import Any

from graphjit import ir


def outline_branches(program: ir.Program, choices: Any, branches: Any) -> ir.Program:
    return program
