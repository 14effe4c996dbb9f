"""Places a stage's collectives after all its checks.

A run that fails a check has then told the other processes nothing, so it can be repeated to find
the cause, and it cannot leave them with an update that it did not make itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphjit import ir
from graphjit.ir import primitives as prim


def checks_first(effects: Sequence[ir.Node]) -> tuple[ir.Node, ...]:
    return tuple(sorted(effects, key=_is_collective))


def checked_collective(effects: Sequence[ir.Node]) -> ir.Node | None:
    """The last collective whose results are checked. The stage has to end with it."""
    collectives = list(filter(_is_collective, effects))
    checks = (node for node in effects if collectives and not _is_collective(node))
    needed = set(ir.postorder(checks, lambda node: node.inputs))
    return next((node for node in reversed(collectives) if node in needed), None)


def _is_collective(node: ir.Node) -> bool:
    return node.primitive is prim.collective
