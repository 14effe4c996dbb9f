"""A program compiled to machine code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.resources import Resources


def allocate(shape: tuple[int, ...], dtype: Any) -> ir.Array:
    """Uninitialised storage for a piece of state, aligned for the widest vectors."""
    return np.empty(shape, dtype)


class Explanation:
    """What a program compiles to. Making one compiles nothing."""

    def __init__(self, program: ir.Program) -> None:
        self.ir = ir.show(program)
        self.source = ""
        self.kernels: list[Any] = []


class Executable:
    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.kernels_compiled = self.kernels_loaded = 0

    def bind(
        self, sizes: ir.Sizes, state: Sequence[ir.Array], signature: Signature, shared: Resources
    ) -> Step:
        """A step for runs with these sizes. It updates the arrays of `state` in place."""
        program = self.program

        def step(feed_dict: Any) -> Any:
            feed_dict = feed_dict or {}
            if feed_dict.keys() != {feed.key for feed in signature.feeds}:
                return NotImplemented
            inputs = [feed.convert(feed_dict[feed.key]) for feed in signature.feeds]
            for x, node, feed in zip(inputs, program.inputs, signature.feeds, strict=True):
                if x.shape != ir.resolve(node.shape, sizes):
                    return NotImplemented
                if feed.pinned is not None and feed.pinned.tobytes() != x.tobytes():
                    return NotImplemented
            shared.steps_run += 1
            with shared.writing():
                outputs, updates = ir.interpret(program, inputs, state, sizes)
                outputs = [np.array(x, order="C")[()] for x in outputs]
                updates = {node: np.array(x) for node, x in updates.items()}
                for node, array in zip(program.state, state, strict=True):
                    if node in updates:
                        array[...] = updates[node]
            results = [None if index is None else outputs[index] for index in signature.results]
            return results[0] if signature.single else results

        return step
