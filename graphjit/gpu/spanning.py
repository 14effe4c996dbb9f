"""A program that spans devices. Its parts run in turn, and the residence moves their state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphjit import ir
from graphjit.passes.partition import Partition
from graphjit.runtime.arrays import allocate
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.compiled import Compiled, OnDevice
from graphjit.runtime.replay import CheckFailed
from graphjit.runtime.resources import Resources
from graphjit.runtime.staging import giving_results, taking_feeds


class Spanning(Compiled):
    def __init__(
        self,
        program: ir.Program,
        cut: Partition,
        compile_for: Callable[[ir.Program, int], OnDevice],
    ) -> None:
        self.program, self._outputs = program, cut.outputs
        self._parts = [compile_for(part, device) for device, part in cut.parts]

    @property
    def parts(self) -> Sequence[OnDevice]:
        return self._parts

    def bind(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool = True,
    ) -> Step:
        arrays, residence = dict(zip(self.program.state, state, strict=True)), shared.residence
        assert residence

        def held(nodes: Sequence[ir.Node]) -> list[ir.Array]:
            for node in nodes:
                if node not in arrays:
                    arrays[node] = allocate(ir.resolve(node.shape, sizes), node.dtype)
            return [arrays[node] for node in nodes]

        inputs, outputs = held(self.program.inputs), held(self._outputs)
        take_feeds = taking_feeds(signature, inputs, shared)
        give_results = giving_results(signature, outputs, shared)
        own, nothing = Resources(shared.threads, shared.poll), Signature((), ())
        own.residence = residence
        steps = [
            part.bind(sizes, held(part.program.state), nothing, own, False) for part in self._parts
        ]
        passed_on = [array for node, array in arrays.items() if node not in self.program.state]

        def run(feed_dict: Any) -> Any:
            with residence.lock:
                if take_feeds(feed_dict) is NotImplemented:
                    return NotImplemented
                residence.bring_to_host((), written=inputs)
                residence.discard(passed_on[len(inputs) :])
                try:
                    for step in steps:
                        step(None)
                except CheckFailed:
                    pass
                else:
                    residence.bring_to_host(outputs)
                    return give_results(None)
                return self.fail(sizes, state, signature, shared, explains, feed_dict)

        return run
