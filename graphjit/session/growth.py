"""Warns when a program builds ops inside its training loop."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence

from graphjit.graph.graph import Graph
from graphjit.graph.tensor import Operation, Tensor

REPEATS = 10  # of one line, each time between two runs


class GrowthWatch:
    """It looks only at new plans and when the session closes, so that runs pay nothing."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._ops_seen, self._runs_seen = graph, graph.version, 0
        self._repeats: Counter[Hashable] = Counter()
        self._has_warned = False

    def planning(self, fetches: Sequence[Tensor | Operation], runs: int) -> None:
        ops = (x.op if isinstance(x, Tensor) else x for x in fetches)
        new = {_source(op): op for op in ops if op.number >= self._ops_seen}
        self._ops_seen, self._runs_seen = self._graph.version, runs
        for source, op in new.items():
            self._repeats[source] += 1
            if self._repeats[source] == REPEATS:
                self._warn(op, "Each such run is planned, and may be compiled, afresh")

    def closing(self, runs: int) -> None:
        """Finds the ops that were built in the loop but never fetched."""
        runs -= self._runs_seen
        if min(runs, self._graph.version - self._ops_seen) >= REPEATS:
            ops = self._graph.get_operations()[self._ops_seen :]
            source, count = Counter(map(_source, ops)).most_common(1)[0]
            if count >= runs:
                self._warn(next(op for op in ops if _source(op) == source), "They are never freed")

    def _warn(self, op: Operation, cost: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = (
                f"The graph keeps growing between runs: this line adds new ops, such as "
                f"{op.type} {op.name!r}, every time. {cost}. Build them once, before the loop, and "
                "feed what changes; `sess.graph.finalize()` turns any new op into an error."
            )
            warnings.warn_explicit(message, RuntimeWarning, op.file, op.line)


def _source(op: Operation) -> Hashable:
    """A loop that assigns to each variable once, to load weights, does not repeat itself."""
    return op.file, op.line, *(op.inputs[index].name for index in op.definition.references)
