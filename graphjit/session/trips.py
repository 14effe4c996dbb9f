"""Tells how many trips a loop will make, before it runs."""

from __future__ import annotations

from dataclasses import dataclass

from graphjit import ir
from graphjit.ops.context import Context
from graphjit.session.attempts import Attempt, Condition
from graphjit.session.bodies import Body


@dataclass
class TripCounter:
    """A count must follow from shapes, constants and single fed integers, or it is None.

    Only if it `insists` is the program specialised on such an integer.
    """

    body: Body
    ctx: Context
    attempt: Attempt
    insists: bool

    def extent(self, node: ir.Node | None) -> ir.Extent | None:
        if node is None:
            return None
        if self.ctx.known(node) is not None:
            return self.ctx.extent(node)
        attempt = self.attempt
        inputs = attempt.small_inputs([node]) if self.insists else None
        if inputs and all(x.size == 1 for x, value in attempt.inputs.items() if value in inputs):
            attempt.specialise(inputs)
        return None

    def until_false(self, first: Condition, later: Condition) -> ir.Extent | None:
        """For a test, before the loop and after a trip, of a counter against a fixed bound."""
        if not (isinstance(first, ir.Node) and isinstance(later, ir.Node)):
            return None
        function = first.params.get("function")
        if function not in ("less", "less_equal") or later.params.get("function") != function:
            return None
        for side, direction in enumerate((1, -1)):
            moved, fixed = later.inputs[side], later.inputs[1 - side]
            step = self._step(moved, first.inputs[side])
            if step is None or step * direction <= 0 or self.body.varies(fixed):
                continue
            low, high, bound = map(self.extent, (*first.inputs, fixed))
            if low is not None and high is not None and bound == (high, low)[side]:
                distance: ir.Extent = high - low + (function == "less_equal")
                return (distance + abs(step) - 1) // abs(step)
        return None

    def _step(self, moved: ir.Node, first: ir.Node) -> int | None:
        """What each trip adds, if `moved` is the next value of a counter that starts at `first`."""
        sign = {"add": 1, "subtract": -1}.get(moved.params.get("function", ""))
        if sign is None or moved.dtype.kind != "i":
            return None
        for counter, step in (moved.inputs, moved.inputs[::-sign]):
            if self.body.updates.get(counter) is moved and self.body.firsts[counter] is first:
                return None if self.ctx.known(step) is None else sign * self.ctx.integer(step)
        return None
