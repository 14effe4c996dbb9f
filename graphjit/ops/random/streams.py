"""Seeds, and the Philox stream that each random op reads. docs/random.md gives the rules."""

from __future__ import annotations

import os
import threading
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.graph import get_default_graph
from graphjit.ir.functions import philox
from graphjit.ops.context import Context, HostContext

__all__ = ["get_seed", "set_random_seed"]

_LARGEST_SEED = 2**31 - 1
_DEFAULT_GRAPH_SEED = 87654321
BLOCKS_PER_OUTPUT = 256  # what an op sets aside, however few it reads


def set_random_seed(seed: int | None) -> None:
    """Makes the random ops built from now on in the default graph reproducible."""
    get_default_graph().seed = seed


def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The pair of seeds for a new op. With a graph seed alone, each call takes the next number."""
    graph = get_default_graph()
    if op_seed is None:
        if graph.seed is None:
            return None, None
        op_seed = graph.next_op_seed()
    graph_seed = _DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed
    pair = int(graph_seed) % _LARGEST_SEED, int(op_seed) % _LARGEST_SEED
    return pair if any(pair) else (0, _LARGEST_SEED)


def seed_attrs(op_seed: int | None) -> dict[str, Any]:
    """The attrs of a new random op. Two zeros mean that it has no seed."""
    seed, seed2 = get_seed(op_seed)
    return {"seed": seed or 0, "seed2": seed2 or 0}


def _key_and_stream(seed: int, seed2: int) -> ir.Array:
    if seed or seed2:
        return np.array([seed, seed2]).astype(np.uint32)
    return np.frombuffer(os.urandom(8), np.uint32).copy()


def first_state(seed: int, seed2: int) -> dict[str, Any]:
    """What a native op keeps between runs, as it is before the first."""
    key, stream = _key_and_stream(seed, seed2)
    return {"key": key, "stream": stream, "position": np.uint64(0)}


class Stream:
    """The bits of a native op in one run."""

    def __init__(self, ctx: Context, outputs: ir.Extent, seed: int, seed2: int) -> None:
        # The seeds are state, not constants, so that all seeds share one kernel.
        def kept(name: str) -> ir.Node:
            return ctx.state(name, lambda: first_state(seed, seed2)[name])

        self.nodes = tuple(map(kept, ["key", "stream", "position"]))  # all that `words` reads
        self._key, self._stream, self._position = self.nodes
        taken = ir.constant(outputs * BLOCKS_PER_OUTPUT, np.uint64)
        ctx.set_state("position", ir.apply("add", self._position, taken))

    def words(self, draw: ir.Node, count: int) -> list[ir.Node]:
        """The words of each numbered `draw`, where every draw takes `count`: 1, 2 or 4."""
        first = draw if count == 1 else ir.apply("shift_left", draw, count // 2)
        block = ir.apply("add", self._position, ir.apply("shift_right", first, 2))
        word = ir.apply("and", ir.cast(first, np.uint32), 3)
        places = [word, *(ir.apply("add", word, n) for n in range(1, count))]
        return [ir.apply("philox", block, place, self._key, self._stream) for place in places]


class HostStream:
    """The bits of a host op in one run, which moves the op's position on by `blocks`."""

    _lock = threading.Lock()

    def __init__(self, ctx: HostContext, blocks: int, seed: int, seed2: int) -> None:
        with self._lock:
            if not ctx.state:
                ctx.state.update(seeds=_key_and_stream(seed, seed2), position=0)
            self._seeds, self._position = ctx.state["seeds"], ctx.state["position"]
            ctx.state["position"] += blocks

    def blocks(self, numbers: ir.Array) -> ir.Array:
        """A row of four words for each block."""
        blocks = numbers.astype(np.uint64) + np.uint64(self._position)
        return philox(blocks[:, None], np.arange(4, dtype=np.uint32), *self._seeds)

    def generator(self) -> np.random.Generator:
        """For the ops that have TF's distribution, but not its numbers."""
        return np.random.default_rng([*self._seeds, self._position])
